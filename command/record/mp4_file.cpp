#include "record/mp4_file.hpp"

#include "base/caps_text.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/gobject/messages.hpp"
#include "gst/metadata/peer_text.hpp"
#include "packets/packet_times.hpp"

namespace cudaring::command {
namespace {

using gst::Elements;
using gst::make_element;
using gst::Ref;

/// The most index space that a sample needs. Most need half as much.
constexpr guint index_bytes_a_sample = 28;
constexpr double least_samples_a_second = 90;

/// The first picture's timestamp, which leaves room for an earlier DTS. The muxer starts at 0.
constexpr int64_t lead_ns = 100 * second;

constexpr int64_t default_duration_ns = second / 25;

/// RTP's clock rate. No two pictures may share a tick.
constexpr guint video_ticks_a_second = 90'000;
constexpr int64_t least_step_ns = 2 * second / video_ticks_a_second;

/// The caps fields that cannot change within a track, as one string.
std::string format_of(std::string_view caps) {
  std::string format(media_type_of(caps));
  for (const char* const field : {"width", "height", "profile", "stream-format", "codec_data",
                                  "format", "rate", "channels"}) {
    format.append(",").append(caps_field(caps, field));
  }
  return format;
}

std::string format_of(const AudioSample& audio) {
  return format_of(gst::take_string(gst_caps_to_string(audio.caps.get())));
}

Ref<GstCaps> caps_of_pad(const Ref<GstElement>& muxer, const char* name) {
  return Ref(gst_pad_template_get_caps(gst_element_get_pad_template(muxer.get(), name)));
}

/// JPEG needs QuickTime's variant of the format, which the same players read.
Ref<GstElement> make_muxer(const Packet& video) {
  const Ref caps = gst::parse_fixed_caps(video.info().caps);
  for (const char* const name : {"mp4mux", "qtmux"}) {
    Ref<GstElement> muxer = make_element(name);
    if (fits_once_parsed(caps.get(), caps_of_pad(muxer, "video_%u").get())) return muxer;
  }
  fail(ErrorCode::incompatible, "MP4 cannot hold {:.100}", video.info().caps);
}

Ref<GstElement> make_source(const GstCaps* caps) {
  Ref<GstElement> source = make_element("appsrc");
  g_object_set(source.get(), "caps", caps, "format", GST_FORMAT_TIME, nullptr);
  return source;
}

/// The muxer uses only the last packet's duration, and ends the track there. So extend each
/// duration past every picture so far, since reordered pictures may be shown later.
void extend_durations(const Ref<GstPad>& pad) {
  const auto extend = [](GstPad*, GstPadProbeInfo* info, gpointer data) {
    GstClockTime& end_ns = *static_cast<GstClockTime*>(data);
    GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    if (!GST_BUFFER_PTS_IS_VALID(buffer)) return GST_PAD_PROBE_OK;
    info->data = buffer = gst_buffer_make_writable(buffer);
    const bool has_duration = buffer->duration > 0 && buffer->duration <= GST_SECOND;
    end_ns =
        std::max(end_ns, buffer->pts + (has_duration ? buffer->duration : default_duration_ns));
    buffer->duration = end_ns - std::min(buffer->pts, buffer->dts);
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(pad.get(), GST_PAD_PROBE_TYPE_BUFFER, extend, g_new0(GstClockTime, 1), g_free);
}

/// Applies the header each time that the muxer writes its index.
void amend_index(const Ref<GstElement>& muxer, const MovieHeader& header) {
  const auto amend = [](GstPad*, GstPadProbeInfo* info, gpointer data) {
    GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    if (gst_buffer_get_size(buffer) < 16 || gst_buffer_memcmp(buffer, 4, "moov", 4) != 0 ||
        gst_buffer_memcmp(buffer, 12, "mvhd", 4) != 0) {
      return GST_PAD_PROBE_OK;
    }
    info->data = buffer = gst_buffer_make_writable(buffer);
    if (GstMapInfo map; gst_buffer_map(buffer, &map, GST_MAP_READWRITE)) {
      static_cast<const MovieHeader*>(data)->apply_to({map.data, map.size});
      gst_buffer_unmap(buffer, &map);
    }
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(gst::pad_of(muxer, "src").get(), GST_PAD_PROBE_TYPE_BUFFER, amend,
                    const_cast<MovieHeader*>(&header), nullptr);
}

}  // namespace

bool fits_once_parsed(const GstCaps* caps, const GstCaps* wanted) {
  const Ref unframed(gst_caps_copy(caps));
  gst_structure_remove_fields(gst_caps_get_structure(unframed.get(), 0), "stream-format",
                              "alignment", nullptr);
  return gst_caps_can_intersect(unframed.get(), wanted) != FALSE;
}

Mp4File::Mp4File(Options options, const Packet& video, const AudioSample* audio)
    : options_(std::move(options)), start_ns_(video.info().present_time_ns) {
  const Ref<GstElement> muxer = make_muxer(video);
  const double rate = std::max(1.5 * options_.pictures_a_second, least_samples_a_second);
  const double samples = rate * std::chrono::duration<double>(options_.longest).count();
  samples_left_ = int64_t(0.8 * samples) * (audio ? 2 : 1);
  // For each track the muxer reserves the product of these two. Only bytes-per-sec has a maximum.
  g_object_set(muxer.get(), "reserved-max-duration", guint64(samples * second),
               "reserved-bytes-per-sec", index_bytes_a_sample, "reserved-moov-update-period",
               GST_SECOND, nullptr);
  amend_index(muxer, options_.header);
  const Ref<GstElement> sink = make_element("filesink");
  g_object_set(sink.get(), "async", FALSE, nullptr);
  gst_util_set_object_arg(G_OBJECT(sink.get()), "buffer-mode", "unbuffered");
  gst::add_chain(pipeline_.get(), {muxer, sink});
  add_video(video, muxer);
  if (audio) {
    audio_ = {make_source(audio->caps.get()), format_of(*audio)};
    gst::add_chain(pipeline_.get(), {audio_.source});
    gst::link(audio_.source, muxer, "audio_%u");
  }
  path_ = options_.create();
  g_object_set(sink.get(), "location", path_.c_str(), nullptr);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

Mp4File::~Mp4File() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
}

void Mp4File::add_video(const Packet& packet, const Ref<GstElement>& muxer) {
  const Ref caps = gst::parse_fixed_caps(packet.info().caps);
  video_ = {make_source(caps.get()), format_of(packet.info().caps)};
  Elements chain{video_.source};
  gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_PARSER, caps.get()));
  const std::string_view type = media_type_of(packet.info().caps);
  if (type == "video/x-h265") {  // Apple's players do not take hev1.
    gst_util_set_object_arg(G_OBJECT(chain.emplace_back(make_element("capsfilter")).get()), "caps",
                            "video/x-h265,stream-format=hvc1");
  }
  // A camera's packets have a DTS. Others may not, and a file needs one for B-frames.
  if (packet.info().dts_ns == no_time && (type == "video/x-h264" || type == "video/x-h265"))
    chain.push_back(make_element(type == "video/x-h264" ? "h264timestamper" : "h265timestamper"));
  gst::add_chain(pipeline_.get(), chain);
  gst::link(chain.back(), muxer, "video_0");
  const Ref<GstPad> pad = gst::pad_of(muxer, "video_0");
  g_object_set(pad.get(), "trak-timescale", video_ticks_a_second, nullptr);
  extend_durations(pad);
}

bool Mp4File::takes(const Packet& video) const {
  return format_of(video.info().caps) == video_.format;
}

bool Mp4File::takes(const AudioSample& audio) const {
  return audio_.source && format_of(audio) == audio_.format;
}

int64_t Mp4File::to_muxer_time(int64_t time_ns) const {
  return std::max<int64_t>(lead_ns + time_ns - start_ns_, 0);
}

int64_t Mp4File::write(const Packet& video, Bytes data) {
  const FrameInfo& info = video.info();
  const Ref<GstBuffer> buffer = gst::copy_to_buffer(data);
  if (!video.keyframe()) GST_BUFFER_FLAG_SET(buffer.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  int64_t time_ns = to_muxer_time(info.present_time_ns);
  if (info.dts_ns != no_time) {
    buffer->dts = last_dts_ns_ =
        std::max(time_ns - packets::decode_lead_of(info), last_dts_ns_ + least_step_ns);
    time_ns = std::max(time_ns, last_dts_ns_);
  }
  buffer->pts = time_ns;
  length_ns_ = std::max(length_ns_, time_ns - lead_ns);
  buffer->duration = info.duration_ns;
  push(video_, buffer);
  return time_ns - lead_ns;
}

void Mp4File::write(const AudioSample& audio) {
  if (audio.time_ns() < start_ns_) return;
  audio.buffer->pts = audio.buffer->dts = to_muxer_time(audio.time_ns());
  push(audio_, audio.buffer);
}

void Mp4File::push(Track& track, const Ref<GstBuffer>& buffer) {
  GstFlowReturn flow = GST_FLOW_OK;
  g_signal_emit_by_name(track.source.get(), "push-buffer", buffer.get(), &flow);
  --samples_left_;
  check_bus(0);
}

void Mp4File::end(Track& track) {
  GstFlowReturn flow = GST_FLOW_OK;
  if (track.source)
    g_signal_emit_by_name(std::exchange(track.source, {}).get(), "end-of-stream", &flow);
}

void Mp4File::finish() {
  end(video_);
  end(audio_);
  check_bus(GST_CLOCK_TIME_NONE);
}

/// Waits for the end or an error.
void Mp4File::check_bus(GstClockTime timeout) {
  const Ref message(
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline_.get()), timeout,
                                 GstMessageType(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
  if (message && message->type == GST_MESSAGE_ERROR)
    fail(ErrorCode::system, "{} is cut short: {}", path_, gst::Complaint(message.get()).text);
}

}  // namespace cudaring::command
