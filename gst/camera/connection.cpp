#include "gst/camera/connection.hpp"

#include "base/scope_exit.hpp"
#include "cudaring/packets.hpp"
#include "gst/camera/decoders.hpp"
#include "gst/gobject/clock.hpp"
#include "gst/gobject/messages.hpp"

namespace cudaring::gst {
namespace {

template <auto Check>
void add_probe(GstPad* pad, CameraConnection* connection) {
  const auto call = [](GstPad* probed, GstPadProbeInfo* info, gpointer self) {
    return (static_cast<CameraConnection*>(self)->*Check)(probed, info);
  };
  gst_pad_add_probe(
      pad, GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM), call,
      connection, nullptr);
}

void discard(GstPad* pad) {
  gst_pad_add_probe(
      pad, GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM,
      [](GstPad*, GstPadProbeInfo*, gpointer) { return GST_PAD_PROBE_DROP; }, nullptr, nullptr);
}

GstBuffer* probed_buffer(GstPadProbeInfo* info) {
  return (info->type & GST_PAD_PROBE_TYPE_BUFFER) != 0 ? GST_PAD_PROBE_INFO_BUFFER(info) : nullptr;
}

/// The running time at which the buffer ends, or 0.
int64_t end_of(GstBuffer* buffer, GstPad* pad) {
  const Ref event(gst_pad_get_sticky_event(pad, GST_EVENT_SEGMENT, 0));
  const GstSegment* segment = nullptr;
  if (event) gst_event_parse_segment(event.get(), &segment);
  if (!segment || segment->format != GST_FORMAT_TIME) return 0;
  const GstClockTime start =
      gst_segment_to_running_time(segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer));
  if (!GST_CLOCK_TIME_IS_VALID(start)) return 0;
  return int64_t(start + (GST_BUFFER_DURATION_IS_VALID(buffer) ? GST_BUFFER_DURATION(buffer) : 0));
}

bool is_too_large(GstEvent* caps_event) {
  GstCaps* caps = nullptr;
  gst_event_parse_caps(caps_event, &caps);
  return std::ranges::any_of(std::array{"width", "height"}, [&](const char* side) {
    int pixels = 0;
    return gst_structure_get_int(gst_caps_get_structure(caps, 0), side, &pixels) &&
           pixels > int(limits::dimension);
  });
}

}  // namespace

CameraConnection::CameraConnection(GstElement* camera, CameraSinks sinks,
                                   const CameraSource& source, int64_t start_ns,
                                   std::function<void()> on_news)
    : sinks_(std::move(sinks)),
      on_news_(std::move(on_news)),
      streams_(source,
               {.on_answer = [this] { note_data(); },
                .on_stream = [this](GstPad* pad) { add_stream(pad); },
                .on_failure = [this](const Error& error) { give_up("broken", error.what()); }}),
      pipeline_(GST_ELEMENT_CAST(gst_object_ref_sink(gst_pipeline_new(GST_OBJECT_NAME(camera))))),
      start_ns_(start_ns) {
  try {
    start(camera);
  } catch (const Error& error) {
    give_up("broken", error.what());
  }
}

void CameraConnection::start(GstElement* camera) {
  gst_pipeline_use_clock(GST_PIPELINE_CAST(pipeline_.get()),
                         Ref(gst_element_get_clock(camera)).get());
  gst_element_set_start_time(pipeline_.get(), GST_CLOCK_TIME_NONE);
  gst_element_set_base_time(pipeline_.get(), gst_element_get_base_time(camera));
  on_messages(pipeline_.get(), [this](GstMessage* message) { handle(message); });
  streams_.add_to(pipeline_.get());
  if (gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE)
    give_up("broken", "Its source does not start");
  streams_.start_reading();
}

CameraConnection::~CameraConnection() {
  {
    const Lock lock(building_);
    closing_ = true;
    // After damaged data, NVDEC's decoders can wait for a free surface until they are flushed.
    if (decoder_) gst_pad_send_event(pad_of(decoder_, "sink").get(), gst_event_new_flush_start());
  }
  // The flush frees a thread that waits in a sink for a lossless consumer.
  const std::array pads{pad_of(sinks_.pictures, "sink"), pad_of(sinks_.video, "sink"),
                        pad_of(sinks_.audio, "sink")};
  for (const Ref<GstPad>& pad : pads) gst_pad_send_event(pad.get(), gst_event_new_flush_start());
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline_.get()), nullptr, nullptr, nullptr);
  for (const Ref<GstPad>& pad : pads) {
    if (const Ref peer{gst_pad_get_peer(pad.get())}) gst_pad_unlink(peer.get(), pad.get());
    gst_pad_send_event(pad.get(), gst_event_new_flush_stop(FALSE));
  }
}

