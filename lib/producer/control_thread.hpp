#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "os/thread.hpp"
#include "producer/producer_state.hpp"
#include "ring/control/acceptor.hpp"

namespace cudaring::producer {

/// The producer's own thread. It admits consumers, notices when they go, checks that the GPU is
/// well, and gives back spare slots. No frame passes through it, and it sleeps while all is quiet.
class ControlThread {
 public:
  /// Listens, and starts the thread.
  static std::shared_ptr<ControlThread> start(std::shared_ptr<ProducerState> state,
                                              const os::Address& address);

  ControlThread(std::shared_ptr<ProducerState> state, const os::Address& address);

  /// Ends the thread and frees the address. Admitted consumers stay in the state.
  void stop() noexcept;

  /// Waits for the thread, which may be closing the producer from a callback.
  void join() noexcept { thread_.join(); }

 private:
  void run();
  void poll_once();
  void read_messages(Peer& peer);
  void do_chores();
  void shut_down(const Error& error);

  const std::shared_ptr<ProducerState> state_;
  std::optional<control::Acceptor> acceptor_;  // Empty once the producer has stopped or failed.
  Deadline next_chores_;
  Deadline next_send_;
  uint64_t activity_seen_ = 0;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;
};

}  // namespace cudaring::producer
