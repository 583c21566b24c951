#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "producer/producer_state.hpp"

namespace cudaring::producer {

/// A frame's way into the ring, on the application's threads.
class Publisher {
 public:
  explicit Publisher(ProducerState& state);

  /// Who wants a slot. One is always kept back for copies.
  enum class Use : uint8_t { lend, copy };

  std::optional<Slot> acquire(const Layout& layout, Stream stream, Use use);
  Status publish(SlotRecord& slot, const FrameInfo& info, Stream stream, Deadline deadline);
  Status publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                      Deadline deadline);
  void skip();
  Status finish(Bytes stream_data, Deadline deadline);

  /// Waits for the calls in progress. The state has been stopped, so no later one gets far.
  void wait_until_unused();

 private:
  using Lock = std::unique_lock<std::mutex>;

  enum class Readiness : uint8_t { ready, queue_busy, socket_full };

  /// A lossless consumer that holds the producer up, if there is one.
  struct Blocker {
    std::shared_ptr<Peer> peer;
    Readiness readiness = Readiness::ready;
  };

  void change_layout(const Layout& layout);
  std::shared_ptr<SlotRecord> add_slot(size_t bytes);
  std::shared_ptr<SlotRecord> allocate(size_t bytes);
  std::optional<Slot> acquire_for_copy(const Layout& layout, Stream stream, Deadline deadline,
                                       Status& status);
  Status wait_for_room(Deadline deadline);
  void offer(uint64_t sequence, const SlotRecord& slot, const FrameInfo& info);

  /// Whether the ring can order itself behind that stream, which it cannot during a graph capture.
  bool can_follow(Stream stream, CUctx_st* context = nullptr);
  void warn_of_capture();

  /// Starts to wake consumers, so that this overlaps with what is left to do before the offer.
  void alert(const Peers& peers) const;

  /// Waits until `ready(peer)` holds for every lossless consumer.
  template <class Ready>
  Status wait_for_lossless(Lock& lock, Deadline deadline, Ready ready);
  Status wait_out(Lock& lock, Deadline deadline, Blocker blocker,
                  const std::function<Blocker()>& find_blocker);

  ProducerState& state_;
  const unsigned cores_;
  // Guarded by the state's mutex.
  bool last_write_was_quick_ = false;
  bool warned_of_capture_ = false;

  // Lock order: either of these, then the state's mutex.
  std::mutex acquire_mutex_;
  std::shared_ptr<const Layout> layout_;  // The last one asked for, which is known to be valid.
  size_t block_size_ = 0;                 // Of a slot for it.
  bool short_of_memory_ = false;

  std::mutex publish_mutex_;
  Peers audience_;  // Those who get the frame that is being published.
  std::vector<CUdeviceptr> timelines_;
};

}  // namespace cudaring::producer
