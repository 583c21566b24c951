#pragma once

#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <optional>

#include "cudaring/packets.hpp"
#include "gst/packets/shared_timeline.hpp"
#include "gst/source/delivery.hpp"
#include "gst/source/settings.hpp"

namespace cudaring::gst {

/// cudaringpacketsrc's properties.
struct PacketSourceSettings : PacketConsumerOptions {
  guint connection_timeout_s;
  gdouble rewind_s;
  gdouble duration_s;

  [[nodiscard]] bool is_lossless() const { return delivery == Delivery::lossless; }
};

/// One run of a packet source, from start to stop. It turns the consumer's packets into buffers,
/// and pushes the caps, segment and events that precede each. Its methods match SourceStream's.
class PacketStream {
 public:
  PacketStream(GstBaseSrc* source, const PacketSourceSettings& settings);

  [[nodiscard]] PacketConsumer& consumer() { return consumer_; }
  void leave();
  [[nodiscard]] bool has_left() const { return left_; }

  GstFlowReturn next(Ref<GstBuffer>& buffer);
  static bool negotiate() { return true; }  ///< There is no choice: caps come with the packets.
  void drop_unpushed() { arrival_.reset(); }
  void clear() { drop_unpushed(); }

 private:
  /// A packet whose description has been read and checked.
  struct Arrival {
    Packet packet;
    Ref<GstBuffer> buffer;
  };

  void read(const Packet& packet);
  GstFlowReturn push_caps();
  [[nodiscard]] bool push_segment(const FrameInfo& info);
  [[nodiscard]] GstElement* element() const { return GST_ELEMENT_CAST(source_); }

  GstBaseSrc* const source_;
  const std::string address_;
  std::atomic<bool> ring_ended_ = false;
  std::atomic<bool> left_ = false;

  std::optional<Arrival> arrival_;
  EventPusher events_{source_};
  WarnOnce warn_{element()};
  uint64_t stream_id_ = 0;
  std::string caps_text_;
  Ref<GstCaps> caps_;  // Null for plain bytes.
  bool caps_are_pushed_ = true;

  SharedTimeline timeline_;
  std::optional<int64_t> offset_ns_;  // Running time minus `present_time_ns`.
  enum class Segment : uint8_t { none, untimed, timed } segment_ = Segment::none;

  PacketConsumer consumer_;  // Last, since its callback uses the other members.
};

}  // namespace cudaring::gst
