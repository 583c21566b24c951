// `cat --format matroska`, through GStreamer's matroskamux.
#include <gst/video/video.h>
#include <poll.h>
#include <unistd.h>

#include <cmath>

#include "base/caps_text.hpp"
#include "base/formats.hpp"
#include "cat/description.hpp"
#include "cat/frame_rate.hpp"
#include "cat/timing.hpp"
#include "cat/writer.hpp"
#include "gst/gobject/factories.hpp"
#include "gst/gobject/messages.hpp"
#include "gst/metadata/peer_text.hpp"
#include "packets/packet_times.hpp"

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

/// GStreamer's fractions are of two ints.
void set_fraction(GstStructure* fields, const char* name, Fraction fraction) {
  const auto term = [](uint64_t number) { return int(std::min<uint64_t>(number, G_MAXINT)); };
  gst_structure_set(fields, name, GST_TYPE_FRACTION, term(fraction.numerator),
                    term(fraction.denominator), nullptr);
}

/// The video fields of the track header. They override the caps from a parser or an encoder.
struct VideoHeader {
  Fraction rate;
  std::optional<Fraction> pixel_aspect;
  std::optional<FieldOrder> field_order;

  void apply_to(GstStructure* fields) const {
    set_fraction(fields, "framerate", rate);
    if (pixel_aspect) set_fraction(fields, "pixel-aspect-ratio", *pixel_aspect);
    if (!field_order) return;
    gst_structure_remove_fields(fields, "interlace-mode", "field-order", nullptr);
    if (field_order == FieldOrder::progressive) {
      gst_structure_set(fields, "interlace-mode", G_TYPE_STRING, "progressive", nullptr);
    } else {
      gst_structure_set(
          fields, "interlace-mode", G_TYPE_STRING, "interleaved", "field-order", G_TYPE_STRING,
          field_order == FieldOrder::top_first ? "top-field-first" : "bottom-field-first", nullptr);
    }
  }
};

/// A pipeline that muxes one track to standard output. It is fed from a pad of our own, and not by
/// an appsrc, so that push() waits for a slow reader and learns of a failure.
class MatroskaTrack {
 public:
  /// `chain` converts buffers of media type `type` into a format that the muxer accepts.
  MatroskaTrack(Elements chain, std::string_view type) {
    const Ref<GstElement> muxer = make_element("matroskamux");
    g_object_set(muxer.get(), "streamable", TRUE, nullptr);
    const Ref<GstElement> sink = make_element("fdsink");
    g_object_set(sink.get(), "fd", STDOUT_FILENO, "sync", FALSE, "async", FALSE, nullptr);
    gst::add_chain(pipeline_.get(), {muxer, sink});
    gst::add_chain(pipeline_.get(), chain);
    const char* const track = type.starts_with("audio/") ? "audio_%u" : "video_%u";
    if (!gst_element_link_pads(chain.back().get(), nullptr, muxer.get(), track))
      fail(ErrorCode::incompatible, "GStreamer's Matroska cannot hold {}. Use --format auto", type);
    gst_pad_add_probe(
        gst::pad_of(chain.back(), "src").get(),
        GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM),
        complete_input, this, nullptr);

