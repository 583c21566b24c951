#include "frames/sync/fence.hpp"

#include <utility>

namespace cudaring::sync {

Fences::Fences(Context context) : context_(std::move(context)) {}

Fences::Fence Fences::mark(std::span<const Stream> streams) {
  Fence fence;
  const cuda::Scope scope(context_);
  for (Stream stream : streams) mark(stream, fence);
  return fence;
}

void Fences::mark(Stream stream, Fence& fence) {
  const cuda::Driver& driver = cuda::load_driver();
  if (!cuda::is_captured(stream)) {
    CUresult result = cuda::invoke(driver.cuStreamQuery, stream);
    if (result == CUDA_SUCCESS) return;
    cuda::OwnedEvent event;
    if (result == CUDA_ERROR_NOT_READY) {
      event = take_event();
      result = cuda::invoke(driver.cuEventRecord, event.get(), stream);
    }
    // Another thread may have begun a capture meanwhile, and the event would then be part of it.
    if (!cuda::is_captured(stream)) {
      if (result != CUDA_SUCCESS) return note_error(result, "marking a stream", fence);
      return fence.events.push_back(std::move(event));
    }
  }
  // update() may run on another thread, where CU_STREAM_PER_THREAD is another stream. So the legacy
  // default stream, which waits for every thread's, stands in for it.
  fence.captured.push_back(stream == CU_STREAM_PER_THREAD ? nullptr : stream);
}

cuda::OwnedEvent Fences::take_event() {
  if (const Lock lock(mutex_); !spare_events_.empty()) {
    cuda::OwnedEvent event = std::move(spare_events_.back());
    spare_events_.pop_back();
    return event;
  }
  try {
    return cuda::make_event(context_);
  } catch (const Error&) {
    return nullptr;  // cuEventRecord then fails, and the caller handles that error.
  }
}

void Fences::update(Fence& fence) {
  const cuda::Scope scope(context_);
  for (Stream stream : std::exchange(fence.captured, {})) mark(stream, fence);
  for (cuda::OwnedEvent& event : fence.events) {
    const CUresult result = cuda::invoke(cuda::load_driver().cuEventQuery, event.get());
    if (result == CUDA_SUCCESS) {
      const Lock lock(mutex_);
      spare_events_.push_back(std::move(event));
    } else if (result != CUDA_ERROR_NOT_READY) {
      note_error(result, "cuEventQuery", fence);
      event.reset();
    }
  }
  std::erase(fence.events, nullptr);
}

void Fences::wait_for_context(Fence& fence) {
  if (!std::exchange(fence.whole_context, false)) return;
  const cuda::Scope scope(context_);
  const CUresult result = cuda::invoke(cuda::load_driver().cuCtxSynchronize);
  if (result != CUDA_SUCCESS) note_error(result, "cuCtxSynchronize", fence);
}

void Fences::note_error(CUresult result, const char* call, Fence& fence) {
  cuda::check_teardown(result, call);
  if (cuda::health_of(context_) == CUDA_SUCCESS) fence.whole_context = true;
}

}  // namespace cudaring::sync
