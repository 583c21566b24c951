// `cat --format matroska`, through GStreamer's matroskamux.
#include <gst/video/video.h>
#include <poll.h>
#include <unistd.h>

#include <cmath>

#include "base/caps_text.hpp"
#include "base/formats.hpp"
#include "cat/timing.hpp"
#include "cat/writer.hpp"
#include "gst/gobject/factories.hpp"
#include "gst/gobject/messages.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::command {
namespace {

using gst::Elements;
using gst::make_element;
using gst::Ref;

Ref<GstElement> caps_filter(const char* caps) {
  Ref<GstElement> filter = make_element("capsfilter");
  gst_util_set_object_arg(G_OBJECT(filter.get()), "caps", caps);
  return filter;
}

/// A pipeline that muxes one track to standard output. It is fed from a pad of our own, and not by
/// an appsrc, so that push() waits for a slow reader and learns of a failure.
class MatroskaTrack {
 public:
  /// `chain` makes the buffers into something that the muxer takes.
  MatroskaTrack(Elements chain, bool is_video) {
    const Ref<GstElement> muxer = make_element("matroskamux");
    g_object_set(muxer.get(), "streamable", TRUE, nullptr);
    const Ref<GstElement> sink = make_element("fdsink");
    g_object_set(sink.get(), "fd", STDOUT_FILENO, "sync", FALSE, "async", FALSE, nullptr);
    gst::add_chain(pipeline_.get(), {muxer, sink});
    gst::add_chain(pipeline_.get(), chain);
    gst::link(chain.back(), muxer, is_video ? "video_%u" : "audio_%u");
    // The caps' frame rate may be wrong, so the track does not state one.
    const Ref track(gst_pad_get_peer(gst::pad_of(chain.back(), "src").get()));
    g_object_set(track.get(), "frame-duration", FALSE, nullptr);

    gst_pad_link_full(pad_.get(), gst::pad_of(chain.front(), "sink").get(),
                      GST_PAD_LINK_CHECK_NOTHING);
    gst_pad_set_active(pad_.get(), TRUE);
    gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
    gst_pad_push_event(pad_.get(), gst_event_new_stream_start("cudaring"));
  }

  MatroskaTrack(const MatroskaTrack&) = delete;
  MatroskaTrack& operator=(const MatroskaTrack&) = delete;
  ~MatroskaTrack() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

  void push(const Ref<GstCaps>& caps, Ref<GstBuffer> buffer) {
    const bool is_first = !caps_;
    if (is_first || !gst_caps_is_equal(caps.get(), caps_.get())) {
      caps_ = caps;
      gst_pad_push_event(pad_.get(), gst_event_new_caps(caps.get()));
    }
    if (is_first) {
      GstSegment segment;
      gst_segment_init(&segment, GST_FORMAT_TIME);
      gst_pad_push_event(pad_.get(), gst_event_new_segment(&segment));
    }
    const GstFlowReturn flow = gst_pad_push(pad_.get(), buffer.release());
    if (flow == GST_FLOW_OK) return;
    has_ended_ = true;
    if (flow == GST_FLOW_NOT_NEGOTIATED) {
      fail(ErrorCode::incompatible, "This Matroska stream cannot {} {:.200}",
           is_first ? "hold" : "change to", gst::take_string(gst_caps_to_string(caps.get())));
    }
    wait_for_end(GST_SECOND);
    fail(ErrorCode::system, "Writing Matroska failed: {}", gst_flow_get_name(flow));
  }

  void finish() {
    if (std::exchange(has_ended_, true)) return;
    const bool was_taken = gst_pad_push_event(pad_.get(), gst_event_new_eos()) != FALSE;
    wait_for_end(was_taken ? GST_CLOCK_TIME_NONE : GST_SECOND);
  }

