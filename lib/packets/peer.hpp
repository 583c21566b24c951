#pragma once

#include <deque>
#include <memory>

#include "packets/history.hpp"
#include "packets/log_writer.hpp"
#include "link/descriptor_sender.hpp"
#include "link/peer.hpp"
#include "link/stats.hpp"

namespace cudaring::packets {

/// The segments that a producer keeps, oldest first.
using Segments = std::deque<std::shared_ptr<Segment>>;

/// A consumer of a ring of packets. What this class adds is for whoever holds the producer's mutex.
class Peer : public control::Peer {
 public:
  using Urgency = control::DescriptorSender::Urgency;

  Peer(uint64_t its_id, std::string given_name, control::ProducerDoorbell its_doorbell,
       Delivery delivery)
      : control::Peer(its_id, std::move(given_name), std::move(its_doorbell)),
        delivery_(delivery) {}

  /// Call it before the consumer gets its page.
  void start_at(const History::Place& start);
  void count_sent(size_t descriptors) { sender_.count_sent(descriptors); }

  [[nodiscard]] bool gets_packets() const { return !leaving && fault.empty(); }
  [[nodiscard]] bool paces() const { return gets_packets() && delivery_ == Delivery::lossless; }

  /// How far it had come at the last update_position().
  [[nodiscard]] Position position() const { return position_; }

  /// Reads its page. Going back, or past `end`, is a violation.
  void update_position(Position end);

  /// Sends the segments that it needs and lacks. False if some have to wait. Throws as
  /// DescriptorSender::check_last_send() does.
  bool send_segments(const Segments& segments, Position reach, Urgency urgency);

  void note_activity() { activity.note(page().delivered.load(std::memory_order_relaxed)); }

  [[nodiscard]] ring::PeerReport report(uint64_t last_sequence);

  bool leaving = false;
  std::string fault;  ///< Why it is about to be thrown out.

 private:
  [[nodiscard]] Page& page() const { return *reinterpret_cast<Page*>(doorbell.page()->data()); }

  const Delivery delivery_;
  control::DescriptorSender sender_{socket};
  Position position_ = 0;
  Position unsent_from_ = 0;  // It has been sent the segments that start before this.
};

}  // namespace cudaring::packets
