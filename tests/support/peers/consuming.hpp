// What the test consumers of frames and of packets share. Each exits with 1 after an error of the
// library's, and with 3 after a broken promise.
#pragma once

#include <set>

#include "support/peers/program.hpp"

namespace cudaring::peers {

template <class... Parts>
[[noreturn]] void broken(const Parts&... parts) {
  say("broken ", parts...);
  _exit(3);
}

inline void say_event(const ConsumerEvent& event) {
  constexpr const char* kinds[] = {"connected", "disconnected", "lost", "unfinished"};
  say(kinds[static_cast<int>(event.kind)], " stream=", event.stream_id,
      " unfinished=", event.unfinished.size(), " message=", event.message);
}

/// Reads the options that ConsumerOptions and PacketConsumerOptions have in common.
template <class Settings>
Settings common_settings(Options& options) {
  const auto timeout = options.number("timeout_ms", 0) * 1ms;
  return {
      .address = options.text("address"),
      .name = options.text("name"),
      .delivery = options.choice<Delivery>("delivery", {"drop-oldest", "latest", "lossless"}),
      .connection_timeout = timeout > 0ms ? Timeout(timeout) : forever,
      .reconnect = options.choice<Reconnect>("reconnect", {"auto", "never", "on-loss", "always"})};
}

/// Checks that no stream comes twice, and that each gap in one is counted and allowed. The test
/// producers number their frames and packets in FrameInfo::offset.
class OrderCheck {
 public:
  explicit OrderCheck(Delivery delivery) : lossless_(delivery == Delivery::lossless) {}

  /// Takes a Frame or a Packet. True if it is the first of its stream.
  bool note(const auto& item) {
    const uint64_t sequence = item.sequence();
    const bool joins = item.stream_id() != stream_;
    if (lossless_ && item.dropped_before() != 0) broken("what=loss sequence=", sequence);
    if (joins) {
      if (!streams_.insert(item.stream_id()).second) broken("what=order stream=", item.stream_id());
      say("joined stream=", item.stream_id(), " left=", stream_, " after=", sequence_);
    } else if (item.info().offset != number_ + 1 + item.dropped_before()) {
      broken("what=", lossless_ ? "loss" : "order", " sequence=", sequence);
    }
    stream_ = item.stream_id();
    sequence_ = sequence;
    number_ = item.info().offset;
    return joins;
  }

  [[nodiscard]] uint64_t last_sequence() const { return sequence_; }

 private:
  bool lossless_;
  std::set<uint64_t> streams_;
  uint64_t stream_ = 0;  // These three are of the last one.
  uint64_t sequence_ = 0;
  uint64_t number_ = 0;
};

/// Closes a Consumer or a PacketConsumer, unless another thread has begun to.
void close_once(auto& consumer, std::atomic<bool>& closing) {
  if (closing.exchange(true)) return;
  const int64_t start = now_ns();
  consumer.close();
  say("closed took_ns=", now_ns() - start);
}

}  // namespace cudaring::peers
