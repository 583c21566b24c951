// A producer of the packets in packet_pattern.hpp. Beside the commands in producing.hpp it has:
//
//   size BYTES   of later packets
#include "cudaring/packets.hpp"
#include "support/peers/packet_pattern.hpp"
#include "support/peers/producing.hpp"

namespace cudaring::peers {
namespace {

class PacketProducerProgram {
 public:
  explicit PacketProducerProgram(Options& options)
      : producer_({.address = options.text("address"),
                   .history = options.number("history_ms", 0) * 1ms,
                   .max_bytes = options.number("max_bytes", uint64_t{2} << 20),
                   .allow_lossless = options.number("allow_lossless", true),
                   .permissions = options.number("permissions", 0600U),
                   .on_event = say_producer_event}) {}

  int run() {
    const Commands own{{"size", [&](uint32_t bytes, uint32_t) { size_ = bytes; }}};
    return CommandLoop(producer_, [&] { publish(); }, own).run();
  }

 private:
  /// Its times start at 0 and run ahead of the clock, so each new producer takes them back.
  void publish() {
    constexpr int64_t duration_ns = 40'000'000;
    const uint64_t number = first_number_ + published_;
    const int64_t time_ns = published_++ * duration_ns;
    producer_.publish(
        packet_pattern(number, size_), is_keyframe(number),
        {.pts_ns = time_ns, .dts_ns = time_ns, .duration_ns = duration_ns, .offset = number});
  }

  PacketProducer producer_;
  uint64_t first_number_ = now_ns() * keyframe_distance;  // Unlike an earlier producer's.
  int64_t published_ = 0;
  size_t size_ = 1001;
};

}  // namespace

int run_packet_producer(int count, char** arguments) {
  return run<PacketProducerProgram>(count, arguments);
}

}  // namespace cudaring::peers
