#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "link/wakeups.hpp"
#include "link/watched_connection.hpp"

namespace cudaring::control {

/// What a reader has to wait for before it tries again.
enum class Need : uint8_t {
  nothing,  ///< It has its result.
  news,     ///< An offer, a release, or a change of producer. Each of those wakes it.
  time,     ///< Something that wakes nobody, such as the end of a GPU's write. A timer does.
};

/// How the thread in next() waits, for a ring of any kind. It goes through three ways, each slower
/// to wake from than the one before:
///
/// 1. It spins, if the consumer asked for `busy_poll`.
/// 2. It naps on a futex in its page.
/// 3. It sleeps on descriptors, which an application's event loop can wait for too.
///
/// In a WaitGroup it does none of these, and only asks to be woken through the group.
///
/// One thread at a time may use it. Any thread may call fd().
class ReaderWait {
 public:
  ReaderWait(const ReaderWakeup& wakeup, Timeout busy_poll);

  /// Listens to this connection's doorbell from now on, or to none.
  void listen_to(std::shared_ptr<WatchedConnection> connection);

  /// Calls `attempt` until it needs nothing. False if the deadline passed first.
  template <class Attempt>
  bool until(Deadline deadline, Attempt attempt);

  /// Has the reader make another attempt by then, or within a nap of it, even if no news comes.
  void set_alarm(Deadline deadline) const { timer_->start(deadline.remaining()); }

  /// Readable whenever an attempt may succeed. After the first call, the reader no longer naps.
  [[nodiscard]] int fd();

  /// Keeps fd() readable after a result: more frames may be queued, and no doorbell rings for them.
  void note_result();

 private:
  template <class Attempt>
  bool poll_in_group(Attempt attempt);
  [[nodiscard]] bool can_nap(Need need, Deadline nap_end) const;
  void prepare_nap() const;
  void nap(Deadline deadline) const;
  void prepare_sleep(Need need);
  bool sleep(Deadline deadline);
  void clear_doorbell();

  /// Naps end by themselves, since a producer that scribbles on the futex could hide an interrupt.
  static constexpr std::chrono::milliseconds nap_time{200};

  const ReaderWakeup& wakeup_;
  const Timeout busy_poll_;
  // These two are empty in a group.
  std::optional<os::ReadySet> sources_;
  std::optional<os::Timer> timer_;
  std::atomic<bool> polled_ = false;

  std::shared_ptr<WatchedConnection> connection_;
  uint64_t connection_changes_ = 0;
  bool kept_readable_ = false;  // By note_result(), since the wakeup was last cleared.
  uint32_t ready_sources_ = 0;  // Those that ended the last sleep, and have not been cleared yet.
};

template <class Attempt>
bool ReaderWait::poll_in_group(Attempt attempt) {
  Need need = attempt();
  // Ask to be woken, then look once more, so that nothing can come unseen in between.
  for (uint64_t armed_for = 0;
       need != Need::nothing && connection_ && armed_for != connection_changes_; need = attempt()) {
    armed_for = connection_changes_;
    clear_doorbell();
    connection_->doorbell().arm();
  }
  if (need == Need::time) wakeup_.signal();
  return need == Need::nothing;
}

template <class Attempt>
bool ReaderWait::until(Deadline deadline, Attempt attempt) {
  if (!sources_) return poll_in_group(attempt);
  Need need = Need::news;
  const auto done = [&] { return (need = attempt()) == Need::nothing; };
  if (spin_until(std::min(deadline, Deadline(busy_poll_)), done)) return true;

  const Deadline nap_end = std::min(deadline, Deadline(nap_time));
  for (bool out_of_time = false;;) {
    // Ask to be woken, then look once more, so that nothing can come unseen in between.
    const auto prepared_for = std::pair(need, connection_changes_);
    const bool napping = can_nap(need, nap_end);
    napping ? prepare_nap() : prepare_sleep(need);
    if (done()) return true;
    if (prepared_for != std::pair(need, connection_changes_)) continue;
    if (out_of_time) return false;

    if (napping) {
      nap(nap_end);
    } else {
      const bool woken = sleep(deadline);
      // What came at the last moment gets one more round, which also leaves fd() unreadable.
      out_of_time = deadline.passed();
      if (out_of_time && !woken) return false;
    }
    if (done()) return true;
  }
}

}  // namespace cudaring::control
