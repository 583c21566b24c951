#include "sync/waiter.hpp"

#include <cstring>

#include "base/fail.hpp"

namespace cudaring::sync {

Waiter::Waiter(Context context, SyncMode mode, std::shared_ptr<const os::Mapping> page)
    : context_(std::move(context)), mode_(mode) {
  if (mode_ == SyncMode::timeline) timeline_.emplace(context_, std::move(page));
}

cuda::OwnedEvent Waiter::open_event(Bytes handle) const {
  if (mode_ != SyncMode::event) return nullptr;
  CUipcEventHandle ipc{};
  if (handle.size() != sizeof ipc) violation("it sent a slot without its event");
  std::memcpy(&ipc, handle.data(), sizeof ipc);

  const cuda::Scope scope(context_);
  CUevent event = nullptr;
  try {
    CUDA_CALL(cuIpcOpenEventHandle, &event, ipc);
  } catch (const Error& error) {
    fail(error.code(), "Cannot open the producer's event (", error.what(),
         "). sync-mode=event needs a live producer in another process, and one /dev/shm for both. "
         "Use sync-mode=timeline");
  }
  return {event, cuda::Destroy{context_}};
}

void Waiter::record(cuda::OwnedEvent& event, Stream stream) const {
  const cuda::Scope scope(context_);
  if (!event) event = cuda::make_event(context_);
  CUDA_CALL(cuEventRecord, event.get(), stream);
}

bool Waiter::has_happened(const cuda::OwnedEvent& event) const {
  const cuda::Scope scope(context_);
  return CUDA_READY(cuEventQuery, event.get());
}

void Waiter::wait(Stream stream, uint64_t sequence, const cuda::OwnedEvent& event) const {
  const cuda::Scope scope(context_);
  if (event) {
    CUDA_CALL(cuStreamWaitEvent, stream, event.get(), 0);
  } else if (timeline_) {
    CUDA_CALL(cuStreamWaitValue32, stream, timeline_->address(), static_cast<uint32_t>(sequence),
              CU_STREAM_WAIT_VALUE_GEQ);
  }
}

}  // namespace cudaring::sync
