#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/socket.hpp"
#include "link/messages.hpp"

namespace cudaring::control {

/// A consumer's socket to its producer, after the handshake. It deals with the messages that every
/// kind of ring has, and passes on the rest. Not thread-safe.
class ProducerSocket {
 public:
  explicit ProducerSocket(os::Socket socket) : socket_(std::move(socket)) {}

  struct Received {
    ring::Message message;
    std::vector<os::Fd> fds;  ///< At most one.
  };
  /// The next message for the caller, if one has come. Being thrown out is a violation, with the
  /// producer's reason as its text.
  [[nodiscard]] std::optional<Received> receive();

  /// Tells the producer that this consumer takes no more frames. Only the first call does.
  void say_goodbye();

  /// Frees the descriptor, once the producer has hung up and all has been read.
  void close() { socket_ = {}; }

  [[nodiscard]] int fd() const { return socket_.fd(); }
  [[nodiscard]] bool hung_up() const { return socket_.hung_up(); }

  /// Why the producer has hung up, if it did so before the end of its stream.
  [[nodiscard]] const std::string& cause_of_loss() const { return cause_of_loss_; }

 private:
  os::Socket socket_;
  uint32_t skipped_messages_ = 0;
  bool said_goodbye_ = false;
  std::string cause_of_loss_ = "it died";
};

}  // namespace cudaring::control
