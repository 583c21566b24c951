#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/batcher.hpp"
#include "frames/consumer/reader.hpp"
#include "kernels/preprocess/job.hpp"
#include "os/listener.hpp"

namespace cudaring::batch {

/// The most rows that one ring gives to a lossless batch. Two such batches and the ring's queue fit
/// in a producer's default `max_slots`.
inline constexpr uint32_t most_rows_of_one_ring = 128;

/// One of a Batcher's rings. It keeps the newest finished frame ready, turns the ring's errors into
/// a state, and reconnects. When lossless it keeps every frame, and an error or an end is final. It
/// never blocks, and the caller passes in the time. Not thread-safe.
class FollowedRing {
 public:
  /// Returns why a frame cannot be batched, or an empty string if it can. The flag says that an
  /// earlier frame with the same producer, layout and caps could be.
  using Judge = std::function<std::string(const Frame&, bool has_known_format)>;

  /// `address` is what the application calls the ring.
  FollowedRing(std::string address, bool in_folder, ConsumerOptions options,
               link::GroupMember member, int64_t now_ns);
  FollowedRing(const FollowedRing&) = delete;
  FollowedRing& operator=(const FollowedRing&) = delete;
  ~FollowedRing();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] bool is_connected() const { return news_.connected; }

  /// Whether a Batcher silently ignores this ring of its folder. That is one of packets or tensors,
  /// or a socket such as `door.people` beside `door` that has not yet turned out to have frames.
  [[nodiscard]] bool is_passed_over() const;

  /// Notes whether the ring has been woken. `readable` has the tags of the group's readable
  /// descriptors, sorted.
  void notice(std::span<const uint32_t> readable);

  /// Whether poll() will look for no frame until the ring is woken.
  [[nodiscard]] bool needs_waking() const { return consumer_ && !may_have_more_; }

  /// Takes a new frame, if there is one. Only a call that finds none asks the producer to ring the
  /// doorbell, which costs a system call. False if the ring has just failed.
  bool poll(const Judge& judge, int64_t now_ns);

  /// When to poll again, even if nothing is readable. INT64_MAX unless a frame is being written,
  /// or more may have come.
  [[nodiscard]] int64_t next_poll_ns(int64_t now_ns) const;

  /// The frames that wait for a batch, oldest first.
  [[nodiscard]] std::span<const std::shared_ptr<Frame>> ready() const { return ready_; }
  [[nodiscard]] bool has_frame() const { return !ready_.empty(); }
  /// The publish time of the oldest frame since this ring's last batch. Valid if has_frame().
  [[nodiscard]] int64_t waiting_since_ns() const { return waiting_since_ns_; }
  /// Whether a batch of the newest frames should wait for this ring's next one.
  [[nodiscard]] bool is_expected(int64_t now_ns) const;

  /// row_for() of one of ready(). It parses the caps only when they change.
  const preprocess::Row& row_of(const Frame& frame, const TensorOptions& options);

  /// Lets go of the first `count` of ready(), which a batch now has.
  void deliver(size_t count);

  // For a lossless Batcher.

  /// Whether this ring can still add a frame to the next batch. See review() for the argument.
  [[nodiscard]] bool can_add_frame(bool kernel_has_frames) const;
  /// Whether the ring has failed, and throw_failure() has not thrown that yet.
  [[nodiscard]] bool has_new_failure() const { return failure_ && !has_thrown_; }
  /// Throws a new failure, once the frames from before it are delivered.
  void throw_failure();
  /// Whether nothing is left to deliver or to throw.
  [[nodiscard]] bool is_done() const { return !consumer_ && !has_frame() && !has_new_failure(); }

  /// Reconnects a failed ring when a retry is due, and updates its state. Returns an event if the
  /// state has changed. `kernel_has_frames` distinguishes frames that a kernel still reads from
  /// frames that the application holds.
  std::optional<BatcherEvent> review(int64_t now_ns, bool kernel_has_frames);

  [[nodiscard]] RingStats stats(int64_t now_ns) const;

  uint64_t last_turn = 0;  ///< The Batcher's round-robin counter, for when frames outnumber rows.

 private:
  /// The connection status, which the consumer's background thread updates.
  struct News {
    std::atomic<bool> connected = false;
    std::atomic<int64_t> changed_ns = 0;
    mutable Mutex mutex;
    std::string last_message GUARDED_BY(mutex);
  };

  [[nodiscard]] bool is_lossless() const { return options_.delivery == Delivery::lossless; }
  [[nodiscard]] bool is_of_other_kind() const;
  [[nodiscard]] bool has_room() const { return ready_.size() < most_rows_of_one_ring; }
  [[nodiscard]] bool is_at_max_held() const;
  void open(int64_t now_ns);
  void retry(int64_t now_ns);
  void take_next(const Judge& judge, int64_t now_ns);
  void check_none_torn() const;
  [[nodiscard]] bool is_dead() const;
  void close();
  void settle(const Judge& judge, int64_t now_ns);
  void give_up(const Error& error, int64_t now_ns);
  void accept(const Judge& judge, int64_t now_ns);
  void note_frame(const Frame& frame, int64_t now_ns);
  [[nodiscard]] std::pair<RingState, std::string> diagnose(int64_t now_ns,
                                                           bool kernel_has_frames) const;

  const std::string address_;
  const bool in_folder_;
  const bool is_beside_camera_;
  ConsumerOptions options_;
  const link::GroupMember member_;
  News news_;
  // Empty after a failure or a lossless stream's end, and while the socket is dead.
  std::optional<frames::FrameReader> consumer_;
  bool may_have_more_ = false;  // True until the consumer's next() finds no frame.
  bool is_signalled_ = false;   // Whether the next poll() may find a new producer.
  int64_t tried_ns_ = 0;        // When the consumer was made, or failed.
  os::FileId failed_socket_;

  Frame pending_;  // Taken, and still being written.
  int64_t pending_since_ns_ = 0;
  uint64_t torn_sequence_ = 0;                 // Of the last frame that turned out torn, or 0.
  std::vector<std::shared_ptr<Frame>> ready_;  // Oldest first. At most one, unless lossless.
  int64_t waiting_since_ns_ = 0;

  // Of the last finished frame.
  uint64_t stream_id_ = 0;
  uint64_t sequence_ = 0;
  int64_t published_ns_ = no_time;
  int64_t period_ns_ = 0;  // The estimated interval between frames, or 0 if unknown.
  std::shared_ptr<const frames::StreamFormat> format_;
  bool is_format_usable_ = false;

  preprocess::Row row_{};
  std::shared_ptr<const frames::StreamFormat> row_format_;  // What `row_` was made for.

  std::optional<Error> failure_;  // What ended the last consumer.
  bool has_thrown_ = false;       // Whether throw_failure() has thrown it.
  std::string rejection_;         // Why the last frame could not be batched.
  RingState state_ = RingState::absent;
  std::string problem_;
  std::optional<std::pair<RingState, std::string>> reported_;
  uint64_t delivered_ = 0;
  uint64_t dropped_ = 0;
  uint64_t producers_ = 0;
  const int64_t created_ns_;
};

}  // namespace cudaring::batch
