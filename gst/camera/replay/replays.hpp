#pragma once

#include "gst/camera/replay/replay.hpp"

namespace cudaring::camera {

/// A camera's replays, each on a thread that ends with it. Thread-safe.
class Replays {
 public:
  /// In a process, counting those that wait for their turn, and those that have gone on live.
  static constexpr unsigned most = 256;

  /// Both have to outlive it.
  Replays(History& history, const Hooks& hooks) : camera_{history, hooks, is_closing_} {}
  Replays(const Replays&) = delete;
  Replays& operator=(const Replays&) = delete;
  /// Waits for the replays to end.
  ~Replays();

  /// The arguments are those of Replay.
  /// @throws Error The reason to refuse the consumer with.
  void start(const ReplayRequest& request, const Settings& settings, Ref<GstCudaContext> context,
             int device);

  /// Has the replays end soon.
  void close() { is_closing_ = true; }

 private:
  class Ticket;

  /// Shared with the threads, whose last step is to leave it.
  struct Census {
    Mutex mutex;
    ConditionVariable fallen;
    unsigned running GUARDED_BY(mutex) = 0;
  };

  std::atomic<bool> is_closing_ = false;
  const Replay::Camera camera_;
  const std::shared_ptr<Census> census_ = std::make_shared<Census>();
};

}  // namespace cudaring::camera
