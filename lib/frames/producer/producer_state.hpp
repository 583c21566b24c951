#pragma once

#include <functional>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/producer.hpp"
#include "frames/entries.hpp"
#include "frames/producer/backend.hpp"
#include "frames/producer/consumer_set.hpp"
#include "frames/producer/early_wakeup.hpp"
#include "frames/producer/relay_verdict.hpp"
#include "frames/producer/steady_demand.hpp"
#include "link/messages.hpp"
#include "link/writing_end.hpp"

struct cudaring::ReplayRequest::Caller {
  os::Socket& socket;
  const link::Hello& hello;
};

namespace cudaring::frames {

/// What the application's threads and the control task share: the slots, the consumers and the
/// ring. Each operation is one atomic step. None calls CUDA with the mutex held, and only
/// wait_for_slot() waits. Thread-safe.
class FrameProducerState {
 public:
  using Peer = FramePeer;
  static constexpr link::Role role = link::Role::consumer;

  explicit FrameProducerState(ProducerOptions options);

  [[nodiscard]] const ProducerOptions& options() const { return options_; }
  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] ProducerStats stats();
  [[nodiscard]] Demand demand() const;

  // Slots.

  /// What a slot is wanted for. The last slot of the writer's share is kept back for copies.
  enum class Use : uint8_t { lend, copy };

  struct Lending {
    std::shared_ptr<SlotRecord> slot;  ///< Null if none is free.
    /// The writer has its whole share, so do not allocate a slot.
    bool over_share = false;
  };
  /// Throws once the producer has stopped.
  [[nodiscard]] Lending lend_slot(size_t block_size, Use use);

  /// Adds a new slot to the pool, already lent. There have to be fewer than `max_slots`.
  void add_slot(const std::shared_ptr<SlotRecord>& slot);
  [[nodiscard]] uint32_t slot_count() const;

  /// Frees the slots of the last frame and keyframe, unless a consumer has them. False if none was
  /// kept.
  bool forget_last_frame();

  /// Takes spare slots out of the pool, for Backend::dispose().
  [[nodiscard]] SlotRecords remove_spare_slots();

  /// Waits a moment for a slot to come back, if a lossless consumer needs the frame. Gives
  /// Status::ok to try again, Status::dropped if there is no such consumer, or Status::interrupted.
  [[nodiscard]] Status wait_for_slot();

  // Frames. Only one thread at a time may publish.

  /// A frame that has a sequence number, and has not been offered yet.
  struct NewFrame {
    uint64_t sequence = 0;
    /// A consumer that is admitted later starts after this frame, or is added to `latecomers_`.
    Peers audience;
    std::shared_ptr<RelayVerdict> verdict;  ///< Null unless it is made from pending frames.
  };

  /// What would block publishing a frame now, if anything.
  [[nodiscard]] Obstacle check_room();

  /// Fills `frame` in, unless there is an obstacle.
  [[nodiscard]] Obstacle begin_frame(const SlotRecord& slot, const FrameInfo& info,
                                     NewFrame& frame);

  /// Describes the frame in the ring, and offers it. It does not wake the audience.
  /// @return The consumers that want the last frame and have joined since begin_frame(). If there
  ///     are any, this has only added them to the audience. Prepare their timelines, and call
  ///     again.
  [[nodiscard]] Peers offer(NewFrame& frame, const SlotRecord& slot, const FrameInfo& info);

  void skip_frame();
  void count_undemanded(int64_t capture_time_ns);
  void count_copy(std::string_view reason);

  /// Marks the end of the stream, and wakes the consumers.
  void end_stream(Bytes stream_data);

  /// An obstacle while a lossless consumer has frames left to take.
  [[nodiscard]] Obstacle check_all_taken();

  // For the ControlTask.

  [[nodiscard]] bool listens() const { return options_.only_for == nullptr; }

  /// Sends the consumer its Welcome and takes its socket, or throws its refusal. One that asks for
  /// a replay is passed to the application.
  void admit(os::Socket& socket, const link::Hello& hello);
  [[nodiscard]] Peers peers() const;
  void let_leave(Peer& peer);

  /// Removes the consumer if it has hung up or is faulty. Otherwise retries its deferred messages,
  /// and returns true if some are still unsent.
  [[nodiscard]] bool tend(Peer& peer, bool hung_up);

  /// Reviews the demand. Checks the GPU and frees spare slots, if that is due. Gives the deadline
  /// for the next call.
  /// @throws Error If the CUDA context has failed. The producer then shuts down.
  Deadline do_chores();

  // The steps of stopping, in order.

  /// With `clean`, waits for the GPU's writes and marks the end of the stream. Returns whether the
  /// end was marked.
  bool flush(bool clean);
  /// The consumers are disconnected when the result is destroyed.
  [[nodiscard]] Peers remove_consumers();
  void free_memory();

  link::WritingEnd end;

 private:
  [[nodiscard]] link::Welcome make_welcome() const;
  void pass_to_replay(os::Socket& socket, const link::Hello& hello) const;
  /// What a new consumer gets first, if that is not the next frame.
  struct FirstFrame {
    uint64_t sequence = 0;
    std::optional<Ledger::LastFrame> kept;  ///< Empty if it is being published right now.
  };
  void add_demand(Peer& peer, const link::Hello& hello) REQUIRES(end.mutex);
  [[nodiscard]] std::optional<FirstFrame> first_frame(Peer& peer, const link::Hello& hello)
      REQUIRES(end.mutex);
  void update_demand(Demand wanted) REQUIRES(end.mutex);
  [[nodiscard]] Deadline review_demand() REQUIRES(end.mutex);
  /// Wakes the control task, if the producer was idle.
  void note_activity() REQUIRES(end.mutex);

  const ProducerOptions options_;
  const Backend backend_;

  Ledger ledger_ GUARDED_BY(end.mutex);
  EntryWriter entries_ GUARDED_BY(end.mutex);
  SlotPool pool_ GUARDED_BY(end.mutex);
  ConsumerSet consumers_ GUARDED_BY(end.mutex);
  EarlyWakeup early_wakeup_ GUARDED_BY(end.mutex);
  ProducerStats counters_ GUARDED_BY(end.mutex);
  uint64_t last_sequence_ GUARDED_BY(end.mutex) = 0;
  /// The Join::last consumers admitted since begin_frame(). Set only until that frame is offered.
  std::optional<Peers> latecomers_ GUARDED_BY(end.mutex);
  FrameFilter::Candidate newest_ GUARDED_BY(end.mutex);         // The frame that was begun last.
  FrameFilter::Candidate last_keyframe_ GUARDED_BY(end.mutex);  // The ledger's.
  int64_t last_frame_ns_ GUARDED_BY(end.mutex) = no_time;
  SteadyDemand demand_ GUARDED_BY(end.mutex);
  /// Frames that were captured up to this time have been counted. Only if on demand.
  std::optional<int64_t> counted_until_ns_ GUARDED_BY(end.mutex);
  uint64_t activity_ GUARDED_BY(end.mutex) = 0;  // Grows with each frame, consumer or slot.
  bool active_ GUARDED_BY(end.mutex) = false;

  // For the control task.
  Deadline next_chores_;
  uint64_t activity_seen_ = 0;
};

}  // namespace cudaring::frames
