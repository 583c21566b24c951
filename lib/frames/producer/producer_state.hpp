#pragma once

#include <functional>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/producer.hpp"
#include "frames/producer/backend.hpp"
#include "frames/producer/consumer_set.hpp"
#include "frames/producer/early_wakeup.hpp"
#include "frames/producer/relay_verdict.hpp"
#include "link/producer_base.hpp"
#include "frames/entries.hpp"
#include "link/messages.hpp"

namespace cudaring::producer {

/// What the application's threads and the control thread share: the slots, the consumers and the
/// ring. Each operation is one atomic step. None calls CUDA or the application, and only
/// wait_for_slot() and wait_for_consumers() wait. Thread-safe.
class ProducerState final : public control::ProducerBase {
 public:
  /// `options` have been completed.
  explicit ProducerState(ProducerOptions options);

  [[nodiscard]] const ProducerOptions& options() const { return options_; }
  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] int ring_fd() const { return ring_->fd.get(); }
  [[nodiscard]] ring::RingReport stats();

  // Slots.

  /// What a slot is wanted for. The last slot of the writer's share is kept back for copies.
  enum class Use : uint8_t { lend, copy };

  struct Lending {
    std::shared_ptr<SlotRecord> slot;  ///< Null if none is free.
    bool over_share = false;           ///< The writer may have no more, so do not allocate one.
  };
  /// Throws once the producer has stopped.
  [[nodiscard]] Lending lend_slot(size_t block_size, Use use);

  /// Adds a new slot to the pool, already lent. There have to be fewer than `max_slots`.
  void add_slot(const std::shared_ptr<SlotRecord>& slot);
  [[nodiscard]] uint32_t slot_count() const;

  /// Frees the slot of the last frame, unless a consumer has it. False if none was kept.
  bool forget_last_frame();

  /// Takes spare slots out of the pool, for Backend::dispose().
  [[nodiscard]] SlotRecords remove_spare_slots();

  /// Waits a moment for a slot to come back, if a lossless consumer needs the frame. Gives
  /// Status::ok to try again, Status::dropped if there is no such consumer, or Status::interrupted.
  [[nodiscard]] Status wait_for_slot();

  // Frames. Only one thread at a time may publish.

  /// A frame that has its number, and is yet to be offered.
  struct NewFrame {
    uint64_t sequence = 0;
    Peers audience;  ///< A consumer that is admitted from now on starts after this frame, or is a
                     ///< latecomer.
    std::shared_ptr<RelayVerdict> verdict;  ///< Null unless it is made from pending frames.
  };

  /// What would keep a frame from being published now.
  [[nodiscard]] Obstacle check_room();

  /// Fills `frame` in, unless there is an obstacle.
  [[nodiscard]] Obstacle begin_frame(const SlotRecord& slot, NewFrame& frame);

  /// Describes the frame in the ring, and offers it. It does not wake the audience.
  /// @return Latecomers, which want the last frame and have joined since begin_frame(). If there
  /// are
  ///     any, they have only been added to the audience. Prepare their timelines, and call it
  ///     again.
  [[nodiscard]] Peers offer(NewFrame& frame, const SlotRecord& slot, const ring::Description& info);

  void skip_frame();
  void count_copy(std::string_view reason);

  /// Marks the end of the stream, and wakes the consumers.
  void end_stream(Bytes stream_data);

  /// An obstacle while a lossless consumer has frames left to take.
  [[nodiscard]] Obstacle check_all_taken();

  // Consumers. Only the control thread admits and removes them.

  /// Where a new consumer starts.
  struct Start {
    uint64_t sequence;
    bool is_last_frame;
  };

  /// Adds the consumer, or throws its refusal. `send_welcome` returns how many descriptors it has
  /// sent, which is 0 if the consumer has gone.
  /// @return The number of the earlier frame that has been queued for it, or 0.
  uint64_t admit(const std::shared_ptr<Peer>& peer, const ring::Hello& hello,
                 const std::function<size_t(Start)>& send_welcome);

  [[nodiscard]] control::Peers peers() const override;
  void let_leave(control::Peer& peer) override;
  void mark_faulty(control::Peer& peer, const Error& error) override;
  [[nodiscard]] bool tend(control::Peer& peer, bool hung_up) override;
  [[nodiscard]] control::Peers remove_consumers() override;

  /// What the control thread has to come back for.
  struct Chores {
    /// Grows with each frame and each change of consumers or slots.
    uint64_t activity = 0;
    bool may_have_spare_slots = false;
  };
  [[nodiscard]] Chores chores() const;

  /// Whether there has been activity since rest(). The first activity wakes the control thread.
  [[nodiscard]] bool is_active() const;

  /// Lets the control thread sleep, unless Chores::activity has grown past `activity`.
  void rest(uint64_t activity);

  // Stopping.

  /// Marks the end of the stream. Unlike end_stream(), it is for a producer that has stopped, and
  /// whose GPU work has ended.
  void mark_closed();

  [[nodiscard]] SlotRecords remove_slots();

 private:
  [[nodiscard]] uint32_t count_receiving() const override REQUIRES(mutex_);
  [[nodiscard]] ring::RingHeader& ring_header() const override {
    return *reinterpret_cast<ring::RingHeader*>(ring_->mapping.data());
  }
  void note_activity() REQUIRES(mutex_);

  const ProducerOptions options_;
  const Backend backend_;
  const std::shared_ptr<const os::SharedMemory> ring_;  // A RelayVerdict may outlive this object.

  ring::Ledger ledger_ GUARDED_BY(mutex_);
  ring::EntryWriter entries_ GUARDED_BY(mutex_);
  SlotPool pool_ GUARDED_BY(mutex_);
  ConsumerSet consumers_ GUARDED_BY(mutex_);
  EarlyWakeup early_wakeup_ GUARDED_BY(mutex_);
  ring::RingReport counters_ GUARDED_BY(mutex_);
  uint64_t last_sequence_ GUARDED_BY(mutex_) = 0;
  std::optional<Peers> latecomers_ GUARDED_BY(mutex_);  // Set from begin_frame() until the offer.
  int64_t last_frame_ns_ GUARDED_BY(mutex_) = no_time;
  uint64_t activity_ GUARDED_BY(mutex_) = 0;
  bool active_ GUARDED_BY(mutex_) = false;
};

}  // namespace cudaring::producer