 private:
  /// Throws the pipeline's error, if that is how it ends.
  void wait_for_end(GstClockTime timeout) {
    const Ref message(
        gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline_.get()), timeout,
                                   GstMessageType(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
    if (!message || message->type != GST_MESSAGE_ERROR) return;
    if (pollfd output{.fd = STDOUT_FILENO}; poll(&output, 1, 0) > 0) throw ReaderGone();
    fail(ErrorCode::system, "Writing Matroska failed: {}", gst::Complaint(message.get()).text);
  }

  const Ref<GstElement> pipeline_ = make_element("pipeline");
  const Ref<GstPad> pad_{GST_PAD_CAST(gst_object_ref_sink(gst_pad_new("src", GST_PAD_SRC)))};
  Ref<GstCaps> caps_;
  bool has_ended_ = false;
};

template <class Item>
class MatroskaWriter : public Writer<Item> {
 public:
  MatroskaWriter() { gst_init(nullptr, nullptr); }

  void flush() override {
    if (track_) track_->finish();
  }

 protected:
  std::optional<MatroskaTrack> track_;
};

// Packets.

class MatroskaPacketWriter final : public MatroskaWriter<Packet> {
 public:
  void write(Packet& packet) override {
    const FrameInfo& info = packet.info();
    if (info.caps.empty())
      fail(ErrorCode::incompatible, "Matroska cannot hold plain bytes. Give the producer caps");
    const Ref caps = gst::parse_fixed_caps(info.caps);
    if (!track_) start(caps, media_type_of(info.caps));

    const bool has_both = info.pts_ns != no_time && info.dts_ns != no_time;
    const int64_t decode_ns = info.present_time_ns - (has_both ? info.pts_ns - info.dts_ns : 0);
    if (!start_ns_) start_ns_ = decode_ns;
    Ref buffer(gst_buffer_new_memdup(packet.data().data(), packet.data().size()));
    // The muxer drops a buffer with no PTS. But the later NAL units of a picture need none.
    if (info.pts_ns != no_time || caps_field(info.caps, "alignment") != "nal" || !has_had_pts_)
      buffer->pts = std::max<int64_t>(info.present_time_ns - *start_ns_, 0);
    if (has_both) buffer->dts = std::max<int64_t>(decode_ns - *start_ns_, 0);
    has_had_pts_ |= info.pts_ns != no_time;
    buffer->duration = info.duration_ns;
    GST_BUFFER_FLAG_SET(buffer.get(),
                        info.flags & (GST_BUFFER_FLAG_DELTA_UNIT | GST_BUFFER_FLAG_HEADER));
    track_->push(caps, std::move(buffer));
  }

 private:
  void start(const Ref<GstCaps>& caps, std::string_view type) {
    Elements chain;
    // Raw AAC has to pass no parser, since aacparse refuses layouts such as quad.
    if (!gst_structure_has_field(gst_caps_get_structure(caps.get(), 0), "codec_data") ||
        type != "audio/mpeg") {
      gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_PARSER, caps.get()));
    }
    // These two keep their parameter sets in the stream, so that the picture's size may change.
    chain.push_back(caps_filter(type == "video/x-h264"   ? "video/x-h264,stream-format=avc3"
                                : type == "video/x-h265" ? "video/x-h265,stream-format=hev1"
                                                         : "ANY"));
    track_.emplace(std::move(chain), !type.starts_with("audio/"));
  }

  std::optional<int64_t> start_ns_;
  bool has_had_pts_ = false;
};

// Frames.

/// How frames go into Matroska with all of their colour samples. The muxer takes few raw formats.
struct Storage {
  std::string format;
  bool needs_ffv1;
};

Storage storage_for(const GstVideoInfo& video) {
  const GstVideoFormatInfo* const format = video.finfo;
  const guint depth = format->depth[0];
  // GStreamer pads other sizes, and Matroska has no way to say so.
  const bool is_padded = video.width % 8 != 0 || video.height % 2 != 0;
  if (GST_VIDEO_FORMAT_INFO_IS_GRAY(format)) return {format->name, depth > 8 || is_padded};
  if (GST_VIDEO_FORMAT_INFO_IS_RGB(format)) {
    if (depth == 8) return {is_padded ? "BGRx" : "RGB", is_padded};
    if (depth == 16) return {"RGBA64_LE", false};
    return {fmt::format("GBR_{}LE", depth), true};
  }
  const bool is_420 = format->h_sub[1] > 0;
  const bool is_444 = format->w_sub[1] == 0;
  if (depth == 16) {
    fail(ErrorCode::incompatible, "GStreamer's Matroska cannot hold {}. Use --format auto",
         format->name);
  }
  if (depth > 8)
    return {fmt::format("{}_{}LE", is_420 ? "I420" : is_444 ? "Y444" : "I422", depth), true};
  if (is_444) return {"Y444", true};
  return {is_420 ? "I420" : is_padded ? "Y42B" : "UYVY", is_padded};
}

