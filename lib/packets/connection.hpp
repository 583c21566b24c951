#pragma once

#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "packets/keyframe_gate.hpp"
#include "link/counters.hpp"
#include "link/dialer.hpp"
#include "link/producer_socket.hpp"
#include "link/wakeups.hpp"
#include "link/watched_connection.hpp"

namespace cudaring::packets {

/// A connection to one producer's ring of packets. It follows the log, and leaves out what would
/// not decode. Thread-safe.
class Connection final : public control::WatchedConnection {
 public:
  /// Throws a violation if the welcome makes no sense.
  Connection(control::Admission admission, bool lossless,
             std::shared_ptr<const control::Wakeups> wakeups,
             std::shared_ptr<control::Counters> counters);

  /// The stream's time when this consumer was admitted, or no_time if it had no packet yet.
  [[nodiscard]] int64_t stream_time_at_join_ns() const { return stream_time_at_join_ns_; }
  [[nodiscard]] int64_t joined_ns() const { return joined_ns_; }

  enum class State : uint8_t {
    taken,
    empty,     ///< No packet has come.
    skipping,  ///< Many have been left out, and the caller should look at the time before more are.
    ended,     ///< The stream has ended, and nothing is left to take.
    over,      ///< The connection has ended, and nothing is left to take.
  };

  struct Taken {
    State state = State::empty;
    Record record;  ///< It has parameter sets only if the consumer needs them.
    uint64_t dropped_before = 0;
  };
  [[nodiscard]] Taken take();

  /// Counts the packet that was taken last.
  void note_delivered();

  void skip_to_keyframe();

  /// Takes no more packets, and unlike leave() does not count the rest as dropped.
  void complete();

  [[nodiscard]] std::vector<std::byte> final_stream_data() const;

  /// Nothing until disconnect().
  [[nodiscard]] std::optional<Outcome> outcome() const;

  // See WatchedConnection.
  [[nodiscard]] uint64_t stream_id() const override { return stream_id_; }
  [[nodiscard]] control::ConsumerDoorbell& doorbell() override { return doorbell_; }
  [[nodiscard]] int socket_fd() const override;
  void read_messages() override;
  Deadline do_chores() override { return {}; }
  [[nodiscard]] size_t queued() const override;
  [[nodiscard]] std::string source_state() const override {
    return header_.ring.get_source_state();
  }
  [[nodiscard]] bool has_pending_frame() const override { return false; }
  void mark_faulty(const std::string& reason) override;
  [[nodiscard]] bool is_faulty() const override;
  void leave() override;
  [[nodiscard]] bool has_left() const override;
  Outcome disconnect() override;

 private:
  [[nodiscard]] Page& page() const { return *reinterpret_cast<Page*>(doorbell_.page()->data()); }
  [[nodiscard]] std::optional<Record> read_next() REQUIRES(mutex_);
  [[nodiscard]] State state_with_nothing_to_take(bool ended) REQUIRES(mutex_);
  void count_dropped(uint64_t packets);
  void receive_segments() REQUIRES(mutex_);
  void stop_taking() REQUIRES(mutex_);

  const uint64_t stream_id_;
  const bool lossless_;
  const std::shared_ptr<const control::Wakeups> wakeups_;
  const std::shared_ptr<control::Counters> counters_;
  const int64_t joined_ns_ = now_ns();
  int64_t stream_time_at_join_ns_ = no_time;
  os::SparseReader ring_;
  const LogHeader& header_;
  control::ConsumerDoorbell doorbell_;

  mutable Mutex mutex_;  // Nothing waits while it is held.
  control::ProducerSocket socket_ GUARDED_BY(mutex_);
  LogReader log_ GUARDED_BY(mutex_);
  KeyframeGate gate_ GUARDED_BY(mutex_);
  Position position_ GUARDED_BY(mutex_);
  uint64_t last_read_ GUARDED_BY(mutex_);  // Sequence numbers.
  uint64_t last_taken_ GUARDED_BY(mutex_);
  bool taking_ GUARDED_BY(mutex_) = true;
  bool left_ GUARDED_BY(mutex_) = false;
  std::string fault_ GUARDED_BY(mutex_);
  std::optional<Outcome> outcome_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::packets
