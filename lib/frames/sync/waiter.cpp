#include "frames/sync/waiter.hpp"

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
    fail(error.code(),
         "Cannot open the producer's event ({}). sync-mode=event needs a live producer in another "
         "process, and one /dev/shm for both. Use sync-mode=timeline",
         error.what());
  }
  return {event, cuda::Destroy{context_}};
}

void Waiter::wait(Stream stream, uint64_t sequence) const {
  const cuda::Scope scope(context_);
  CUDA_CALL(cuStreamWaitValue32, stream, timeline_->address(), static_cast<uint32_t>(sequence),
            CU_STREAM_WAIT_VALUE_GEQ);
}

}  // namespace cudaring::sync
