// `cudaring cat`: a ring on standard output.
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/deadline.hpp"
#include "base/fail.hpp"
#include "cat/frame_format.hpp"
#include "cat/packet_format.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

/// False once nobody reads any more.
bool write_out(const std::string& bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() &&
      std::fflush(stdout) == 0)
    return true;
  if (errno != EPIPE) fail_errno("Writing to standard output");
  return false;
}

/// Like any consumer, it may be started a little ahead of its producer.
bool ring_has_packets(const CatOptions& options) {
  for (const Deadline deadline(options.timeout);; std::this_thread::sleep_for(20ms)) {
    try {
      return has_packets(query_all_stats(options.address, options.timeout));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::no_producer || deadline.passed()) throw;
    }
  }
}

template <class Item>
void copy_out(auto&& consumer, auto format) {
  uint64_t missed = 0;
  for (Item item; consumer.next(item) == Status::ok && write_out(format(item));)
    missed += item.dropped_before();
  if (missed > 0)
    say(fmt::format("cudaring: {} were missed. A slow reader can have --lossless", missed));
}

}  // namespace

int cat(const CatOptions& options) {
  if (isatty(STDOUT_FILENO) != 0) {
    fail(ErrorCode::invalid_argument, "That is not for a terminal. Add `| ffplay -`, or `> FILE`");
  }
  std::signal(SIGPIPE, SIG_IGN);
  const Delivery delivery = options.lossless ? Delivery::lossless : Delivery::drop_oldest;
  if (ring_has_packets(options)) {
    copy_out<Packet>(
        PacketConsumer(
            {.address = options.address, .rewind = options.rewind, .delivery = delivery}),
        PacketFormat());
  } else if (options.rewind > 0s) {
    fail(ErrorCode::invalid_argument,
         "{0} has frames, and so no history for --rewind. A camera's is at {0}.video",
         options.address);
  } else {
    constexpr uint32_t queue_length = 16;  // For the time that a reader takes to start.
    copy_out<Frame>(
        Consumer({.address = options.address, .delivery = delivery, .buffer_size = queue_length}),
        FrameFormat());
  }
  return 0;
}

}  // namespace cudaring::command
