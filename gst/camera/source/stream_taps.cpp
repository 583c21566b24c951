#include "gst/camera/source/stream_taps.hpp"

#include "base/records.hpp"
#include "gst/camera/source/mpeg_timestamper.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/packets/packet_caps.hpp"

namespace cudaring::camera {
namespace {

constexpr auto buffers_and_events =
    GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST |
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM);

/// A relay sends only audio until the camera's next keyframe.
constexpr std::chrono::seconds longest_wait_for_video{20};

constexpr const char* loss_event = "cudaring-loss";
constexpr const char* end_of_input_event = "cudaring-end-of-input";

GstEvent* custom_event(const char* name) {
  return gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM, gst_structure_new_empty(name));
}

/// Returns HANDLED, not DROP: a dropped sticky event is sent again with each buffer.
GstPadProbeReturn consume(GstPad*, GstPadProbeInfo* info, gpointer) {
  gst_mini_object_unref(GST_MINI_OBJECT_CAST(info->data));
  return GST_PAD_PROBE_HANDLED;
}

std::optional<Track> track_of(const Ref<GstCaps>& caps) {
  const std::string_view type = caps ? gst::media_type_in(caps.get()) : "";
  if (type.starts_with("video/") || type.starts_with("image/")) return Track::video;
  if (type.starts_with("audio/")) return Track::audio;
  return std::nullopt;
}

/// RFC 6716, 3.1.
GstClockTime duration_of_opus(Bytes packet) {
  if (packet.empty()) return 0;
  constexpr std::array<GstClockTime, 4> silk_us{10'000, 20'000, 40'000, 60'000};
  const unsigned mode = unsigned(packet[0]) >> 3;
  const unsigned code = unsigned(packet[0]) & 3;
  GstClockTime frame_us = GstClockTime{2500} << (mode % 4);
  if (mode < 16) frame_us = silk_us.at(mode % (mode < 12 ? 4 : 2));
  const unsigned frames =
      code == 3 && packet.size() > 1 ? unsigned(packet[1]) & 63 : std::min(code + 1, 2U);
  return frames * frame_us * GST_USECOND;
}

/// aacparse gives the frames of its first RTP packet no duration.
GstClockTime duration_of_aac(const GstStructure* caps) {
  constexpr guint64 frame_samples = 1024;
  int version = 0;
  int rate = 0;
  gst_structure_get(caps, "mpegversion", G_TYPE_INT, &version, "rate", G_TYPE_INT, &rate, nullptr);
  return version > 1 && rate > 0 ? frame_samples * GST_SECOND / rate : GST_CLOCK_TIME_NONE;
}

/// FLAC and Vorbis start with packets that have no sound. Consumers get those from the caps.
bool is_audio_header(GstBuffer* buffer, const GstCaps* caps) {
  if (!gst::media_type_in(caps).starts_with("audio/")) return false;
  const std::vector<GstBuffer*> headers = gst::stream_headers_in(caps);
  if (headers.empty()) return false;
  if (GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_HEADER)) return true;
  // flacparse does not flag the last one.
  return as_text(gst::MappedBytes(headers.back()).bytes()) ==
         as_text(gst::MappedBytes(buffer).bytes());
}

/// Sets the audio durations and VP8 keyframe flags that demuxers and parsers omit or get wrong.
void correct(GstBuffer& buffer, const GstCaps* caps) {
  const std::string_view type = gst::media_type_in(caps);
  if (type == "audio/mpeg" && !GST_BUFFER_DURATION_IS_VALID(&buffer))
    buffer.duration = duration_of_aac(gst_caps_get_structure(caps, 0));
  if (type == "audio/x-opus") buffer.duration = duration_of_opus(gst::MappedBytes(&buffer).bytes());
  if (uint8_t tag = 0; type == "video/x-vp8" && gst_buffer_extract(&buffer, 0, &tag, 1) == 1)
    GST_BUFFER_FLAGS(&buffer) = (tag & 1) == 0 ? 0 : GST_BUFFER_FLAG_DELTA_UNIT;
}

}  // namespace

