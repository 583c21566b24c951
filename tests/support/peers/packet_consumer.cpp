// A consumer of the packets in packet_pattern.hpp. It checks every byte, the order, that times
// never go back, and that each start and each gap is followed by a keyframe. Beside the library's
// own options it has:
//
//   hold=N       keep the last N packets, and check them again before letting go
//   stall=N      take no packet after the Nth, until SIGUSR1
//   frames=N     close after N packets
//   quiet=1      print counts, and no line for each packet
//
// SIGTERM closes the consumer from another thread.
#include <deque>

#include "base/records.hpp"
#include "cudaring/packets.hpp"
#include "support/peers/consuming.hpp"
#include "support/peers/packet_pattern.hpp"

namespace cudaring::peers {
namespace {

PacketConsumerOptions packet_consumer_options(Options& options) {
  auto settings = common_settings<PacketConsumerOptions>(options);
  settings.rewind = options.number("rewind_ms", 0) * 1ms;
  settings.on_event = [](const ConsumerEvent& event) { say_event(event); };
  return settings;
}

class PacketConsumerProgram {
 public:
  explicit PacketConsumerProgram(Options& options)
      : hold_(options.number("hold", 0U)),
        stall_(options.number("stall", UINT32_MAX)),
        packets_(options.number("frames", INT64_MAX)),
        quiet_(options.number("quiet", false)),
        settings_(packet_consumer_options(options)),
        order_(settings_.delivery),
        consumer_(settings_) {}

  int run() {
    say("started pid=", getpid());
    const SignalThread signals([&](int number) {
      if (number == SIGTERM) close_once(consumer_, closing_);
      if (number == SIGTERM || number == SIGUSR1) stall_ = UINT64_MAX;
    });
    int status = 0;
    try {
      consume();
    } catch (const Error& error) {
      say_error(error);
      status = 1;
    }
    close_once(consumer_, closing_);
    let_go_down_to(0);  // After the close, which they have to outlive.
    say_counts("summary");
    return status;
  }

 private:
  void consume() {
    while (verified_ < packets_) {
      if (verified_ == stall_) say("stalled");
      while (verified_ == stall_) std::this_thread::sleep_for(2ms);
      Packet packet;
      const Status status = consumer_.next(packet, said_ != verified_ ? Timeout(100ms) : forever);
      if (status == Status::ok) {
        use(std::move(packet));
      } else if (status != Status::timeout) {
        if (status == Status::ended) say("ended");
        return;
      }
      if (status == Status::timeout || ticker_.due()) say_counts("progress");
    }
  }

  void use(Packet packet) {
    const uint64_t sequence = packet.sequence();
    const FrameInfo& info = packet.info();
    const bool resumes = order_.note(packet) || packet.dropped_before() > 0;
    if (packet.keyframe() != is_keyframe(info.offset) || (resumes && !packet.keyframe())) {
      broken("what=keyframe sequence=", sequence);
    }
    // The stream has no B-frames, so even its PTS has to rise.
    if (info.pts_ns < last_pts_ns_ || info.dts_ns < last_dts_ns_) {
      broken("what=time sequence=", sequence);
    }
    last_pts_ns_ = info.pts_ns;
    last_dts_ns_ = info.dts_ns;
    if (!quiet_) say("took sequence=", sequence, " stream=", packet.stream_id());
    check_bytes(packet, "checked");
    ++verified_;
    if (hold_ > 0) held_.push_back(std::move(packet));
    let_go_down_to(hold_);
  }

  void check_bytes(const Packet& packet, const char* kind) const {
    const Bytes data = packet.data();
    if (data.empty() ||
        as_text(data) != as_text(packet_pattern(packet.info().offset, data.size()))) {
      broken("what=torn sequence=", packet.sequence());
    }
    if (!quiet_) say(kind, " sequence=", packet.sequence());
  }

  void let_go_down_to(size_t count) {
    for (; held_.size() > count; held_.pop_front()) check_bytes(held_.front(), "rechecked");
  }

  void say_counts(const char* kind) {
    said_ = verified_;
    say(kind, " verified=", verified_, " dropped=", consumer_.stats().dropped,
        " last=", order_.last_sequence());
  }

  size_t hold_;
  std::atomic<uint64_t> stall_;
  uint64_t packets_;
  bool quiet_;
  PacketConsumerOptions settings_;
  OrderCheck order_;
  PacketConsumer consumer_;

  std::atomic<bool> closing_ = false;
  std::deque<Packet> held_;
  int64_t last_pts_ns_ = no_time;
  int64_t last_dts_ns_ = no_time;
  uint64_t verified_ = 0;
  uint64_t said_ = 0;
  Ticker ticker_;
};

}  // namespace

int run_packet_consumer(int count, char** arguments) {
  return run<PacketConsumerProgram>(count, arguments);
}

}  // namespace cudaring::peers