// Building.

/// Takes the first video stream and the first audio stream.
void CameraConnection::add_stream(GstPad* pad) {
  const std::string type = media_type_on(pad);
  const Lock lock(building_);
  if (closing_) return discard(pad);
  if (!streams_.is_live()) {
    const std::optional<Moment> now = now_in(pipeline_.get());
    if (now && !has_video_ && !has_audio_) start_ns_ = std::max(start_ns_, now->running_ns);
    gst_pad_set_offset(pad, start_ns_);
  }
  if ((type.starts_with("video/") || type.starts_with("image/")) &&
      !std::exchange(has_video_, true)) {
    add_probe<&CameraConnection::await_video>(pad, this);
  } else if (type.starts_with("audio/") && !std::exchange(has_audio_, true)) {
    const Ref<GstElement> pacer = make_pacer();
    add_chain(pipeline_.get(), {pacer});
    feed(pad_of(pacer, "src"), sinks_.audio);
    play(pad, {pacer});
  } else {
    discard(pad);
  }
}

/// Adds the video's elements at its first packet. Only then do the caps have the size and the
/// profile, which decide whether the GPU can decode it.
GstPadProbeReturn CameraConnection::await_video(GstPad* pad, GstPadProbeInfo* info) try {
  if (!probed_buffer(info) && GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) != GST_EVENT_EOS)
    return GST_PAD_PROBE_OK;
  const Lock lock(building_);
  if (closing_ || progress().trouble) return GST_PAD_PROBE_DROP;
  set_loading(true);
  const ScopeExit done([&] { set_loading(false); });
  add_video(pad, caps_on(pad).get());
  return GST_PAD_PROBE_REMOVE;
} catch (const Error& error) {
  give_up("broken", error.what());
  return GST_PAD_PROBE_DROP;
}

Ref<GstElement> CameraConnection::make_pacer() const {
  Ref<GstElement> pacer = make_element("clocksync");
  g_object_set(pacer.get(), "sync", gboolean(!streams_.is_live()), nullptr);
  return pacer;
}

void CameraConnection::add_video(GstPad* pad, const GstCaps* caps) {
  Elements chain;
  const bool is_raw = gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw");
  if (!is_raw) append_best(chain, factories_for(GST_ELEMENT_FACTORY_TYPE_PARSER, caps));
  chain.push_back(make_pacer());
  add_probe<&CameraConnection::check_video>(pad_of(chain.back(), "src").get(), this);
  if (!is_raw) chain.push_back(make_element("tee"));
  add_chain(pipeline_.get(), chain);
  if (!is_raw) {
    // The first branch gets each packet first, so the packets' ring does not wait for the decoder.
    const Ref<GstElement> tee = chain.back();
    feed(Ref(gst_element_request_pad_simple(tee.get(), "src_%u")), sinks_.video);
    decoder_ = chain.emplace_back(make_decoder(caps, sinks_.pictures));
    add_chain(pipeline_.get(), {decoder_});
    link(tee, decoder_);
  }
  feed(pad_of(chain.back(), "src"), sinks_.pictures);
  play(pad, chain);
}

/// The sink is in another pipeline, which only the check of a link minds.
void CameraConnection::feed(const Ref<GstPad>& pad, const Ref<GstElement>& sink) {
  add_probe<&CameraConnection::check_output>(pad.get(), this);
  gst_pad_link_full(pad.get(), pad_of(sink, "sink").get(), GST_PAD_LINK_CHECK_NOTHING);
}

