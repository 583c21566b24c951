#pragma once

#include <atomic>
#include <optional>

#include "base/mutex.hpp"
#include "frames/producer/producer_state.hpp"
#include "frames/producer/tensor_room.hpp"

namespace cudaring::producer {

/// Acquires and publishes slots on the application's threads, and makes the CUDA calls between the
/// steps of the ProducerState. Its calls are those of Producer, which documents them. Thread-safe.
class Publisher {
 public:
  explicit Publisher(ProducerState& state) : state_(state), gpu_(state.backend().signaller()) {}

  std::optional<Slot> acquire(const Layout& layout, Stream stream, ProducerState::Use use);
  Status publish(SlotRecord& slot, const ring::Description& info, Stream stream, Deadline deadline);
  Status publish_copy(const Layout& layout, const CopySource& source, ring::Description info,
                      Deadline deadline);
  void skip();
  Status finish(Bytes stream_data, Deadline deadline);

  /// Waits for the calls in progress. The state has been stopped, so later ones throw.
  void wait_until_unused();

 private:
  std::shared_ptr<SlotRecord> grow_pool(size_t bytes) REQUIRES(acquiring_);
  Status acquire_for_copy(const Layout& layout, Stream stream, Deadline deadline,
                          std::optional<Slot>& slot);
  void signal(SlotRecord& slot, Stream stream) REQUIRES(publishing_);

  /// Whether the ring can order itself behind that stream, which it cannot during a graph capture.
  bool can_follow(Stream stream, CUctx_st* context = nullptr);

  ProducerState& state_;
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
  ProducerState::NewFrame frame_ GUARDED_BY(publishing_);
  std::vector<CUdeviceptr> timelines_ GUARDED_BY(publishing_);
};

}  // namespace cudaring::producer
