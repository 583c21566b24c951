#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>

#include "os/endpoint.hpp"
#include "os/thread.hpp"
#include "producer/producer_state.hpp"

namespace cudaring::producer {

/// The producer's own thread. It admits consumers, notices when they go, checks that the GPU is
/// well, and gives back spare slots. No frame passes through it, and it sleeps while all is quiet.
class ControlThread {
 public:
  /// Listens, and starts the thread.
  static std::shared_ptr<ControlThread> start(const std::shared_ptr<ProducerState>& state);

  explicit ControlThread(std::shared_ptr<ProducerState> state);

  /// Ends the thread and frees the address. Admitted consumers stay in the state.
  void stop() noexcept;

  /// Waits for the thread, which may be closing the producer from a callback.
  void join() noexcept { thread_.join(); }

 private:
  /// Connected, and yet to say hello.
  struct Stranger {
    os::Socket socket;
    Deadline deadline;
  };

  void run();
  void serve();
  void accept_strangers();
  bool greet(os::Socket& socket);
  void turn_away(const os::Socket& socket, const Error& reason);
  bool resume_sending(Peer& peer);
  void read_messages(Peer& peer);
  void remove(Peer& peer);
  void reclaim_slots();
  void shut_down(const Error& error);
  void report_events();

  std::shared_ptr<ProducerState> state_;
  std::optional<os::Endpoint> endpoint_;
  std::deque<Stranger> strangers_;
  Deadline accept_again_{Timeout(0)};
  Deadline warn_again_{Timeout(0)};
  Deadline next_housekeeping_;
  Deadline next_send_;
  bool watching_gpu_ = false;
  uint64_t sequence_seen_ = 0;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;
};

}  // namespace cudaring::producer