    gst_pad_link_full(pad_.get(), gst::pad_of(chain.front(), "sink").get(),
                      GST_PAD_LINK_CHECK_NOTHING);
    gst_pad_set_active(pad_.get(), TRUE);
    gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
    gst_pad_push_event(pad_.get(), gst_event_new_stream_start("cudaring"));
  }

  MatroskaTrack(const MatroskaTrack&) = delete;
  MatroskaTrack& operator=(const MatroskaTrack&) = delete;
  ~MatroskaTrack() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

  /// Call it before the first push().
  void describe_video(const VideoHeader& header) { header_ = header; }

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
  /// Puts the header's fields in the muxer's caps, and gives each of its buffers a PTS. The muxer
  /// drops a buffer that has none, and a parser removes one that repeats the last.
  static GstPadProbeReturn complete_input(GstPad*, GstPadProbeInfo* probe,
                                          gpointer track) noexcept {
    auto& self = *static_cast<MatroskaTrack*>(track);
    if ((probe->type & GST_PAD_PROBE_TYPE_BUFFER) != 0) {
      GstBuffer* buffer = gst_pad_probe_info_get_buffer(probe);
      if (!GST_BUFFER_PTS_IS_VALID(buffer)) {
        probe->data = buffer = gst_buffer_make_writable(buffer);
        buffer->pts = self.next_pts_;
      }
      self.next_pts_ = buffer->pts + (GST_BUFFER_DURATION_IS_VALID(buffer) ? buffer->duration : 0);
    } else if (GstEvent* const event = gst_pad_probe_info_get_event(probe);
               self.header_ && event->type == GST_EVENT_CAPS) {
      GstCaps* given = nullptr;
      gst_event_parse_caps(event, &given);
      const Ref caps(gst_caps_copy(given));
      self.header_->apply_to(gst_caps_get_structure(caps.get(), 0));
      probe->data = gst_event_new_caps(caps.get());
      gst_event_unref(event);
    }
    return GST_PAD_PROBE_OK;
  }

  /// Waits for EOS or an error on the bus, and throws the error.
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
  std::optional<VideoHeader> header_;
  GstClockTime next_pts_ = 0;
  bool has_ended_ = false;
};

template <class Item>
class MatroskaWriter : public Writer<Item> {
 public:
  MatroskaWriter() { gst_init(nullptr, nullptr); }

  [[nodiscard]] Timeout patience() const override { return video_.patience(); }
  void flush() override { video_.flush(); }

  void finish() override {
    flush();
    if (track_) track_->finish();
  }

 protected:
  struct Sample {
    Ref<GstCaps> caps;
    Ref<GstBuffer> buffer;
  };

  std::optional<MatroskaTrack> track_;
  VideoHeader header_;  // Sent to the track once the rate has been measured.
  RateMeter<Sample> video_{
      [this](Fraction rate) {
        header_.rate = rate;
        track_->describe_video(header_);
      },
      [this](Sample sample) { track_->push(sample.caps, std::move(sample.buffer)); }};
};

// Packets.

class MatroskaPacketWriter final : public MatroskaWriter<Packet> {
 public:
  void write(Packet& packet) override {
    const FrameInfo& info = packet.info();
    if (info.caps.empty())
      fail(ErrorCode::incompatible, "Matroska cannot hold plain bytes. Give the producer caps");
    const Ref caps = gst::parse_fixed_caps(info.caps);
    const std::string_view type = media_type_of(info.caps);
    if (!track_) start(caps, type);
    if (!header_.pixel_aspect)
      header_.pixel_aspect = caps_fraction(info.caps, "pixel-aspect-ratio");

    const int64_t present_ns = clock_.time_of(packet);
    const int64_t decode_ns = present_ns - packets::decode_lead_of(info);
    if (!start_ns_) start_ns_ = decode_ns;
    const bool is_new = takes_time(packet);
    Ref buffer(gst_buffer_new_memdup(packet.data().data(), packet.data().size()));
    // Headers and the later parts of a picture need no PTS.
    if (is_new || info.pts_ns != no_time || !has_had_pts_)
      buffer->pts = std::max<int64_t>(present_ns - *start_ns_, 0);
    if (info.pts_ns != no_time && info.dts_ns != no_time)
      buffer->dts = std::max<int64_t>(decode_ns - *start_ns_, 0);
    has_had_pts_ |= info.pts_ns != no_time;
    buffer->duration = info.duration_ns;
    GST_BUFFER_FLAG_SET(buffer.get(),
                        info.flags & (GST_BUFFER_FLAG_DELTA_UNIT | GST_BUFFER_FLAG_HEADER));
    if (type.starts_with("audio/")) return track_->push(caps, std::move(buffer));
    const double time = to_seconds(decode_ns - *start_ns_);
    video_.add({caps, std::move(buffer)}, is_new ? std::optional(time) : std::nullopt, info.caps);
  }

