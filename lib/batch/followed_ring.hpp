#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.hpp"
#include "cudaring/batcher.hpp"
#include "frames/consumer/reader.hpp"
#include "os/listener.hpp"

namespace cudaring::batch {

/// One of a Batcher's rings. It keeps the newest finished frame ready, and turns the ring's errors
/// into a state. It never blocks, and the caller passes in the time. Not thread-safe.
class FollowedRing {
 public:
  /// Returns why a frame cannot be batched, or an empty string if it can.
  using Judge = std::function<std::string(const Frame&)>;

  /// `address` is what the application calls the ring.
  FollowedRing(std::string address, bool in_folder, ConsumerOptions options,
               link::GroupMember member, int64_t now_ns);
  FollowedRing(const FollowedRing&) = delete;
  FollowedRing& operator=(const FollowedRing&) = delete;
  ~FollowedRing();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] bool is_connected() const { return news_.connected; }

  /// Whether this is a ring of packets or tensors in a folder, which a Batcher silently ignores.
  [[nodiscard]] bool is_passed_over() const;

  /// Takes any new frame. `readable` has the tags of the group's readable descriptors, sorted.
  /// False if the ring has just failed.
  bool poll(std::span<const uint32_t> readable, const Judge& judge, int64_t now_ns);

  /// When to poll again, even if nothing is readable. INT64_MAX unless a frame is being written,
  /// or more may have come.
  [[nodiscard]] int64_t next_poll_ns(int64_t now_ns) const;

  [[nodiscard]] bool has_frame() const { return ready_ != nullptr; }
  /// The publish time of the oldest frame since this ring's last batch. Valid if has_frame().
  [[nodiscard]] int64_t waiting_since_ns() const { return waiting_since_ns_; }
  /// Whether a batch should wait for this ring's next frame.
  [[nodiscard]] bool is_expected(int64_t now_ns) const;

  /// Hands the ready frame to a batch.
  std::shared_ptr<Frame> take();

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

  void open(int64_t now_ns);
  [[nodiscard]] bool is_dead() const;
  void close();
  void settle(const Judge& judge, int64_t now_ns);
  void give_up(const Error& error, int64_t now_ns);
  void accept(const Judge& judge, int64_t now_ns);
  [[nodiscard]] std::pair<RingState, std::string> diagnose(int64_t now_ns,
                                                           bool kernel_has_frames) const;

  const std::string address_;
  const bool in_folder_;
  ConsumerOptions options_;
  const link::GroupMember member_;
  News news_;
  // Empty after a failure, and while the socket is dead.
  std::optional<frames::FrameReader> consumer_;
  bool may_have_more_ = false;  // True until the consumer's next() finds no frame.
  int64_t tried_ns_ = 0;        // When the consumer was made, or failed.
  os::FileId failed_socket_;

  Frame pending_;  // Taken, and still being written.
  int64_t pending_since_ns_ = 0;
  std::shared_ptr<Frame> ready_;
  int64_t waiting_since_ns_ = 0;

  // Of the last finished frame.
  uint64_t stream_id_ = 0;
  uint64_t sequence_ = 0;
  int64_t published_ns_ = no_time;
  int64_t period_ns_ = 0;  // The estimated interval between frames, or 0 if unknown.
  std::string format_;
  uint32_t width_ = 0;
  uint32_t height_ = 0;

  std::string failure_;                         // What ended the last consumer.
  ErrorCause cause_ = ErrorCause::unspecified;  // Of that failure.
  std::string rejection_;                       // Why the last frame could not be batched.
  RingState state_ = RingState::absent;
  std::string problem_;
  std::optional<std::pair<RingState, std::string>> reported_;
  uint64_t delivered_ = 0;
  uint64_t dropped_ = 0;
  uint64_t producers_ = 0;
  const int64_t created_ns_;
};

}  // namespace cudaring::batch
