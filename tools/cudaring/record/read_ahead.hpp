#pragma once

#include <deque>
#include <utility>

#include "cudaring/packets.hpp"

namespace cudaring::command {

/// A consumer that can set packets aside, so that it keeps up with its ring before they are wanted.
class ReadAhead {
 public:
  explicit ReadAhead(const PacketConsumerOptions& options) : consumer_(options) {}

  /// Sets aside all that has come, and does not wait.
  void catch_up() {
    for (Packet packet; consumer_.next(packet, Timeout(0)) == Status::ok;)
      aside_.push_back(std::exchange(packet, {}));
  }

  /// The oldest of the packets that are set aside. It is empty if there is none.
  [[nodiscard]] Packet oldest() const { return aside_.empty() ? Packet() : aside_.front(); }

  /// As PacketConsumer::next().
  Status next(Packet& packet, Timeout timeout) {
    if (aside_.empty()) return consumer_.next(packet, timeout);
    packet = std::move(aside_.front());
    aside_.pop_front();
    return Status::ok;
  }

 private:
  PacketConsumer consumer_;
  std::deque<Packet> aside_;
};

}  // namespace cudaring::command
