// Helpers for the boundary between C and C++, where exceptions become status codes.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <type_traits>

#include "base/fail.hpp"
#include "cudaring/batch.h"
#include "cudaring/batch.hpp"
#include "cudaring/cudaring.h"
#include "cudaring/frame.hpp"
#include "cudaring/packets.h"
#include "cudaring/packets.hpp"
#include "cudaring/producer.hpp"
#include "cudaring/regions.h"
#include "cudaring/results.h"
#include "cudaring/tensor.h"

struct cudaring_frame {
  explicit cudaring_frame(std::shared_ptr<cudaring::Frame> given)
      : owner(std::move(given)),
        frame(*owner),
        caps(frame.info().caps),
        metadata(frame.metadata()) {}

  std::shared_ptr<cudaring::Frame> owner;  // A batch may share it.
  cudaring::Frame& frame;
  std::string caps;  // A copy, since the frame's caps need not end in a NUL.
  std::vector<std::byte> metadata;

  // Parsed on first use, and cached because the getters return pointers into them.
  std::optional<std::vector<cudaring::Region>> regions;
  std::optional<std::vector<cudaring::ReferenceTime>> reference_times;
};

struct cudaring_batch {
  cudaring::Batch batch;
  std::map<size_t, cudaring_frame> frames;  // The handles that have been asked for, by row.

  // The last result of cudaring_batch_to_regions(). Each points into the one before it.
  std::vector<std::vector<cudaring::Region>> regions;
  std::vector<std::vector<cudaring_detection>> detections;
  std::vector<cudaring_region_list> lists;
};

struct cudaring_packet {
  cudaring::Packet packet;
  std::string caps{packet.info().caps};  // A copy, to add the terminating NUL.
  std::vector<std::byte> metadata = cudaring::application_bytes_in(packet.info().metadata);
  std::optional<std::vector<cudaring::Region>> regions;  // As in a cudaring_frame.
};

struct cudaring_producer {
  cudaring::Producer producer;
};

struct cudaring_slot {
  cudaring::Slot slot;
  cudaring::Stream stream;
  int device;
  std::optional<std::vector<cudaring::Region>> regions;
};

namespace cudaring::c {

/// A fixed buffer, since the failure may be a lack of memory.
inline thread_local char last_error[1024];

inline cudaring_status remember(ErrorCode code, const char* message) noexcept {
  std::strncpy(last_error, message, sizeof last_error - 1);
  return -static_cast<cudaring_status>(code);
}

/// Runs the body of a C function, which returns a Status or nothing.
template <class Body>
cudaring_status guarded(Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDARING_OK;
    } else {
      return static_cast<cudaring_status>(body());
    }
  } catch (const Error& error) {
    return remember(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return remember(ErrorCode::out_of_resources, "Out of host memory");
  } catch (const std::exception& error) {
    return remember(ErrorCode::system, error.what());
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (!pointer) fail(ErrorCode::invalid_argument, "The argument `{}` is NULL", name);
  return *pointer;
}

/// The pointer may be NULL if the count is 0.
template <class T>
std::span<T> array_of(T* first, size_t count, std::string_view name) {
  return count > 0 ? std::span(&required(first, name), count) : std::span<T>();
}

template <class Enum>
Enum enumerated(int32_t value, Enum last, std::string_view name) {
  if (value < 0 || value > static_cast<int32_t>(last)) {
    fail(ErrorCode::invalid_argument, "{} is {}, which is none of its constants", name, value);
  }
  return static_cast<Enum>(value);
}

/// The pointer may be NULL if the size is 0.
inline Bytes bytes_at(const void* pointer, size_t size, std::string_view name) {
  return size == 0 ? Bytes() : Bytes(&required(static_cast<const std::byte*>(pointer), name), size);
}

template <class End>
void set_interrupted(End& end, int interrupted) {
  interrupted != 0 ? end.interrupt() : end.resume();
}

inline Timeout timeout_of(int64_t ns) {
  return ns < 0 ? forever : Timeout(ns);
}

template <class Struct>
Struct or_defaults(const Struct* given, Struct defaults) {
  return given ? *given : defaults;
}

/// The application's bytes, as a FrameInfo::metadata.
inline std::vector<std::byte> metadata_at(const void* bytes, size_t size) {
  return with_application_bytes({}, bytes_at(bytes, size, "metadata"));
}

/// Converts a cudaring_frame_info into the arguments of Producer::publish().
struct GivenDescription {
  explicit GivenDescription(const cudaring_frame_info* pointer) {
    const auto given = or_defaults(pointer, CUDARING_FRAME_INFO_INIT);
    metadata = metadata_at(given.metadata, given.metadata_size);
    info = {.pts_ns = given.pts_ns,
            .duration_ns = given.duration_ns,
            .capture_time_ns = given.capture_time_ns,
            .flags = static_cast<uint32_t>(given.flags),
            .caps = given.caps ? given.caps : "",
            .metadata = metadata,
            .keyframe = given.keyframe != 0,
            .stream_time_ns = given.stream_time_ns};
    if (given.origin_sequence == 0) return;
    info.origin = {given.origin_stream_id, given.origin_sequence};
    info.batched_by = given.batched_by;
  }
  GivenDescription(const GivenDescription&) = delete;
  GivenDescription& operator=(const GivenDescription&) = delete;

  std::vector<std::byte> metadata;  ///< `info` has a view of it.
  FrameInfo info;
};

inline void write_stats(cudaring_consumer_stats* theirs, const ConsumerStats& ours) {
  required(theirs, "stats") = {.connected = ours.connected,
                               .delivered = ours.delivered,
                               .dropped = ours.dropped,
                               .reconnects = ours.reconnects,
                               .held = ours.held,
                               .latency_ns = ours.latency_ns};
}

}  // namespace cudaring::c
