#include "gst/camera/source/uri_source.hpp"

#include <gst/base/gstbasesrc.h>

#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {
namespace {

/// Autoplugging takes milliseconds, unless it waits for data that never arrives.
constexpr std::chrono::seconds longest_turn{2};

/// The values of parsebin's autoplug-select, which no header has.
enum Selection : int { try_it = 0, skip_it = 2 };

/// Prefers hlsdemux and dashdemux. Their successors, hlsdemux2 and dashdemux2, fetch segments
/// themselves, without our password or TLS settings.
Selection select_factory(GstElement*, GstPad*, GstCaps*, GstElementFactory* factory, gpointer) {
  std::string name = GST_OBJECT_NAME(factory);
  if (!name.ends_with("demux2")) return try_it;
  name.pop_back();
  return Ref(gst_element_factory_find(name.c_str())) ? skip_it : try_it;
}

/// qtdemux aborts the process on a fragment with no samples, which low-latency HLS has. This
/// renames each empty mdat box, so that it is skipped.
void hide_empty_fragments(GstElement* demuxer) {
  const auto rename = [](GstPad*, GstPadProbeInfo* info, gpointer data) {
    constexpr uint64_t empty_mdat = 0x00000008'6d646174;
    uint64_t& last_bytes = *static_cast<uint64_t*>(data);
    GstBuffer* const buffer = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
    info->data = buffer;
    if (GstMapInfo map; gst_buffer_map(buffer, &map, GST_MAP_READWRITE)) {
      for (uint8_t& byte : std::span(map.data, map.size)) {
        last_bytes = last_bytes << 8 | byte;
        if (last_bytes == empty_mdat) byte = '_';
      }
      gst_buffer_unmap(buffer, &map);
    }
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(Ref(gst_element_get_static_pad(demuxer, "sink")).get(),
                    GST_PAD_PROBE_TYPE_BUFFER, rename, g_new0(uint64_t, 1), g_free);
}

/// tsdemux drops a picture that lacks a packet, and flags none of those that depend on it. It only
/// warns, with the stream's PID, in which its pad's name ends.
void mark_transport_stream_loss(GstMessage* warning) {
  const GstStructure* details = nullptr;
  gst_message_parse_warning_details(warning, &details);
  guint pid = 0;
  if (!details || !gst_structure_get_uint(details, "pid", &pid)) return;
  const auto mark = [](GstElement*, GstPad* pad, gpointer ending) -> gboolean {
    if (g_str_has_suffix(GST_PAD_NAME(pad), static_cast<char*>(ending))) StreamTaps::mark_loss(pad);
    return TRUE;
  };
  gst_element_foreach_src_pad(GST_ELEMENT_CAST(warning->src), mark,
                              fmt::format("_{:04x}", pid).data());
}

}  // namespace

UriSource::UriSource(Connection& connection)
    : Source(connection),
      source_(add_source_element()),
      taps_(connection, {.pace_of = [this](GstPad* pad) {
              note_plugged();  // Buffers flow only once autoplugging has finished.
              return pace_of(pad);
            }}) {
  // One track may be stored many seconds ahead of the other, so only the bytes are limited.
  g_object_set(queues_.get(), "max-size-time", guint64{0}, nullptr);
  gst::add_chain(pipeline_.get(), {queues_});
  const auto on_element =
      +[](GstBin*, GstBin*, GstElement* element, UriSource* self) { self->prepare(element); };
  g_signal_connect(pipeline_.get(), "deep-element-added", G_CALLBACK(on_element), this);
  on_each_pad<&UriSource::parse>(source_);
  for (const GList* pad = source_->srcpads; pad; pad = pad->next) parse(GST_PAD_CAST(pad->data));
}

UriSource::~UriSource() {
  {
    const Lock lock(mutex_);
    for (const Deadline limit(longest_turn); is_plugging_ && !limit.passed();)
      changed_.wait(mutex_, limit);
    is_stopping_ = true;
  }
  stop();
}

void UriSource::prepare(GstElement* element) {
  trust_certificates(element);  // HLS fetches its segments with further sources.
  GstElementFactory* const factory = gst_element_get_factory(element);
  if (!factory) return;
  const std::string_view kind =
      gst_element_factory_get_metadata(factory, GST_ELEMENT_METADATA_KLASS);
  if (kind.find("Adaptive") != std::string_view::npos) {
    is_adaptive_ = true;
    // A huge connection speed pins the demuxer to the best variant.
    g_object_set(element, "connection-speed", guint{G_MAXINT / 1000}, nullptr);
  }
  if (is_adaptive_ && g_str_equal(GST_OBJECT_NAME(factory), "qtdemux"))
    hide_empty_fragments(element);
}

void UriSource::start() {
  Source::start();
  const Lock lock(mutex_);
  has_started_ = true;
  changed_.notify_all();
}

bool UriSource::may_plug() {
  const Lock lock(mutex_);
  for (const Deadline limit(longest_turn); !has_started_ && !limit.passed();)
    changed_.wait(mutex_, limit);
  return is_plugging_ = !is_stopping_;
}

void UriSource::note_plugged() {
  const Lock lock(mutex_);
  is_plugging_ = false;
  changed_.notify_all();
}

template <auto Method>
void UriSource::on_each_pad(const Ref<GstElement>& element) {
  const auto on_pad = +[](GstElement*, GstPad* pad, UriSource* self) {
    self->connection_.note_answer();
    self->connection_.guard([&] { (self->*Method)(pad); });
  };
  g_signal_connect(element.get(), "pad-added", G_CALLBACK(on_pad), this);
}

void UriSource::parse(GstPad* pad) {
  StreamTaps::watch_end_of_input(pad);
  gst::Elements chain;
  if (const std::string& caps = connection_.settings.caps; !caps.empty())
    gst_util_set_object_arg(G_OBJECT(chain.emplace_back(gst::make_element("capsfilter")).get()),
                            "caps", caps.c_str());
  const Ref<GstElement> parser = chain.emplace_back(gst::make_element("parsebin"));
  on_each_pad<&UriSource::queue>(parser);
  const auto on_caps =
      +[](GstElement*, GstPad*, GstCaps*, UriSource* self) -> gboolean { return self->may_plug(); };
  g_signal_connect(parser.get(), "autoplug-continue", G_CALLBACK(on_caps), this);
  g_signal_connect(parser.get(), "autoplug-select", G_CALLBACK(select_factory), nullptr);
  gst::add_chain(pipeline_.get(), chain);
  gst_pad_link_full(pad, gst::pad_of(chain[0], "sink").get(), GST_PAD_LINK_CHECK_NOTHING);
  for (const Ref<GstElement>& element : chain) gst_element_sync_state_with_parent(element.get());
}

/// Gives each stream its own multiqueue thread, since each blocks in the Pacer.
void UriSource::queue(GstPad* pad) {
  const Ref input(gst_element_request_pad_simple(queues_.get(), "sink_%u"));
  const std::string number = std::string(GST_PAD_NAME(input.get())).substr(std::size("sink"));
  taps_.add(pad, gst::pad_of(queues_, ("src_" + number).c_str()).get());
  gst_pad_link_full(pad, input.get(), GST_PAD_LINK_CHECK_NOTHING);
}

void UriSource::handle(GstMessage* message) {
  Source::handle(message);
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) note_plugged();
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING) mark_transport_stream_loss(message);
}

CameraStatus UriSource::describe_silence() const {
  if (queues_->numsinkpads > 0 && !taps_.has_video())
    return {State::broken, "It has no video stream"};
  return Source::describe_silence();
}

Pace UriSource::pace_of(GstPad* pad) const {
  const Ref latency(gst_query_new_latency());
  gboolean is_live = FALSE;
  if (gst_pad_query(pad, latency.get()))
    gst_query_parse_latency(latency.get(), &is_live, nullptr, nullptr);
  if (is_live ||
      (GST_IS_BASE_SRC(source_.get()) && gst_base_src_is_live(GST_BASE_SRC_CAST(source_.get()))))
    return Pace::live;
  gint64 bytes = 0;
  const bool has_length =
      gst_element_query_duration(source_.get(), GST_FORMAT_BYTES, &bytes) && bytes > 0;
  const bool is_generated = gst::media_type_on(pad) == "video/x-raw";
  return has_length || is_adaptive_ || is_generated ? Pace::recording : Pace::unknown;
}

}  // namespace cudaring::camera
