#include "record/mp4_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/caps_text.hpp"
#include "gst/gobject/messages.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::command {
namespace {

using gst::Elements;
using gst::make_element;
using gst::Ref;

/// A picture takes about 20 bytes of the index.
constexpr guint index_bytes_a_second = 2500;

/// The muxer holds the video back until it has sound, so sound that stays away this long has ended.
constexpr unsigned most_pictures_without_sound = 300;

/// Where the first picture lies, so that a DTS that is earlier has room. The muxer starts at 0.
constexpr int64_t lead_ns = 100 * GST_SECOND;

/// What cannot change within a track.
std::string format_of(const Packet& packet) {
  const std::string_view caps = packet.info().caps;
  std::string format(media_type_of(caps));
  for (const char* const field : {"width", "height", "profile", "stream-format", "codec_data",
                                  "format", "rate", "channels"}) {
    format.append(",").append(caps_field(caps, field));
  }
  return format;
}

/// A parser frames the stream as the muxer likes.
bool can_hold(const Ref<GstElement>& muxer, const GstCaps* caps) {
  const Ref unframed(gst_caps_copy(caps));
  gst_structure_remove_fields(gst_caps_get_structure(unframed.get(), 0), "stream-format",
                              "alignment", nullptr);
  return gst_element_factory_can_sink_any_caps(gst_element_get_factory(muxer.get()),
                                               unframed.get());
}

/// JPEG needs QuickTime's variant of the format, which the same players read.
Ref<GstElement> make_muxer(const Packet& video) {
  const Ref caps = gst::parse_fixed_caps(video.info().caps);
  for (const char* const name : {"mp4mux", "qtmux"}) {
    if (Ref<GstElement> muxer = make_element(name); can_hold(muxer, caps.get())) return muxer;
  }
  fail(ErrorCode::incompatible, "MP4 cannot hold {:.100}", video.info().caps);
}

/// @return Its delay: it starts with a block of silence, and does not allow for that in its times.
int64_t append_aac_encoder(Elements& chain, const GstCaps* caps) {
  const GstStructure* const fields = gst_caps_get_structure(caps, 0);
  if (!gst_structure_has_name(fields, "audio/x-raw") &&
      !gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_DECODER, caps))) {
    fail(ErrorCode::incompatible, "GStreamer has no decoder for {}, which MP4 cannot hold as it is",
         gst_structure_get_name(fields));
  }
  for (const char* const name : {"audioconvert", "audioresample", "avenc_aac"})
    chain.push_back(make_element(name));
  constexpr int64_t block_samples = 1024;
  int rate = 0;
  return gst_structure_get_int(fields, "rate", &rate) && rate > 0
             ? block_samples * GST_SECOND / rate
             : 0;
}

void create(const Mp4File::Options& options) {
  const int fd = open(options.path.c_str(),
                      O_WRONLY | O_CREAT | O_CLOEXEC | (options.overwrite ? 0 : O_EXCL), 0666);
  if (fd < 0)
    fail(ErrorCode::system, "Cannot create {}: {}", options.path,
         std::generic_category().message(errno));
  close(fd);
}

}  // namespace

bool Mp4File::Track::takes(const Packet& packet) const {
  return source && format_of(packet) == format;
}

void Mp4File::Track::end() {
  GstFlowReturn flow = GST_FLOW_OK;
  if (source) g_signal_emit_by_name(std::exchange(source, {}).get(), "end-of-stream", &flow);
}

Mp4File::Mp4File(Options options, const Packet& video, const Packet& sound)
    : options_(std::move(options)), start_ns_(video.info().present_time_ns) {
  const Ref<GstElement> muxer = make_muxer(video);
  g_object_set(muxer.get(), "reserved-max-duration", guint64(options_.longest.count()),
               "reserved-bytes-per-sec", index_bytes_a_second, "reserved-moov-update-period",
               GST_SECOND, nullptr);
  const Ref<GstElement> sink = make_element("filesink");
  g_object_set(sink.get(), "location", options_.path.c_str(), "async", FALSE, nullptr);
  gst_util_set_object_arg(G_OBJECT(sink.get()), "buffer-mode", "unbuffered");
  gst::add_chain(pipeline_.get(), {muxer, sink});
  video_ = add_track(video, muxer, true);
  if (sound) sound_ = add_track(sound, muxer, false);

  create(options_);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

Mp4File::~Mp4File() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
}

Mp4File::Track Mp4File::add_track(const Packet& packet, const Ref<GstElement>& muxer,
                                  bool is_video) {
  const Ref caps = gst::parse_fixed_caps(packet.info().caps);
  Elements chain{make_element("appsrc")};
  g_object_set(chain[0].get(), "caps", caps.get(), "format", GST_FORMAT_TIME, nullptr);
  gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_PARSER, caps.get()));
  const bool is_encoded = !is_video && !can_hold(muxer, caps.get());
  const int64_t delay_ns = is_encoded ? append_aac_encoder(chain, caps.get()) : 0;

  // RTP carries no DTS, which a file needs for pictures that are shown out of order.
  const std::string_view type = media_type_of(packet.info().caps);
  if (type == "video/x-h264") chain.push_back(make_element("h264timestamper"));
  if (type == "video/x-h265") chain.push_back(make_element("h265timestamper"));
  gst::add_chain(pipeline_.get(), chain);
  gst::link(chain.back(), muxer, is_video ? "video_%u" : "audio_%u");
  return {chain[0], format_of(packet), delay_ns};
}

void Mp4File::write_video(const Packet& packet) {
  write(video_, packet);
  length_ns_ = std::max(length_ns_, packet.info().present_time_ns - start_ns_);
  if (++pictures_since_sound_ > most_pictures_without_sound) sound_.end();
}

void Mp4File::write_sound(const Packet& packet) {
  if (packet.info().present_time_ns - sound_.delay_ns < start_ns_) return;
  write(sound_, packet);
  pictures_since_sound_ = 0;
}

void Mp4File::write(Track& track, const Packet& packet) {
  const FrameInfo& info = packet.info();
  const int64_t stamp_ns = info.pts_ns != no_time   ? info.pts_ns
                           : info.dts_ns != no_time ? info.dts_ns
                                                    : info.present_time_ns;
  if (!track.offset_ns)
    track.offset_ns = lead_ns + (info.present_time_ns - start_ns_) - stamp_ns - track.delay_ns;

  const Ref buffer(gst_buffer_new_memdup(packet.data().data(), packet.data().size()));
  buffer->pts = stamp_ns + *track.offset_ns;
  buffer->duration = info.duration_ns;
  if (!packet.keyframe()) GST_BUFFER_FLAG_SET(buffer.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  GstFlowReturn flow = GST_FLOW_OK;
  g_signal_emit_by_name(track.source.get(), "push-buffer", buffer.get(), &flow);
  check_bus(0);
}

void Mp4File::finish() {
  video_.end();
  sound_.end();
  check_bus(GST_CLOCK_TIME_NONE);
}

/// Waits for the end or an error.
void Mp4File::check_bus(GstClockTime timeout) {
  const Ref message(
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline_.get()), timeout,
                                 GstMessageType(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
  if (message && message->type == GST_MESSAGE_ERROR) {
    fail(ErrorCode::system, "{} is cut short: {}", options_.path,
         gst::Complaint(message.get()).text);
  }
}

}  // namespace cudaring::command
