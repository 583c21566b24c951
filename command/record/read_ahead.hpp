#pragma once

#include <deque>
#include <utility>

#include "cudaring/packets.hpp"

namespace cudaring::command {

/// A consumer that can set packets aside, so that it keeps up with its ring before they are wanted.
class ReadAhead {
 public:
  /// It waits for its ring for as long as it takes, and outlasts its producer.
  ReadAhead(const std::string& address, Timeout rewind)
      : consumer_({.address = address,
                   .rewind = std::max(rewind, Timeout(0)),
                   .connection_timeout = forever,
                   .reconnect = Reconnect::always}) {}

  /// Sets aside all that has come, and does not wait.
  void catch_up() {
    while (set_aside(Timeout(0))) {
    }
  }

  /// Sets aside one packet. False if none comes in time.
  bool set_aside(Timeout timeout) {
    Packet packet;
    if (consumer_.next(packet, timeout) != Status::ok) return false;
    aside_.push_back(std::move(packet));
    return true;
  }

  /// The packets that are set aside, oldest first.
  [[nodiscard]] const std::deque<Packet>& aside() const { return aside_; }

  /// It is empty if none comes in time.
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
