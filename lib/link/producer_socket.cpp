#include "link/producer_socket.hpp"

#include "base/fail.hpp"

namespace cudaring::control {
namespace {

/// A later release may send a few messages that this one does not know. More is a flood.
constexpr uint32_t max_skipped_messages = 64;

}  // namespace

std::optional<ProducerSocket::Received> ProducerSocket::receive() {
  if (fd() < 0) return std::nullopt;
  while (std::optional<os::Datagram> datagram = socket_.receive(ring::max_message_bytes, 1)) {
    ring::Message message = ring::decode(datagram->bytes);
    const auto* const refusal = std::get_if<ring::Refusal>(&message);
    const auto* const failure = std::get_if<ring::Failure>(&message);
    if (!refusal && !failure && !std::holds_alternative<ring::Unknown>(message)) {
      return Received{std::move(message), std::move(datagram->fds)};
    }
    if (!datagram->fds.empty()) violation("it sent the wrong number of file descriptors");
    if (refusal) violation("{}", refusal->reason.empty() ? "it hung up" : refusal->reason);
    if (failure) cause_of_loss_ = "it failed: " + failure->reason;
    if (++skipped_messages_ > max_skipped_messages) violation("it sent an unexpected message");
  }
  return std::nullopt;
}

void ProducerSocket::say_goodbye() {
  // If this fails, the producer has gone and needs no goodbye.
  if (!std::exchange(said_goodbye_, true)) (void)socket_.send(ring::encode(ring::Goodbye{}));
}

}  // namespace cudaring::control
