#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "consumer/connection.hpp"
#include "cudaring/consumer.hpp"
#include "os/address.hpp"
#include "os/thread.hpp"

namespace cudaring::consumer {

/// The consumer's own thread. It finds a producer, watches it, and frees the streams that wait for
/// it when it dies. It makes no CUDA call, and no frame passes through it.
class ConnectionThread {
 public:
  static std::shared_ptr<ConnectionThread> start(ConsumerOptions options);

  explicit ConnectionThread(ConsumerOptions options);

  /// With a name, and with Reconnect::automatic resolved.
  [[nodiscard]] const ConsumerOptions& options() const { return options_; }
  [[nodiscard]] const Wakeups& wakeups() const { return *wakeups_; }
  [[nodiscard]] const std::shared_ptr<Counters>& counters() const { return counters_; }

  /// The oldest connection that the reader has not seen yet, if any. Throws once there can be no
  /// more.
  std::shared_ptr<Connection> adopt();

  /// Has the thread leave the producer, and end once the frames on loan are written.
  void leave();

  /// Leaves the producer, frees every stream that waits for it, and ends the thread.
  void stop() noexcept;

  /// The error of a consumer whose producer was lost for good.
  [[nodiscard]] Error loss_error(const Connection::Outcome& outcome) const;

  [[nodiscard]] ConsumerStats stats() const;

 private:
  using Connections = std::deque<std::shared_ptr<Connection>>;

  [[nodiscard]] bool wants_producer() const { return !leaving_ && !stopping_; }
  [[nodiscard]] ring::Terms terms() const {
    return {options_.delivery, options_.buffer_size, options_.max_held};
  }
  [[nodiscard]] Connections remove_outdated_links();
  static void abandon(const Connections& links);
  void run();
  std::shared_ptr<Connection> connect(Deadline deadline);
  std::shared_ptr<Connection> try_connect(Deadline deadline, std::string& absence);
  void watch(Connection& connection);
  bool goes_on_after(Connection& connection);
  void give_up(const Error& error);
  Connection::Outcome disconnect(Connection& connection);
  short sleep(int fd, Deadline deadline);
  void pause(Timeout time);
  void report(const ConsumerEvent& event) const;

  const ConsumerOptions options_;
  const os::Address address_;
  const std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  const std::shared_ptr<const Wakeups> wakeups_ = std::make_shared<const Wakeups>();
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;

  mutable std::mutex mutex_;  // Guards the rest. Taken before a connection's own.
  std::shared_ptr<Connection> live_;
  Connections unadopted_;  // Oldest first. Only the last may be live.
  std::optional<Error> failure_;
  uint64_t connections_ = 0;
};

}  // namespace cudaring::consumer
