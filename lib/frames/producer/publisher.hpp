#pragma once

#include <atomic>
#include <optional>
#include "cudaring/layout.hpp"

#include "base/mutex.hpp"
#include "frames/producer/producer_state.hpp"

namespace cudaring::frames {

/// Keeps slots at one size for tensors whose size varies, as batches and detections do. The pool
/// would otherwise free its slots and allocate new ones for each.
class TensorRoom {
 public:
  /// `layout`, with its size raised to that of the largest recent tensor.
  [[nodiscard]] Layout widened(Layout layout, int64_t now_ns) {
    if (layout.size > bytes_ || now_ns - needed_ns_ > kept_ns) bytes_ = layout.size;
    if (2 * layout.size >= bytes_) needed_ns_ = now_ns;
    layout.size = bytes_;
    return layout;
  }

 private:
  static constexpr int64_t kept_ns = 10'000'000'000;

  size_t bytes_ = 0;
  int64_t needed_ns_ = 0;  // When a tensor last filled at least half of `bytes_`.
};

/// Acquires and publishes slots on the application's threads, and makes the CUDA calls between the
/// steps of the FrameProducerState. Its calls are those of Producer, which documents them.
/// Thread-safe.
class FramePublisher {
 public:
  explicit FramePublisher(FrameProducerState& state)
      : state_(state), gpu_(state.backend().signaller()) {}

  std::optional<Slot> acquire(const Layout& layout, Stream stream, FrameProducerState::Use use);
  Status publish(SlotRecord& slot, const FrameInfo& info, Stream stream, Deadline deadline,
                 std::span<const Origin> made_from = {});
  Status publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                      Deadline deadline);
  void skip();
  Status finish(Bytes stream_data, Deadline deadline);

  /// Waits for the calls in progress. The state has been stopped, so later ones throw.
  void close();

 private:
  std::shared_ptr<SlotRecord> grow_pool(size_t bytes) REQUIRES(acquiring_);
  Status acquire_for_copy(const Layout& layout, Stream stream, Deadline deadline,
                          std::optional<Slot>& slot);
  void signal(SlotRecord& slot, Stream stream) REQUIRES(publishing_);

  /// Whether the producer's stream can wait for `stream`, which it cannot during a graph capture.
  bool can_follow(Stream stream, CUctx_st* context = nullptr);

  FrameProducerState& state_;
  sync::Signaller* const gpu_;  // Null on host memory.
  std::atomic<bool> warned_of_capture_ = false;

  // Either of these two mutexes is taken before the state's. No thread holds both.

  Mutex acquiring_;
  /// The last layout that was asked for, which is known to be valid, and the size of a slot for it.
  std::shared_ptr<const Layout> layout_ GUARDED_BY(acquiring_);
  size_t block_size_ GUARDED_BY(acquiring_) = 0;
  TensorRoom tensor_room_ GUARDED_BY(acquiring_);
  bool short_of_memory_ GUARDED_BY(acquiring_) = false;

  Mutex publishing_;
  // These are members only so that publishing allocates nothing.
  FrameProducerState::NewFrame frame_ GUARDED_BY(publishing_);
  std::vector<CUdeviceptr> timelines_ GUARDED_BY(publishing_);
};

}  // namespace cudaring::frames
