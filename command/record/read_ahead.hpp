#pragma once

#include <deque>
#include <utility>

#include "cudaring/packets.hpp"

namespace cudaring::command {

/// A consumer that buffers packets, so that it keeps up with its ring before they are needed.
class ReadAhead {
 public:
  /// Waits for the ring with no timeout, and reconnects whenever the producer goes.
  ReadAhead(const std::string& address, Timeout rewind)
      : consumer_({.address = address,
                   .rewind = std::max(rewind, Timeout(0)),
                   .connection_timeout = forever,
                   .reconnect = Reconnect::always}) {}

  /// Buffers every packet that has arrived, without waiting.
  void catch_up() {
    while (set_aside(Timeout(0))) {
    }
  }

  /// Buffers one packet. False on timeout.
  bool set_aside(Timeout timeout) {
    Packet packet;
    if (consumer_.next(packet, timeout) != Status::ok) return false;
    aside_.push_back(std::move(packet));
    return true;
  }

  /// The buffered packets, oldest first.
  [[nodiscard]] const std::deque<Packet>& aside() const { return aside_; }

  /// The next packet, or an empty one on timeout.
  Packet next(Timeout timeout) {
    if (aside_.empty() && !set_aside(timeout)) return {};
    Packet packet = std::move(aside_.front());
    aside_.pop_front();
    return packet;
  }

 private:
  PacketConsumer consumer_;
  std::deque<Packet> aside_;
};

}  // namespace cudaring::command
