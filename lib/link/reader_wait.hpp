#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "link/link.hpp"

namespace cudaring::link {

/// What a reader has to wait for before it tries again.
enum class Need : uint8_t {
  nothing,  ///< The attempt has a result.
  news,     ///< An offer, a release, or a change of producer. Each wakes the reader.
  time,     ///< An event that wakes nobody, such as the end of a GPU write. Polled by a timer.
};

/// The result of one attempt to take a frame: a status to return, or what to wait for.
struct Attempt {
  Need need = Need::nothing;
  Status status = Status::timeout;
};

/// How the thread in next() waits, for a ring of any kind. It goes through three stages, each with
/// a higher wake-up latency than the one before:
///
/// 1. It spins, if the consumer asked for `busy_poll`.
/// 2. It waits on a futex in its page. The code calls this a nap.
/// 3. It sleeps on descriptors, which an application's event loop can wait for too.
///
/// In a WaitGroup it does none of these, and only asks to be woken through the group.
///
/// One thread at a time may use it. Any thread may call fd().
class ReaderWait {
 public:
  ReaderWait(const ReaderWakeup& wakeup, Timeout busy_poll);

  /// Listens to this link's doorbell from now on, or to none.
  void listen_to(std::shared_ptr<Link> link);

  /// Starts a call of next() with that deadline.
  void begin(Deadline deadline);

  /// Call it after each attempt that has to wait. False if there is no time for another attempt.
  [[nodiscard]] bool wait_for(Need need);

  /// Makes the reader try again at `deadline` (at most `nap_time` later), even if nothing wakes it.
  void set_alarm(Deadline deadline) const { timer_->start(deadline.remaining()); }

  /// Readable whenever an attempt may succeed. After the first call, the reader no longer naps.
  [[nodiscard]] int fd();

  /// Keeps fd() readable after a result: more frames may be queued, and no doorbell rings for them.
  void note_result();

 private:
  [[nodiscard]] bool prepare(Need need);
  void prepare_sleep(Need need);
  [[nodiscard]] bool sleep();
  void clear_doorbell();

  /// Futex waits time out, since a producer that corrupts the futex word could hide an interrupt.
  static constexpr std::chrono::milliseconds nap_time{200};

  const ReaderWakeup& wakeup_;
  const Timeout busy_poll_;
  // These two are empty in a WaitGroup.
  std::optional<os::ReadySet> sources_;
  std::optional<os::Timer> timer_;
  std::atomic<bool> polled_ = false;

  /// The present call of next().
  struct Call {
    Deadline deadline;
    std::optional<Deadline> spin_end;
    std::optional<Deadline> nap_end;
    std::optional<Need> prepared_for;  ///< Set once the reader has asked to be woken.
    bool is_armed = false;             ///< Whether the doorbell is armed. Only in a WaitGroup.
    bool naps = false;
    bool is_out_of_time = false;
  };
  Call call_;

  std::shared_ptr<Link> link_;
  bool kept_readable_ = false;  // By note_result(), since the wakeup was last cleared.
  uint32_t ready_sources_ = 0;  // The sources that ended the last sleep, and are not cleared yet.
};

}  // namespace cudaring::link