/// The chain is linked to its sink by now, so a decoder finds the ring's CUDA context as it starts.
void CameraConnection::play(GstPad* pad, const Elements& chain) {
  for (auto element = chain.rbegin(); element != chain.rend(); ++element) {
    if (gst_element_set_state(element->get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) {
      fail(ErrorCode::incompatible, "{} does not start", G_OBJECT_TYPE_NAME(element->get()));
    }
  }
  gst_pad_link_full(pad, pad_of(chain.front(), "sink").get(), GST_PAD_LINK_CHECK_NOTHING);
}

// Watching.

/// Leaves out the pictures that refer to some that never came: at the start, and after a loss.
GstPadProbeReturn CameraConnection::check_video(GstPad* pad, GstPadProbeInfo* info) {
  GstBuffer* const buffer = probed_buffer(info);
  if (!buffer) return GST_PAD_PROBE_OK;
  const int64_t end_ns = end_of(buffer, pad);
  {
    const Lock lock(mutex_);
    progress_.data_ns = now_ns();
    if (progress_.video_ns == no_time) progress_.video_ns = progress_.data_ns;
    progress_.end_ns = std::max(progress_.end_ns, end_ns);
  }
  if (GST_BUFFER_IS_DISCONT(buffer)) needs_keyframe_ = true;
  if (!GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT)) {
    const bool resumes = std::exchange(needs_keyframe_, false);
    resumed_at_ = resumes && GST_BUFFER_PTS_IS_VALID(buffer) ? GST_BUFFER_PTS(buffer) : 0;
  }
  return needs_keyframe_ || GST_BUFFER_PTS(buffer) < resumed_at_ ? GST_PAD_PROBE_DROP
                                                                 : GST_PAD_PROBE_OK;
}

/// Keeps from a sink what would end its ring: the stream's end, and whatever is over a limit.
GstPadProbeReturn CameraConnection::check_output(GstPad* pad, GstPadProbeInfo* info) {
  const Ref peer(gst_pad_get_peer(pad));
  const bool has_pictures = peer && GST_PAD_PARENT(peer.get()) == sinks_.pictures.get();
  GstBuffer* const buffer = probed_buffer(info);
  const GstEventType event =
      buffer ? GST_EVENT_UNKNOWN : GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info));
  if (event == GST_EVENT_CAPS && is_too_large(GST_PAD_PROBE_INFO_EVENT(info))) {
    give_up("broken",
            fmt::format("Its pictures are over the limit of {} pixels a side", limits::dimension));
  } else if (buffer && !has_pictures && gst_buffer_get_size(buffer) > limits::packet_bytes) {
    give_up("broken",
            fmt::format("It sent a packet over the limit of {} bytes", limits::packet_bytes));
  }

  Lock lock(mutex_);
  if (progress_.trouble) return GST_PAD_PROBE_DROP;
  bool is_news = false;
  if (has_pictures && buffer) is_news = std::exchange(progress_.picture_ns, now_ns()) == no_time;
  if (has_pictures && event == GST_EVENT_EOS) is_news = progress_.ended = true;
  lock.unlock();
  if (is_news) on_news_();
  return event == GST_EVENT_EOS ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

void CameraConnection::handle(GstMessage* message) {
  if (GST_MESSAGE_TYPE(message) != GST_MESSAGE_ERROR) return;
  const Complaint complaint(message);
  if (complaint.domain != GST_RESOURCE_ERROR) return give_up("broken", complaint.text);
  give_up(complaint.code == GST_RESOURCE_ERROR_NOT_AUTHORIZED ? "refused" : "absent",
          complaint.text);
}

void CameraConnection::note_data() {
  const Lock lock(mutex_);
  progress_.data_ns = now_ns();
}

void CameraConnection::set_loading(bool is_loading) {
  const Lock lock(mutex_);
  progress_.is_loading = is_loading;
  progress_.data_ns = now_ns();
}

/// The first trouble is the cause of any others.
void CameraConnection::give_up(std::string_view state, const std::string& error) {
  {
    const Lock lock(mutex_);
    if (!progress_.trouble) progress_.trouble = {state, hide_passwords(error)};
  }
  on_news_();
}

bool CameraConnection::is_decoding() const {
  const Lock lock(building_);
  if (!decoder_) return false;
  const Ref<GstPad> input = pad_of(decoder_, "sink");
  if (!GST_PAD_STREAM_TRYLOCK(input.get())) return true;
  GST_PAD_STREAM_UNLOCK(input.get());
  return false;
}

CameraConnection::Progress CameraConnection::progress() const {
  const Lock lock(mutex_);
  return progress_;
}

}  // namespace cudaring::gst
