#include "frames/sync/timeline.hpp"

#include "link/shared.hpp"

namespace cudaring::sync {

static_assert(offsetof(link::PageHeader, timeline) == 0);

TimelineWord::TimelineWord(Context context, std::shared_ptr<const os::Mapping> page)
    : context_(std::move(context)), page_(std::move(page)) {
  const cuda::Scope scope(context_);
  CUDA_CALL(cuMemHostRegister, page_->data(), page_->size(), CU_MEMHOSTREGISTER_DEVICEMAP);
  try {
    CUDA_CALL(cuMemHostGetDevicePointer, &address_, page_->data(), 0);
  } catch (...) {
    CUDA_TEARDOWN(cuMemHostUnregister, page_->data());
    throw;
  }
}

TimelineWord::~TimelineWord() {
  const cuda::Scope scope(context_);
  CUDA_TEARDOWN(cuMemHostUnregister, page_->data());
}

}  // namespace cudaring::sync
