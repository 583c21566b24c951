// Owners of CUDA handles. Each can be destroyed on any thread, whatever context is current.
#pragma once

#include <memory>
#include <string>

#include "cuda/driver.hpp"
#include "cudaring/common.hpp"

namespace cudaring::cuda {

/// The primary context of a GPU, which the CUDA runtime and PyTorch use too.
Context primary_context(int device);

int device_of(const Context& context);

/// Under MIG, this is the UUID of the GPU instance and not of the whole card.
std::string uuid_of(int device);

std::string name_of(int device);

/// Throws ErrorCode::no_gpu unless the GPU's memory can be shared through file descriptors.
void check_can_share_memory(int device);

/// Makes a context current, and relaxes the stream capture mode so that calls in the scope neither
/// fail on nor invalidate a graph capture elsewhere in the process. It cannot throw, so destructors
/// may use it: with a dead context, the calls inside the scope fail.
class Scope {
 public:
  explicit Scope(const Context& context) noexcept;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  bool pushed_ = false;
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Whether the stream is being captured, so that using it would add to the graph or invalidate it.
/// The legacy default stream counts as captured while a blocking stream is. Call it in a Scope.
bool is_captured(CUstream stream) noexcept;

struct Destroy {
  Context context;
  void operator()(CUevent event) const noexcept;
  void operator()(CUstream stream) const noexcept;
  void operator()(CUmodule module) const noexcept;
};

using OwnedEvent = std::unique_ptr<CUevent_st, Destroy>;
using OwnedStream = std::unique_ptr<CUstream_st, Destroy>;
using OwnedModule = std::unique_ptr<CUmod_st, Destroy>;

/// An event without timing, which is the cheap kind.
OwnedEvent make_event(const Context& context, unsigned flags = 0);

/// Whether the GPU has passed the event's last record.
bool has_happened(const OwnedEvent& event);

/// A stream that does not synchronize with the default stream.
OwnedStream make_stream(const Context& context);

/// CUDA_SUCCESS, or the error with which the context has failed. It queries a new, empty stream.
[[nodiscard]] CUresult health_of(const Context& context) noexcept;

/// Whether work enqueued on one is known to run before later work on the other.
inline bool same_stream(CUstream a, CUstream b) {
  return a == b && a != CU_STREAM_PER_THREAD;
}

inline CUdeviceptr address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline std::byte* pointer(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);
}

}  // namespace cudaring::cuda