/// One stream, on its own thread.
class StreamTaps::Tap {
 public:
  Tap(StreamTaps& owner, Track track, GstPad* pad) : owner_(owner), track_(track), pad_(pad) {
    gst_segment_init(&segment_, GST_FORMAT_UNDEFINED);
    const auto on_event = [](GstPad*, GstEvent** event, gpointer self) -> gboolean {
      static_cast<Tap*>(self)->take_event(*event);
      return TRUE;
    };
    gst_pad_sticky_events_foreach(pad, on_event, this);
    const auto on_data = [](GstPad*, GstPadProbeInfo* info, gpointer data) {
      Tap& self = *static_cast<Tap*>(data);
      self.owner_.connection_.guard([&] { self.take(*info); });
      return consume(nullptr, info, nullptr);
    };
    gst_pad_add_probe(pad, buffers_and_events, on_data, this, nullptr);
  }

 private:
  void take(GstPadProbeInfo& info) {
    if ((info.type & GST_PAD_PROBE_TYPE_BUFFER) != 0) {
      take_buffer(GST_BUFFER_CAST(info.data));
    } else if ((info.type & GST_PAD_PROBE_TYPE_BUFFER_LIST) != 0) {
      for (guint i = 0; i < gst_buffer_list_length(GST_BUFFER_LIST_CAST(info.data)); ++i)
        take_buffer(gst_buffer_list_get(GST_BUFFER_LIST_CAST(info.data), i));
    } else {
      take_event(GST_EVENT_CAST(info.data));
    }
  }

  void take_event(GstEvent* event) {
    if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
      GstCaps* caps = nullptr;
      gst_event_parse_caps(event, &caps);
      drain_timestamper();
      caps_ = Ref<GstCaps>::share(caps);
      timestamper_ = MpegTimestamper::make(caps);
    } else if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
      drain_timestamper();
      gst_event_copy_segment(event, &segment_);
      // flvdemux moves its start to the earliest timestamp so far, which would shift the rest.
      if (segment_.base == 0 && segment_.time == segment_.start) segment_.start = 0;
    } else if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
      GstTagList* tags = nullptr;
      gst_event_parse_tag(event, &tags);
      orientation_ = Orientation::in(tags).value_or(orientation_);
    } else if (gst_event_has_name(event, loss_event)) {
      doubtful_samples_ = 2;  // A parser may still have held the last one from before the loss.
    } else if (gst_event_has_name(event, end_of_input_event)) {
      withholds_last_ = track_ == Track::video && pace_ && pace_ != Pace::recording;
    } else if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && track_ == Track::video) {
      if (framer_) framer_->drain();
      drain_timestamper();
      owner_.connection_.end();
    }
  }

  void take_buffer(GstBuffer* buffer) {
    if (!caps_ || is_audio_header(buffer, caps_.get())) return;
    if (!pace_) pace_ = owner_.options_.pace_of(pad_);
    if (pace_ != Pace::live && !owner_.has_video()) {
      if (!video_due_.passed()) owner_.connection_.note_answer();
      return;
    }
    if (timestamper_) {
      for (const auto& picture : timestamper_->push(Ref<GstBuffer>::share(buffer)))
        add(picture, caps_);
      return;
    }
    const std::optional<Codec> codec = codec_of(gst::media_type_in(caps_.get()));
    if (!codec) return add(Ref<GstBuffer>::share(buffer), caps_);
    if (!framer_ || codec != framer_codec_) make_framer(*codec);
    framer_->push(Ref<GstBuffer>::share(buffer), caps_);
  }

  void drain_timestamper() {
    if (!timestamper_) return;
    for (const auto& picture : timestamper_->drain()) add(picture, caps_);
  }

  /// Containers store H.264 and H.265 in several formats. Ingest needs byte-stream access units.
  void make_framer(Codec codec) {
    framer_codec_ = codec;
    framer_.emplace(
        gst::Elements{gst::make_element(parser_for(codec))},
        gst::ElementChain::Output{
            .accepted = access_unit_caps(codec),
            .on_caps = [this](GstCaps* caps) { framed_caps_ = Ref<GstCaps>::share(caps); },
            .on_buffer = [this](Ref<GstBuffer> framed) { add(std::move(framed), framed_caps_); }});
  }

  void add(Ref<GstBuffer> buffer, const Ref<GstCaps>& caps) {
    buffer = gst::writable(std::move(buffer));
    correct(*buffer.get(), caps.get());
    Sample sample{.packet = {.caps = caps, .orientation = orientation_},
                  .timestamp_ns = running_time_of(GST_BUFFER_PTS(buffer.get())),
                  .decode_timestamp_ns = running_time_of(GST_BUFFER_DTS(buffer.get()))};
    if (track_ == Track::audio && !sample.timestamp_ns) sample.timestamp_ns = next_timestamp_ns_;
    if (sample.timestamp_ns && GST_BUFFER_DURATION(buffer.get()) <= 10 * GST_SECOND)
      next_timestamp_ns_ = *sample.timestamp_ns + GST_BUFFER_DURATION(buffer.get());
    sample.shared_time_ns = sample.timestamp_ns;
    sample.after_loss = doubtful_samples_ > 0;
    doubtful_samples_ = std::max(doubtful_samples_ - 1, 0);

    sample.packet.buffer = std::move(buffer);
    // Every audio packet is a sync point, and Ingest sets the video's DISCONT flag itself.
    const guint kept = track_ == Track::video ? ~guint{GST_BUFFER_FLAG_DISCONT} : 0;
    GST_BUFFER_FLAGS(sample.packet.buffer.get()) &= kept;
    if (owner_.options_.complete) owner_.options_.complete(sample);
    std::optional<Sample> ready = std::move(sample);
    if (withholds_last_) ready.swap(last_);
    if (ready) owner_.connection_.add(track_, std::move(*ready), pace_.value_or(Pace::live));
  }

  /// The running time may be negative, as for the pictures that an edit list cuts off.
  [[nodiscard]] std::optional<int64_t> running_time_of(GstClockTime timestamp) const {
    constexpr guint64 largest = guint64{1} << 61;  // So that sums and differences do not overflow.
    if (timestamp > largest || segment_.format != GST_FORMAT_TIME) return std::nullopt;
    guint64 distance = 0;
    const int sign =
        gst_segment_to_running_time_full(&segment_, GST_FORMAT_TIME, timestamp, &distance);
    if (sign == 0 || distance > largest) return std::nullopt;
    return sign * int64_t(distance);
  }

  StreamTaps& owner_;
  const Track track_;
  GstPad* const pad_;
  const Deadline video_due_{longest_wait_for_video};
  std::optional<Pace> pace_;
  Ref<GstCaps> caps_;
  GstSegment segment_{};
  Orientation orientation_;
  std::optional<int64_t> next_timestamp_ns_;
  int doubtful_samples_ = 0;
  // See watch_end_of_input(). Each sample then waits in `last_` until another follows.
  bool withholds_last_ = false;
  std::optional<Sample> last_;

  std::optional<MpegTimestamper> timestamper_;
  Codec framer_codec_{};
  Ref<GstCaps> framed_caps_;
  std::optional<gst::ElementChain> framer_;
};

