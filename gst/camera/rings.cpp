#include "gst/camera/rings.hpp"

#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {

CameraRings::PacketRing::PacketRing(const Settings& settings, const char* ending,
                                    const Hooks& hooks)
    : producer({.address = settings.address + ending,
                .history = gst::from_seconds(settings.history_s),
                .max_bytes = settings.max_bytes,
                .allow_lossless = settings.allow_lossless,
                .permissions = settings.permissions,
                .on_event = forward_events(hooks)}) {
  gst_bus_set_flushing(GST_ELEMENT_BUS(messenger.get()),
                       TRUE);  // The frame ring warns instead.
}

void CameraRings::PacketRing::publish(const MediaPacket& packet) {
  if (packet.caps.get() != caps.get()) {
    caps = packet.caps;
    caps_text = gst::take_string(gst_caps_serialize(caps.get(), GST_SERIALIZE_FLAG_NONE));
  }
  const FrameInfo info = describer.describe(
      packet.buffer.get(), {.capture_time_ns = packet.pts_ns(), .present_time_ns = packet.pts_ns()},
      caps_text, {});
  const gst::MappedBytes mapped(packet.buffer.get());
  while (producer.publish(mapped.bytes(), packet.is_keyframe(), info, Timeout(0)) ==
         Status::timeout) {
    producer.drop_blocking_consumer(
        "it is lossless and fell max-bytes behind a camera, which cannot wait. Read faster, or "
        "raise "
        "max-bytes");
  }
  describer.count_frame();
}

CameraRings::CameraRings(const Settings& settings, Ref<GstCudaContext> context, Hooks hooks)
    : hooks_(std::move(hooks)),
      rotate_(settings.rotate),
      video_(settings, ".video", hooks_),
      audio_(settings, ".audio", hooks_),
      decoder_(settings, std::move(context), hooks_, history_,
               {.on_status = [this](const CameraStatus& status) { report_decoder(status); },
                .on_discarded = [this] { count_faults(0, 1); },
                .on_new_ring =
                    [this] {
                      const Lock lock(mutex_);
                      if (shown_) decoder_.ring()->producer().report_source(name_of(shown_->state));
                    },
                .on_replay = std::bind_front(&Replays::start, &replays_)}) {
  history_.set_bounds(gst::from_seconds(settings.history_s), settings.max_bytes);
}

CameraRings::~CameraRings() {
  close();
}

void CameraRings::change(const Settings& settings, Ref<GstCudaContext> context) {
  rotate_ = settings.rotate;
  for (PacketRing* const ring : {&video_, &audio_}) {
    ring->producer.set_access(settings.permissions, settings.allow_lossless);
    ring->producer.set_history(gst::from_seconds(settings.history_s), settings.max_bytes);
  }
  history_.set_bounds(gst::from_seconds(settings.history_s), settings.max_bytes);
  decoder_.change(settings, std::move(context));
}

void CameraRings::close() {
  video_.producer.close();
  audio_.producer.close();
  decoder_.close();
  replays_.close();
}

void CameraRings::publish(Track track, MediaPacket packet) {
  int64_t& last_ns = last_times_.at(size_t(track));
  last_ns = std::max(last_ns, packet.pts_ns());
  if (track == Track::audio) return audio_.publish(packet);

  const Orientation orientation = packet.orientation.turned_by(rotate_);
  if (packet.is_keyframe() && std::exchange(orientation_, orientation) != orientation) {
    const Ref tag(
        gst_event_new_tag(gst_tag_list_new(GST_TAG_IMAGE_ORIENTATION, orientation.tag(), nullptr)));
    video_.describer.handle_event(tag.get());
  }
  packet.orientation = orientation_;
  if (packet.restarts) report_source({State::live});
  decoder_.push(packet, is_live_);  // First, so that it decodes while the packet is copied.
  if (!packet.is_raw()) {
    video_.publish(packet);
    history_.share_newest(packet, video_.producer.last_data());
  }
  history_.trim();
}

void CameraRings::count_faults(uint64_t mended_times, uint64_t discarded) {
  decoder_.ring()->producer().count_source_faults(mended_times, discarded);
  video_.producer.count_source_faults(mended_times, discarded);
  audio_.producer.count_source_faults(mended_times, discarded);
}

void CameraRings::report_source(const CameraStatus& status) {
  const Lock lock(mutex_);
  has_packets_ = status.state == State::live;
  if (has_packets_) return;
  show(status);
}

void CameraRings::report_decoder(const CameraStatus& status) {
  const Lock lock(mutex_);
  if (has_packets_) show(status);
}

/// Reports to the rings every time, since they count errors, but to the owner only on a change.
void CameraRings::show(const CameraStatus& status) {
  is_live_ = status.state == State::live;
  const std::string_view state = name_of(status.state);
  decoder_.ring()->producer().report_source(state, status.error);
  video_.producer.report_source(state, status.error);
  audio_.producer.report_source(state, status.error);
  if (std::exchange(shown_, status) != status) hooks_.on_status(status);
}

}  // namespace cudaring::camera
