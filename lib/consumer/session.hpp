#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/heat.hpp"
#include "consumer/link.hpp"
#include "memory/block.hpp"
#include "sync/completions.hpp"
#include "sync/waiter.hpp"

namespace cudaring::consumer {

/// A slot, or a clone's private memory, mapped in this process.
struct MappedSlot {
  std::unique_ptr<memory::Block> block;
  cuda::OwnedEvent written;     ///< The slot's IPC event, or the clone's own. Else null.
  std::shared_ptr<void> cache;  ///< After `block`, so that it is destroyed first.
};

/// What a consumer counts over all its producers.
struct Counters {
  std::atomic<uint64_t> delivered = 0;
  std::atomic<uint64_t> dropped = 0;
  std::atomic<uint64_t> copied = 0;
  std::atomic<int64_t> latency_ns = no_time;
};

/// The memory and GPU side of a link. Each frame keeps it alive, and its destructor waits for the
/// GPU work on released frames.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// `context` is null for a ring in host memory.
  Session(std::shared_ptr<Link> link, const Context& context, std::shared_ptr<Counters> counters);

  [[nodiscard]] Link& link() const { return *link_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] uint32_t referenced() const { return referenced_; }

  // For the reader.

  /// Whether the last frame's write is still running. The next frame has to wait for that: its own
  /// wait would get onto the stream ahead of the work on the last one.
  [[nodiscard]] bool last_frame_pending() const;

  /// Gives an empty frame if the producer took its offer back first.
  [[nodiscard]] Frame take();

  void unmap_removed_slots();

  /// Completes the releases whose GPU work has ended.
  void complete_releases();

  // For frames, on any thread.

  [[nodiscard]] Progress progress(const Frame::Impl& frame) const;
  void wait_on(const Frame::Impl& frame, Stream stream) const;
  void copy(const memory::Copy& copy, Stream stream) const;
  [[nodiscard]] std::shared_ptr<MappedSlot> private_slot(size_t bytes);
  void mark_written(MappedSlot& slot, Stream stream) const;
  void release(Frame::Impl& frame) noexcept;

 private:
  [[nodiscard]] Progress progress(uint64_t sequence, const MappedSlot& slot) const;
  CUDARING_COLD void import(const NewSlot& sent, const Layout& layout);
  std::shared_ptr<MappedSlot> map(const Link::Taken& taken);
  void keep_for_next_clone(std::shared_ptr<MappedSlot> slot);

  const std::shared_ptr<Link> link_;
  const std::shared_ptr<Counters> counters_;
  const int device_;
  const std::unique_ptr<memory::Allocator> allocator_;
  const std::unique_ptr<sync::Waiter> waiter_;  // Null on host memory.

  std::map<uint64_t, std::shared_ptr<MappedSlot>> slots_;
  uint64_t last_sequence_ = 0;
  std::weak_ptr<MappedSlot> last_slot_;
  std::atomic<uint32_t> referenced_ = 0;

  std::mutex spare_mutex_;
  std::vector<std::shared_ptr<MappedSlot>> spare_clones_;

  // Last, so that what its actions use outlives it. Null on host memory.
  const std::unique_ptr<sync::Completions> completions_;
};

}  // namespace cudaring::consumer

struct cudaring::Frame::Impl {
  std::shared_ptr<consumer::Session> session;
  std::shared_ptr<consumer::MappedSlot> slot;
  std::optional<ring::Taker::Ticket> ticket;  ///< A clone has none.
  ring::Entry entry;
  uint64_t dropped_before = 0;
  std::vector<Stream> streams;  ///< Those that wait for the write, and that the release waits for.
};
