#pragma once

#include <deque>
#include <memory>

#include "link/descriptor_sender.hpp"
#include "link/peer.hpp"
#include "packets/history.hpp"
#include "packets/log_writer.hpp"

namespace cudaring::packets {

/// The segments that a producer keeps, oldest first.
using Segments = std::deque<std::shared_ptr<Segment>>;

/// A consumer of a ring of packets. What this class adds is for whoever holds the producer's mutex.
class PacketPeer : public link::Peer {
 public:
  using Urgency = link::DescriptorSender::Urgency;

  using link::Peer::Peer;

  /// Call it before the consumer gets its page.
  void start_at(const History::Place& start);
  void count_sent(size_t descriptors) { sender_.count_sent(descriptors); }

  /// How far it had come at the last update_position().
  [[nodiscard]] Position position() const { return position_; }

  /// Reads its page. Going back, or past `end`, is a violation.
  void update_position(Position end);

  /// Sends the segments that it needs and lacks. False if some have to wait. Throws as
  /// DescriptorSender::check_last_send() does.
  bool send_segments(const Segments& segments, Position reach, Urgency urgency);

  void note_activity() { activity.note(page().delivered.load(std::memory_order_relaxed)); }

  [[nodiscard]] PeerStats report(uint64_t last_sequence);

 private:
  [[nodiscard]] PacketPage& page() const {
    return *reinterpret_cast<PacketPage*>(doorbell.page()->data());
  }

  link::DescriptorSender sender_{socket};
  Position position_ = 0;
  Position unsent_from_ = 0;  // It has been sent the segments that start before this.
};

}  // namespace cudaring::packets