 private:
  void start(const Ref<GstCaps>& caps, std::string_view type) {
    Elements chain;
    // Raw AAC bypasses the parser, since aacparse refuses layouts such as quad.
    if (!gst_structure_has_field(gst_caps_get_structure(caps.get(), 0), "codec_data") ||
        type != "audio/mpeg") {
      gst::append_best(chain, gst::factories_for(GST_ELEMENT_FACTORY_TYPE_PARSER, caps.get()));
    }
    // avc3 and hev1 keep the parameter sets in the stream, so the resolution can change.
    chain.push_back(caps_filter(type == "video/x-h264"   ? "video/x-h264,stream-format=avc3"
                                : type == "video/x-h265" ? "video/x-h265,stream-format=hev1"
                                                         : "ANY"));
    track_.emplace(std::move(chain), type);
  }

  std::optional<int64_t> start_ns_;
  PacketClock clock_;
  bool has_had_pts_ = false;
};

// Frames.

/// How frames go into Matroska with all of their colour samples. The muxer takes few raw formats.
struct Storage {
  std::string format;
  bool needs_ffv1;
};

Storage storage_for(const GstVideoInfo& video, bool adds_chroma) {
  const GstVideoFormatInfo* const format = video.finfo;
  const guint depth = format->depth[0];
  // GStreamer pads the rows of other sizes, and Matroska cannot describe padding.
  const bool is_padded = video.width % 8 != 0 || video.height % 2 != 0;
  if (GST_VIDEO_FORMAT_INFO_IS_GRAY(format) && !adds_chroma)
    return {format->name, depth > 8 || is_padded};
  if (GST_VIDEO_FORMAT_INFO_IS_RGB(format)) {
    if (depth == 8) return {is_padded ? "BGRx" : "RGB", is_padded};
    if (depth == 16) return {"RGBA64_LE", false};
    return {fmt::format("GBR_{}LE", depth), true};
  }
  const bool is_420 = adds_chroma || format->h_sub[1] > 0;
  const bool is_444 = !adds_chroma && format->w_sub[1] == 0;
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
Ref<GstCaps> host_caps_of(const Frame& frame, const formats::Format& format) {
  const Layout& layout = frame.layout();
  const std::string_view text = frame.info().caps;
  const Ref caps(gst_caps_copy(gst::parse_fixed_caps(text).get()));
  gst_caps_set_features(caps.get(), 0, nullptr);
  GstStructure* const fields = gst_caps_get_structure(caps.get(), 0);
  gst_structure_set(fields, "format", G_TYPE_STRING, layout.format.c_str(), "width", G_TYPE_INT,
                    int(layout.width), "height", G_TYPE_INT, int(layout.height), nullptr);
  set_fraction(fields, "framerate", {0, 1});
  set_fraction(fields, "pixel-aspect-ratio", pixel_aspect_of(text));
  if (caps_field(text, "interlace-mode") == "alternate")
    gst_structure_remove_fields(fields, "interlace-mode", "field-order", nullptr);
  // Set the range and the matrix even where they are defaults, since ffmpeg's defaults differ.
  if (batch::is_yuv(format) || is_limited_grey(frame, format)) {
    const batch::Colorimetry colours = colours_of(frame, format);
    GstVideoColorimetry named{};
    gst_video_colorimetry_from_string(&named, std::string(caps_field(text, "colorimetry")).c_str());
    named.range = GstVideoColorRange(colours.range);
    named.matrix =
        colours.suits_yuv() ? GstVideoColorMatrix(colours.matrix) : GST_VIDEO_COLOR_MATRIX_BT601;
    gst_structure_set(fields, "colorimetry", G_TYPE_STRING,
                      gst::take_string(gst_video_colorimetry_to_string(&named)).c_str(), nullptr);
  }
  return caps;
}

/// The properties that the track header fixes. The muxer would not notice if they changed.
std::string matroska_description(const Frame& frame, const formats::Format& format,
                                 const Storage& storage) {
  const batch::Colorimetry colours = colours_of(frame, format);
  // In the order of Colorimetry::Matrix.
  constexpr std::array matrices{"",         "", "FCC, ", "BT.709, ", "BT.601, ", "SMPTE 240M, ",
                                "BT.2020, "};
  const bool is_limited = colours.range == batch::Colorimetry::Range::limited;
  return fmt::format("{} {}x{}, pixel aspect {:.4g}, {} range, {}{}", storage.format,
                     frame.layout().width, frame.layout().height,
                     pixel_aspect_of(frame.info().caps).value(), is_limited ? "limited" : "full",
                     batch::is_yuv(format) ? matrices.at(size_t(colours.matrix)) : "",
                     transfer_name(colours));
}

class MatroskaFrameWriter final : public MatroskaWriter<Frame> {
 public:
  void write(Frame& frame) override {
    GstVideoInfo video;
    const formats::Format* const format = formats::find(frame.layout().format);
    const Ref<GstCaps> caps = format ? host_caps_of(frame, *format) : Ref<GstCaps>();
    if (!format || !gst_video_info_from_caps(&video, caps.get()))
      fail(ErrorCode::incompatible, "Matroska cannot hold {:.200}", frame.info().caps);
    const Storage storage = storage_for(video, is_limited_grey(frame, *format));
    description_.check(frame, matroska_description(frame, *format, storage));
    if (!track_) start(storage);
    keep_first_colorimetry(gst_caps_get_structure(caps.get(), 0));
    if (header_.field_order.value_or(FieldOrder::progressive) == FieldOrder::progressive)
      header_.field_order = field_order_of(frame.info());

    auto* const pixels = static_cast<std::byte*>(g_malloc0(video.size));
    Ref buffer(gst_buffer_new_wrapped(pixels, video.size));
    std::vector<PlaneData> planes(GST_VIDEO_INFO_N_PLANES(&video));
    for (size_t i = 0; i < planes.size(); ++i)
      planes[i] = {pixels + video.offset[i], size_t(video.stride[i])};
    frame.copy_to(planes, Memory::host);
    const double time = clock_.time_of(frame);
    buffer->pts = std::llround(time * GST_SECOND);
    GST_BUFFER_FLAG_SET(buffer.get(), frame.info().flags & (GST_VIDEO_BUFFER_FLAG_INTERLACED |
                                                            GST_VIDEO_BUFFER_FLAG_TFF));
    video_.add({caps, std::move(buffer)}, time, frame.info().caps);
  }

 private:
  void start(const Storage& storage) {
    const Ref<GstElement> repacker = make_element("videoconvert");
    for (const char* const filter : {"dither", "chroma-mode"})
      gst_util_set_object_arg(G_OBJECT(repacker.get()), filter, "none");
    Elements chain{repacker, caps_filter(("video/x-raw,format=" + storage.format).c_str())};
    if (storage.needs_ffv1) chain.push_back(make_element("avenc_ffv1"));
    track_.emplace(std::move(chain), "video/x-raw");
  }

  /// The colours have not changed, but their name may have, which the muxer would refuse.
  void keep_first_colorimetry(GstStructure* fields) {
    const char* const given = gst_structure_get_string(fields, "colorimetry");
    if (!colorimetry_) colorimetry_ = given ? given : "";
    gst_structure_remove_field(fields, "colorimetry");
    if (!colorimetry_->empty())
      gst_structure_set(fields, "colorimetry", G_TYPE_STRING, colorimetry_->c_str(), nullptr);
  }

  FixedDescription description_;
  std::optional<std::string> colorimetry_;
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
