// What crosses between C and C++: exceptions become statuses, and structs may be of any release.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>
#include <type_traits>

#include "base/fail.hpp"
#include "cudaring/batch.h"
#include "cudaring/cudaring.h"
#include "cudaring/frame.hpp"
#include "cudaring/packets.h"
#include "cudaring/producer.hpp"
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
  std::string caps;  // The frame's own need not end in a NUL.
  std::vector<std::byte> metadata;

  // Each is read at the first call for it, and kept for the pointers that the call gives.
  std::optional<std::vector<cudaring::Region>> regions;
  std::optional<std::vector<cudaring::ReferenceTime>> reference_times;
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

/// The size that each struct had when it was first released. It stays when the struct grows.
template <class Struct>
inline constexpr size_t first_size = 0;
template <>
inline constexpr size_t first_size<cudaring_layout> = 184;
template <>
inline constexpr size_t first_size<cudaring_frame_info> = 88;
template <>
inline constexpr size_t first_size<cudaring_consumer_options> = 48;
template <>
inline constexpr size_t first_size<cudaring_consumer_stats> = 48;
template <>
inline constexpr size_t first_size<cudaring_producer_options> = 28;
template <>
inline constexpr size_t first_size<cudaring_tensor_options> = 72;
template <>
inline constexpr size_t first_size<cudaring_out_tensor> = 32;
template <>
inline constexpr size_t first_size<cudaring_batch_info> = 48;
template <>
inline constexpr size_t first_size<cudaring_batcher_options> = 40;
template <>
inline constexpr size_t first_size<cudaring_ring_stats> = 560;
template <>
inline constexpr size_t first_size<cudaring_packet_info> = 120;
template <>
inline constexpr size_t first_size<cudaring_packet_producer_options> = 40;
template <>
inline constexpr size_t first_size<cudaring_packet_consumer_options> = 48;
template <>
inline constexpr size_t first_size<cudaring_tensor_type> = 80;

/// The standard's trait is false for any struct with a float. Their fields are summed here.
template <class Struct>
inline constexpr bool has_no_padding = std::has_unique_object_representations_v<Struct>;
template <>
inline constexpr bool has_no_padding<cudaring_tensor_options> =
    sizeof(cudaring_tensor_options) == (16 * 4) + 8;
template <>
inline constexpr bool has_no_padding<cudaring_batcher_options> =
    sizeof(cudaring_batcher_options) == (4 * 4) + (3 * 8);

template <class Struct>
size_t size_of(const Struct& theirs) {
  static_assert(has_no_padding<Struct>,
                "a later field could land in padding, which callers do not clear");
  static_assert(first_size<Struct> > 0 && first_size<Struct> <= sizeof(Struct));
  constexpr size_t implausible = 4096;
  if (theirs.struct_size < first_size<Struct> || theirs.struct_size > implausible) {
    fail(ErrorCode::invalid_argument, "struct_size is {}. Start the struct from its _INIT macro",
         theirs.struct_size);
  }
  return theirs.struct_size;
}

/// The caller's fields over the defaults. Fields of a later release have to be 0, so that nothing
/// that was asked for is ignored.
template <class Struct>
Struct read_struct(const Struct* theirs, Struct ours) {
  if (!theirs) return ours;
  const size_t size = size_of(*theirs);
  const auto* const bytes = reinterpret_cast<const char*>(theirs);
  if (size > sizeof ours && std::any_of(bytes + sizeof ours, bytes + size, std::identity())) {
    fail(ErrorCode::incompatible,
         "The program sets a field that libcudaring {} lacks. Upgrade the library", version());
  }
  std::memcpy(&ours, theirs, std::min(size, sizeof ours));
  return ours;
}

/// Writes as much as the caller has room for, and clears the fields of a later release.
template <class Struct>
void write_struct(Struct& theirs, Struct ours) {
  const size_t size = size_of(theirs);
  ours.struct_size = size;
  std::memset(&theirs, 0, size);
  std::memcpy(&theirs, &ours, std::min(size, sizeof ours));
}

/// The application's bytes, as a FrameInfo::metadata.
inline std::vector<std::byte> metadata_at(const void* bytes, size_t size) {
  return with_application_bytes({}, bytes_at(bytes, size, "metadata"));
}

/// What a C producer says of a frame, as the arguments of Producer::publish().
struct GivenDescription {
  explicit GivenDescription(const cudaring_frame_info* pointer) {
    const auto given = read_struct(pointer, CUDARING_FRAME_INFO_INIT);
    metadata = metadata_at(given.metadata, given.metadata_size);
    info = {.pts_ns = given.pts_ns,
            .duration_ns = given.duration_ns,
            .capture_time_ns = given.capture_time_ns,
            .flags = static_cast<uint32_t>(given.flags),
            .caps = given.caps ? given.caps : "",
            .metadata = metadata};
    if (given.origin_sequence != 0) {
      more = {{"origin_stream_id", given.origin_stream_id},
              {"origin_sequence", given.origin_sequence},
              {"batched_by", given.batched_by}};
    }
  }
  GivenDescription(const GivenDescription&) = delete;
  GivenDescription& operator=(const GivenDescription&) = delete;

  std::vector<std::byte> metadata;  ///< `info` has a view of it.
  FrameInfo info;
  Fields more;
};

inline void write_stats(cudaring_consumer_stats* theirs, const ConsumerStats& ours) {
  write_struct(required(theirs, "stats"), {.connected = ours.connected,
                                           .delivered = ours.delivered,
                                           .dropped = ours.dropped,
                                           .reconnects = ours.reconnects,
                                           .held = ours.held,
                                           .latency_ns = ours.latency_ns});
}

}  // namespace cudaring::c
