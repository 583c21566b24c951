#include "gst/camera/source/stream_taps.hpp"

#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {
namespace {

constexpr auto buffers_and_events =
    GstPadProbeType(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST |
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM);

std::optional<Track> track_of(const Ref<GstCaps>& caps) {
  const std::string_view type = caps ? gst::media_type_in(caps.get()) : "";
  if (type.starts_with("video/") || type.starts_with("image/")) return Track::video;
  if (type.starts_with("audio/")) return Track::audio;
  return std::nullopt;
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
      return GST_PAD_PROBE_DROP;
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
      caps_ = Ref<GstCaps>::share(caps);
    } else if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
      gst_event_copy_segment(event, &segment_);
    } else if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
      GstTagList* tags = nullptr;
      gst_event_parse_tag(event, &tags);
      orientation_ = Orientation::in(tags).value_or(orientation_);
    } else if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && track_ == Track::video) {
      if (framer_) framer_->drain();
      owner_.connection_.end();
    }
  }

  void take_buffer(GstBuffer* buffer) {
    if (!caps_) return;
    if (!pace_) pace_ = owner_.options_.pace_of(pad_);
    const std::optional<Codec> codec = codec_of(gst::media_type_in(caps_.get()));
    if (!codec) return add(Ref<GstBuffer>::share(buffer), caps_);
    if (!framer_ || codec != framer_codec_) make_framer(*codec);
    framer_->push(Ref<GstBuffer>::share(buffer), caps_);
  }

  /// Containers keep H.264 and H.265 in several forms. Ingest takes one.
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
    Sample sample{.packet = {.caps = caps, .orientation = orientation_},
                  .timestamp_ns = running_time_of(GST_BUFFER_PTS(buffer.get())),
                  .decode_timestamp_ns = running_time_of(GST_BUFFER_DTS(buffer.get()))};
    if (track_ == Track::audio && !sample.timestamp_ns) sample.timestamp_ns = next_timestamp_ns_;
    if (sample.timestamp_ns && GST_BUFFER_DURATION(buffer.get()) <= 10 * GST_SECOND)
      next_timestamp_ns_ = *sample.timestamp_ns + GST_BUFFER_DURATION(buffer.get());
    sample.shared_time_ns = sample.timestamp_ns;

    sample.packet.buffer = gst::writable(std::move(buffer));
    // Any audio packet is a place to start, and ingest says itself where video was lost.
    const guint kept = track_ == Track::video ? ~guint{GST_BUFFER_FLAG_DISCONT} : 0;
    GST_BUFFER_FLAGS(sample.packet.buffer.get()) &= kept;
    if (owner_.options_.complete) owner_.options_.complete(sample);
    owner_.connection_.add(track_, std::move(sample), pace_.value_or(Pace::live));
  }

  /// It may be negative, as for the pictures that an edit list leaves out.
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
  std::optional<Pace> pace_;
  Ref<GstCaps> caps_;
  GstSegment segment_{};
  Orientation orientation_;
  std::optional<int64_t> next_timestamp_ns_;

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
  gst_pad_add_probe(
      pad, buffers_and_events,
      [](GstPad*, GstPadProbeInfo*, gpointer) { return GST_PAD_PROBE_DROP; }, nullptr, nullptr);
}

bool StreamTaps::has_video() const {
  const Lock lock(mutex_);
  return taps_[size_t(Track::video)] != nullptr;
}

}  // namespace cudaring::camera
