#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "os/thread.hpp"
#include "link/acceptor.hpp"
#include "link/producer_base.hpp"

namespace cudaring::control {

/// A producer's own thread, for a ring of any kind. It admits consumers, notices when they go, and
/// calls the application. No frame passes through it, and it sleeps while all is quiet.
class ControlThread {
 public:
  struct Options {
    os::Address address;
    std::function<void(const ProducerEvent&)> on_event;
    Acceptor::Answer answer;
    /// Called each time that the thread wakes, and gives the deadline for the next call. If it
    /// throws, the producer shuts down.
    std::function<Deadline()> do_chores;
  };

  /// Listens, and starts the thread.
  static std::shared_ptr<ControlThread> start(std::shared_ptr<ProducerBase> state, Options options);

  ControlThread(std::shared_ptr<ProducerBase> state, Options options);

  /// Ends the thread and frees the address. Admitted consumers stay in the state.
  void stop() noexcept;

  /// Waits for the thread, which may be closing the producer from a callback.
  void join() noexcept { thread_.join(); }

 private:
  void run();
  void poll_once();
  void read_messages(Peer& peer);
  void shut_down(const Error& error);

  const std::shared_ptr<ProducerBase> state_;
  const Options options_;
  std::optional<Acceptor> acceptor_;  // Empty once the producer has stopped or failed.
  Deadline next_chores_;
  Deadline next_send_;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;
};

}  // namespace cudaring::control