StreamTaps::StreamTaps(Connection& connection, Options options)
    : connection_(connection), options_(std::move(options)) {}

StreamTaps::~StreamTaps() = default;

void StreamTaps::add(GstPad* stream, GstPad* pad) {
  const Lock lock(mutex_);
  if (const std::optional<Track> track = track_of(gst::caps_on(stream));
      track && !taps_.at(size_t(*track))) {
    taps_.at(size_t(*track)) = std::make_unique<Tap>(*this, *track, pad);
    return;
  }
  gst_pad_add_probe(pad, buffers_and_events, consume, nullptr, nullptr);
}

void StreamTaps::mark_loss(GstPad* pad) {
  gst_pad_push_event(pad, custom_event(loss_event));
}

void StreamTaps::watch_end_of_input(GstPad* source) {
  const auto on_event = [](GstPad* pad, GstPadProbeInfo* info, gpointer) {
    if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) != GST_EVENT_EOS) return GST_PAD_PROBE_OK;
    if (const Ref next(gst_pad_get_peer(pad)); next)
      gst_pad_send_event(next.get(), custom_event(end_of_input_event));
    return GST_PAD_PROBE_REMOVE;
  };
  gst_pad_add_probe(source, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_event, nullptr, nullptr);
}

bool StreamTaps::has_video() const {
  const Lock lock(mutex_);
  return taps_[size_t(Track::video)] != nullptr;
}

}  // namespace cudaring::camera
