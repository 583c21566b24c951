// The vocabulary that producers and consumers share.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cudaring/defaults.h"

#define CUDARING_API __attribute__((visibility("default")))
#define CUDARING_HIDDEN __attribute__((visibility("hidden")))

// Declared here so that using the library needs no CUDA header.
struct CUctx_st;
struct CUstream_st;

namespace cudaring {

inline constexpr std::string_view default_address = CUDARING_DEFAULT_ADDRESS;

/// A call that exceeds one of these fails at once with ErrorCode::limit.
namespace limits {
inline constexpr uint32_t consumers = 256;
inline constexpr uint32_t slots = 4096;
inline constexpr uint32_t dimension = 16384;
inline constexpr size_t planes = 4;
inline constexpr size_t address_bytes = 107;
inline constexpr size_t name_bytes = 64;
inline constexpr size_t format_bytes = 31;
inline constexpr size_t caps_bytes = size_t{64} << 10;
inline constexpr size_t metadata_bytes = size_t{1} << 20;
inline constexpr size_t stream_data_bytes = size_t{1} << 20;
}  // namespace limits

// The numbers of the next three enumerations are part of the wire protocol.

/// Where a ring's pixels live.
enum class Memory : uint8_t { host = 0, cuda = 1 };

/// How a consumer learns that the producer's GPU work on a frame has ended.
enum class SyncMode : uint8_t {
  timeline = 0,  ///< The GPU writes, and waits for, a number in shared memory.
  event = 1,     ///< A CUDA IPC event. Needs two processes and one /dev/shm.
  stream = 2,    ///< The producer waits for its stream before it publishes.
};

/// What happens when a consumer's queue is full.
enum class Delivery : uint8_t {
  drop_oldest = 0,  ///< The oldest queued frame is dropped.
  latest = 1,       ///< Only the newest frame is queued.
  lossless = 2,     ///< The producer waits.
};

/// The result of a call that may block. Failures are thrown as Error.
enum class Status : uint8_t {
  ok,
  timeout,
  interrupted,  ///< By interrupt() or close().
  ended,        ///< The producer ended its stream, and every frame has been delivered.
  dropped,      ///< The frame was not published: it is torn, or no slot was free.
};

/// A CUstream or cudaStream_t. Null is the legacy default stream. Host memory ignores it.
using Stream = CUstream_st*;

/// A CUcontext, and whatever has to stay alive for it to remain valid.
struct Context {
  CUctx_st* handle = nullptr;
  std::shared_ptr<void> owner;
};

using Bytes = std::span<const std::byte>;
/// How long a call may wait. 0 or less polls, and `forever` has no limit.
using Timeout = std::chrono::nanoseconds;
inline constexpr Timeout forever = Timeout::max();

/// The value of a time that is not known.
inline constexpr int64_t no_time = -1;

/// The time on CLOCK_MONOTONIC, which is the clock of every `*_time_ns` field.
CUDARING_API int64_t now_ns() noexcept;

/// The release of the library that is loaded.
CUDARING_API std::string_view version() noexcept;

// The enumerator's name, as element properties spell it: "cuda", "timeline", "drop-oldest". A value
// that is no enumerator gives "unknown".
CUDARING_API std::string_view to_string(Memory memory) noexcept;
CUDARING_API std::string_view to_string(SyncMode mode) noexcept;
CUDARING_API std::string_view to_string(Delivery delivery) noexcept;

/// Makes text from a peer safe to print.
/// @param text Any bytes.
/// @return `text` with control characters and invalid UTF-8 spelled as \xNN.
CUDARING_API std::string printable(std::string_view text);

}  // namespace cudaring
