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

/// The producer's record of a packet consumer. The WritingEnd's mutex guards these members.
class PacketPeer : public link::Peer {
 public:
  using Urgency = link::DescriptorSender::Urgency;

  using link::Peer::Peer;

  /// Call it before the consumer gets its page.
  void start_at(const History::Place& start);
  void count_sent(size_t descriptors) { sender_.count_sent(descriptors); }

  /// The consumer's read position, as of the last update_position().
  [[nodiscard]] Position position() const { return position_; }

  /// Reads the position from the page. Moving backwards, or past `end`, is a protocol violation.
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
