#include "payload.hpp"

#include <algorithm>
#include <cstring>

#include "cuda/handles.hpp"

namespace cudaring::bench {
namespace {

// The pattern's first word is the frame's number times `step`, so either write can be named by it.
constexpr uint32_t step = 0x9e3779b1U;
constexpr uint32_t step_inverse = 0x0e8b2f51U;
static_assert(step * step_inverse == 1);

// Each word starts a row, so that it survives a copy to another pitch. The memset reaches the
// second at any width up to 8K.
constexpr size_t second_row = 4;
constexpr size_t written_words = 8192;

size_t distance_between_words(const View& frame) {
  return second_row * frame.layout.planes[0].stride;
}

}  // namespace

Payload::Payload(Context context, Kind kind) : context_(std::move(context)), kind_(kind) {
  if (kind_ == Kind::kernel) pattern();  // Loading a module can block behind a pending wait.
  if (!context_.handle) return;
  const cuda::Scope scope(context_);
  void* pinned = nullptr;
  CUDA_CALL(cuMemAllocHost, &pinned, 2 * sizeof *pinned_);
  pinned_ = static_cast<uint32_t*>(pinned);
}

Payload::~Payload() {
  if (!pinned_) return;
  const cuda::Scope scope(context_);
  CUDA_TEARDOWN(cuMemFreeHost, pinned_);
}

void Payload::write(const View& frame, uint32_t number, std::chrono::nanoseconds work) {
  if (work.count() > 0) pattern().work(work, frame.stream);
  if (kind_ == Kind::kernel) {
    pattern().fill(frame.data, frame.layout, number, frame.stream);
  } else {
    set_words(frame.data, std::min(written_words, frame.layout.size / 4), number * step,
              frame.stream);
  }
}

void Payload::spoil(const View& frame) {
  set_words(frame.data + distance_between_words(frame), 1, 0, frame.stream);
}

Payload::Reading Payload::read(const View& frame, uint32_t expected) {
  if (kind_ == Kind::words) return fetch_words(frame);
  if (verify(frame, expected)) return {expected, true};
  // Either frames were skipped, or this one is torn. A second look must not excuse the latter.
  const uint32_t number = fetch_words(frame).number;
  return {number, number != expected && verify(frame, number)};
}

kernels::Pattern& Payload::pattern() {
  if (!pattern_)
    pattern_ = context_.handle ? kernels::gpu_pattern(context_) : kernels::cpu_pattern();
  return *pattern_;
}

void Payload::set_words(std::byte* first, size_t count, uint32_t value, Stream stream) {
  if (context_.handle) {
    const cuda::Scope scope(context_);
    CUDA_CALL(cuMemsetD32Async, cuda::address(first), value, count, stream);
  } else {
    std::fill_n(reinterpret_cast<uint32_t*>(first), count, value);
  }
}

Payload::Reading Payload::fetch_words(const View& frame) {
  uint32_t words[2];
  if (context_.handle) {
    const cuda::Scope scope(context_);
    const CUDA_MEMCPY2D both{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                             .srcDevice = cuda::address(frame.data),
                             .srcPitch = distance_between_words(frame),
                             .dstMemoryType = CU_MEMORYTYPE_HOST,
                             .dstHost = pinned_,
                             .dstPitch = sizeof *pinned_,
                             .WidthInBytes = sizeof *pinned_,
                             .Height = 2};
    CUDA_CALL(cuMemcpy2DAsync, &both, frame.stream);
    CUDA_CALL(cuStreamSynchronize, frame.stream);
    std::copy_n(pinned_, 2, words);
  } else {
    std::memcpy(&words[0], frame.data, sizeof words[0]);
    std::memcpy(&words[1], frame.data + distance_between_words(frame), sizeof words[1]);
  }
  return {words[0] * step_inverse, words[0] == words[1]};
}

bool Payload::verify(const View& frame, uint32_t number) {
  pattern().verify(0, frame.data, frame.layout, number, frame.stream);
  return !pattern().torn(0);
}

}  // namespace cudaring::bench