/// The frame's own caps, for a copy in host memory.
Ref<GstCaps> host_caps_of(const Frame& frame) {
  const Layout& layout = frame.layout();
  const std::string_view text = frame.info().caps;
  const Ref caps(gst_caps_copy(gst::parse_fixed_caps(text).get()));
  gst_caps_set_features(caps.get(), 0, nullptr);
  GstStructure* const fields = gst_caps_get_structure(caps.get(), 0);
  const Fraction aspect = pixel_aspect_of(text);
  const auto term = [](uint64_t number) { return int(std::min<uint64_t>(number, G_MAXINT)); };
  gst_structure_set(fields, "format", G_TYPE_STRING, layout.format.c_str(), "width", G_TYPE_INT,
                    int(layout.width), "height", G_TYPE_INT, int(layout.height), "framerate",
                    GST_TYPE_FRACTION, 0, 1, "pixel-aspect-ratio", GST_TYPE_FRACTION,
                    term(aspect.numerator), term(aspect.denominator), nullptr);
  if (caps_field(text, "interlace-mode") == "alternate")
    gst_structure_remove_fields(fields, "interlace-mode", "field-order", nullptr);
  // GStreamer forgets the full range of YUV that names no matrix, so name JPEG's.
  if (const std::string_view colorimetry = caps_field(text, "colorimetry");
      colorimetry.starts_with("1:0:")) {
    gst_structure_set(fields, "colorimetry", G_TYPE_STRING,
                      fmt::format("1:4:{}", colorimetry.substr(4)).c_str(), nullptr);
  }
  return caps;
}

class MatroskaFrameWriter final : public MatroskaWriter<Frame> {
 public:
  void write(Frame& frame) override {
    GstVideoInfo video;
    Ref<GstCaps> caps;
    if (formats::find(frame.layout().format)) caps = host_caps_of(frame);
    if (!caps || !gst_video_info_from_caps(&video, caps.get()))
      fail(ErrorCode::incompatible, "Matroska cannot hold {:.200}", frame.info().caps);
    if (!track_) start(video);

    auto* const pixels = static_cast<std::byte*>(g_malloc0(video.size));
    Ref buffer(gst_buffer_new_wrapped(pixels, video.size));
    std::vector<PlaneData> planes(GST_VIDEO_INFO_N_PLANES(&video));
    for (size_t i = 0; i < planes.size(); ++i)
      planes[i] = {pixels + video.offset[i], size_t(video.stride[i])};
    frame.copy_to(planes, Memory::host);
    buffer->pts = std::llround(clock_.time_of(frame) * GST_SECOND);
    GST_BUFFER_FLAG_SET(buffer.get(), frame.info().flags & (GST_VIDEO_BUFFER_FLAG_INTERLACED |
                                                            GST_VIDEO_BUFFER_FLAG_TFF));
    track_->push(caps, std::move(buffer));
  }

 private:
  void start(const GstVideoInfo& video) {
    const Ref<GstElement> repacker = make_element("videoconvert");
    for (const char* const filter : {"dither", "chroma-mode"})
      gst_util_set_object_arg(G_OBJECT(repacker.get()), filter, "none");
    const Storage storage = storage_for(video);
    Elements chain{repacker, caps_filter(("video/x-raw,format=" + storage.format).c_str())};
    if (storage.needs_ffv1) chain.push_back(make_element("avenc_ffv1"));
    track_.emplace(std::move(chain), true);
  }

  FrameClock clock_;
};

}  // namespace

Writer<Frame>* cudaring_matroska_frame_writer() {
  return new MatroskaFrameWriter;
}

Writer<Packet>* cudaring_matroska_packet_writer() {
  return new MatroskaPacketWriter;
}

}  // namespace cudaring::command
