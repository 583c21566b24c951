#include "frames/sync/signaller.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace cudaring::sync {

Signaller::Signaller(Context context, SyncMode mode, std::optional<Stream> stream)
    : context_(std::move(context)),
      mode_(mode),
      own_stream_(stream ? nullptr : cuda::make_stream(context_)),
      stream_(stream.value_or(own_stream_.get())),
      completions_(std::make_shared<Completions>(context_)) {}

bool Signaller::is_captured(Stream stream, CUctx_st* other) const {
  const cuda::Scope scope(Context{other ? other : context_.handle});
  return cuda::is_captured(stream);
}

void Signaller::check_not_captured() const {
  if (is_captured(stream_)) {
    fail(ErrorCode::invalid_argument,
         "The producer's own stream is under a graph capture. Capture on another stream");
  }
}

SlotWrite Signaller::prepare_slot() const {
  if (mode_ != SyncMode::event) return {.done = cuda::make_event(context_)};

  const cuda::Scope scope(context_);
  SlotWrite write{.done = cuda::make_event(context_, CU_EVENT_INTERPROCESS)};
  CUipcEventHandle handle{};
  CUDA_CALL(cuIpcGetEventHandle, &handle, write.done.get());
  const Bytes bytes = std::as_bytes(std::span(&handle, 1));
  write.shared_handle.assign(bytes.begin(), bytes.end());
  return write;
}

std::shared_ptr<TimelineWord> Signaller::attach(std::shared_ptr<const os::Mapping> page) {
  if (mode_ != SyncMode::timeline) return nullptr;
  return std::make_shared<TimelineWord>(context_, std::move(page));
}

void Signaller::begin_write(SlotWrite& write, Stream writer) const {
  if (!write.stream || cuda::same_stream(*write.stream, writer)) return;
  const cuda::Scope scope(context_);
  // join() recorded no event for a write on our own stream.
  if (cuda::same_stream(*write.stream, stream_)) {
    check_not_captured();
    CUDA_CALL(cuEventRecord, write.done.get(), stream_);
  }
  if (cuda::is_captured(writer)) {
    CUDA_CALL(cuEventSynchronize, write.done.get());
  } else {
    CUDA_CALL(cuStreamWaitEvent, writer, write.done.get(), 0);
  }
}

void Signaller::join(SlotWrite& write, Stream writer) const {
  write.stream = writer;
  if (cuda::same_stream(writer, stream_)) return;
  const cuda::Scope scope(context_);
  CUDA_CALL(cuEventRecord, write.done.get(), writer);
  CUDA_CALL(cuStreamWaitEvent, stream_, write.done.get(), 0);
}

void Signaller::signal(SlotWrite& write, Stream writer, uint64_t sequence,
                       std::span<const CUdeviceptr> words) const {
  const cuda::Scope scope(context_);
  if (mode_ == SyncMode::stream) {
    CUDA_CALL(cuStreamSynchronize, writer);
    write.stream.reset();
    return;
  }
  join(write, writer);
  if (mode_ == SyncMode::timeline) {
    write_timelines(static_cast<uint32_t>(sequence), words);
  } else if (cuda::same_stream(writer, stream_)) {
    CUDA_CALL(cuEventRecord, write.done.get(), writer);
  }
}

void Signaller::write_timelines(uint32_t value, std::span<const CUdeviceptr> words) const {
  std::array<CUstreamBatchMemOpParams, 64> batch;  // Only the entries in use are initialized.
  while (!words.empty()) {
    const size_t count = std::min(words.size(), batch.size());
    for (size_t i = 0; i < count; ++i) {
      batch[i] = {};
      batch[i].writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
      batch[i].writeValue.address = words[i];
      batch[i].writeValue.value = value;
    }
    CUDA_CALL(cuStreamBatchMemOp, stream_, static_cast<unsigned>(count), batch.data(), 0);
    words = words.subspan(count);
  }
}

void Signaller::call_in_order(Stream writer, std::function<void()> action) const {
  using Action = decltype(action);
  const CUhostFn call = [](void* data) {
    never_throw(*std::unique_ptr<Action>(static_cast<Action*>(data)));
  };
  const cuda::Scope scope(context_);
  auto kept = std::make_unique<Action>(std::move(action));
  CUDA_CALL(cuLaunchHostFunc, writer, call, kept.get());
  [[maybe_unused]] const Action* const freed_by_call = kept.release();
}

void Signaller::follow(CUctx_st* other_context, Stream other_stream) const {
  const Context other{other_context};
  const cuda::OwnedEvent event = cuda::make_event(other);
  {
    const cuda::Scope scope(other);
    CUDA_CALL(cuEventRecord, event.get(), other_stream);
  }
  const cuda::Scope scope(context_);
  CUDA_CALL(cuStreamWaitEvent, stream_, event.get(), 0);
}

void Signaller::keep_until_written(std::shared_ptr<void> object) {
  completions_->after({&stream_, 1},
                      [completions = completions_, object = std::move(object)]() mutable {
                        completions->dispose(std::move(object));
                      });
}

bool Signaller::idle() const {
  const cuda::Scope scope(context_);
  return !cuda::is_captured(stream_) && CUDA_READY(cuStreamQuery, stream_);
}

void Signaller::drain() const {
  check_not_captured();
  const cuda::Scope scope(context_);
  CUDA_CALL(cuStreamSynchronize, stream_);
}

}  // namespace cudaring::sync
