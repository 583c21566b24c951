#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cuda/handles.hpp"
#include "frames/sync/completions.hpp"
#include "frames/sync/timeline.hpp"

namespace cudaring::sync {

/// What is known of the last write to a slot.
struct SlotWrite {
  cuda::OwnedEvent done;
  std::vector<std::byte> shared_handle;  ///< Of `done`, in SyncMode::event.
  std::optional<Stream> stream;          ///< Where the write was enqueued. May be destroyed by now.
};

/// The producer's half of GPU sync: tells consumers when a frame is written.
///
/// Every write is joined into one stream. So timeline values land in order, and once that stream is
/// idle no published slot is being written.
class Signaller {
 public:
  Signaller(Context context, SyncMode mode, std::optional<Stream> stream);
  Signaller(const Signaller&) = delete;
  Signaller& operator=(const Signaller&) = delete;
  ~Signaller() { completions_->drain(); }

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] Stream stream() const { return stream_; }

  [[nodiscard]] const std::shared_ptr<Completions>& completions() const { return completions_; }

  /// Whether `stream` is under a graph capture. `other` is its context, if that is not context().
  [[nodiscard]] bool is_captured(Stream stream, CUctx_st* other = nullptr) const;

  /// Throws if stream(), on which every signal is enqueued, is under a graph capture.
  void check_not_captured() const;

  [[nodiscard]] SlotWrite prepare_slot() const;

  /// Lets the GPU write the timeline on a consumer's page. Null except in SyncMode::timeline.
  [[nodiscard]] std::shared_ptr<TimelineWord> attach(std::shared_ptr<const os::Mapping> page);

  /// Orders a recycled slot's next write after its previous write, which may still be running.
  void begin_write(SlotWrite& write, Stream writer) const;

  /// Makes stream() wait for the slot's write on `writer`.
  void join(SlotWrite& write, Stream writer) const;

  /// Enqueues the signal for frame `sequence` behind the work on `writer`.
  void signal(SlotWrite& write, Stream writer, uint64_t sequence,
              std::span<const CUdeviceptr> words) const;

  /// Runs `action` as a CUDA host function on `writer`, in stream order. Neither the action nor its
  /// destructor may call CUDA.
  void call_in_order(Stream writer, std::function<void()> action) const;

  /// Makes stream() wait for the work on a stream of another context.
  void follow(CUctx_st* other_context, Stream other_stream) const;

  /// Destroys `object`, on another thread, once the writes enqueued so far have landed.
  void keep_until_written(std::shared_ptr<void> object);

  /// Whether every signal has landed. It throws if the context has failed.
  [[nodiscard]] bool idle() const;

  /// Waits until every signal has landed.
  void drain() const;

 private:
  void write_timelines(uint32_t value, std::span<const CUdeviceptr> words) const;

  Context context_;
  SyncMode mode_;
  cuda::OwnedStream own_stream_;
  Stream stream_;
  std::shared_ptr<Completions> completions_;
};

}  // namespace cudaring::sync
