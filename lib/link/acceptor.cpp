#include "link/acceptor.hpp"

#include <algorithm>
#include <cerrno>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::link {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_newcomers = 32;
constexpr auto hello_time = 2s;

/// After accept() has failed, the listener stays readable, and polling it at once would spin.
constexpr auto accept_pause = 10ms;

/// The least time between two warnings, so that a flood of peers cannot fill the application's log.
constexpr auto warning_pause = 100ms;

void check_version(const Hello& hello) {
  if (hello.version == protocol_version) return;
  fail(ErrorCode::incompatible,
       "No protocol version in common: the consumer speaks {} and the producer {}. Upgrade the {}, "
       "so that both run one release of cudaring",
       hello.version, protocol_version, hello.version < protocol_version ? "consumer" : "producer");
}

}  // namespace

Acceptor::Acceptor(const os::Address& address, bool listens, mode_t permissions, EventQueue& events,
                   Answer answer)
    : printable_address_(printable(address.text())), events_(events), answer_(std::move(answer)) {
  if (!listens) return;
  endpoint_.emplace(address, permissions, events.task(),
                    [&events](const std::string& text) { events.warn(text); });
}

Deadline Acceptor::prepare_poll(std::vector<pollfd>& fds) {
  if (!endpoint_) return {};
  const bool accepting = accept_again_.passed();
  fds.push_back({accepting ? endpoint_->listener().fd() : -1, POLLIN, 0});
  for (const Newcomer& newcomer : newcomers_) fds.push_back({newcomer.socket.fd(), POLLIN, 0});
  return std::min({endpoint_->deadline(), accepting ? Deadline() : accept_again_,
                   newcomers_.empty() ? Deadline() : newcomers_.front().deadline});
}

void Acceptor::handle_poll(std::span<const pollfd> fds) {
  if (!endpoint_) return;
  std::erase_if(newcomers_, [&](Newcomer& newcomer) {
    return greet(newcomer.socket) || newcomer.deadline.passed();
  });
  if (fds[0].revents != 0) accept_newcomers(endpoint_->listener());
  endpoint_->maintain();
}

void Acceptor::accept_newcomers(os::Listener& listener) {
  // Accept a bounded number, so that a flood of connections cannot starve existing consumers.
  for (size_t count = 0; count < max_newcomers / 2; ++count) {
    std::optional<os::Listener::Arrival> arrival = listener.accept();
    if (!arrival) {
      if (count == 0) accept_again_ = Deadline(accept_pause);
      return;
    }
    if (arrival->on_last_descriptor) {
      refuse(arrival->socket, Error(ErrorCode::out_of_resources,
                                    "Out of file descriptors in the producer. Raise its limit "
                                    "with `ulimit -n`, or fs.file-max if the whole system is out"));
    } else if (!greet(arrival->socket)) {
      if (newcomers_.size() == max_newcomers) newcomers_.pop_front();
      newcomers_.push_back({std::move(arrival->socket), Deadline(hello_time)});
    }
  }
}

/// Answers the peer's Hello. False if the Hello has not arrived and the peer is still connected.
bool Acceptor::greet(os::Socket& socket) {
  try {
    const std::optional<os::Datagram> datagram = socket.receive(max_message_bytes, 0);
    if (!datagram) return socket.hung_up();
    const Message message = decode(datagram->bytes);
    const auto* const hello = std::get_if<Hello>(&message);
    if (!hello) violation("it did not start with a hello");
    probe::step("producer.read-hello");
    check_version(*hello);
    answer_(socket, *hello);
  } catch (const Error& error) {
    refuse(socket, error);
  }
  return true;
}

void Acceptor::refuse(const os::Socket& socket, const Error& reason) {
  send_refusal(socket, reason);
  // A Batcher tries every ring in its folder, so do not warn about the wrong kind of consumer.
  if (reason.cause() == ErrorCause::other_kind || !warn_again_.passed()) return;
  warn_again_ = Deadline(warning_pause);
  events_.warn(fmt::format("Refused a connection to {}: {}", printable_address_, reason.what()));
}

void send_refusal(const os::Socket& socket, const Error& reason) {
  const std::string_view text = std::string_view(reason.what()).substr(0, max_reason_bytes);
  (void)socket.send(encode(Refusal{reason.code(), std::string(text), reason.cause()}));
}

void check_hello(const Hello& hello, Role role, bool allow_lossless) {
  if (hello.role > Role::packet_consumer || hello.terms.delivery > Delivery::lossless)
    violation("its hello is malformed");
  if (hello.role != role) {
    throw Error(ErrorCode::incompatible,
                role == Role::consumer
                    ? "It shares frames, and not packets. Read it with cudaringsrc or a Consumer, "
                      "or share packets with cudaringpacketsink"
                    : "It shares packets, and not frames. Read it with cudaringpacketsrc or a "
                      "PacketConsumer",
                ErrorCause::other_kind);
  }
  // Decoding escapes a byte as \xNN, so a legal name can be four times as long.
  if (hello.name.size() > 4 * limits::name_bytes) violation("its name is too long");
  // A replay has a ring of its own, and cannot hold this one up.
  if (hello.terms.lossless() && !allow_lossless && !hello.asks_for_replay()) {
    fail(ErrorCode::refused,
         "The producer allows no lossless consumer. Use another delivery, or set allow-lossless on "
         "the producer");
  }
}

Invitation::Invitation(size_t page_bytes)
    : page_("cudaring-page", round_up(page_bytes, os::page_size()), os::Access::read_write) {}

ProducerDoorbell Invitation::take_doorbell() {
  return {std::make_shared<const os::Mapping>(std::move(page_.mapping)),
          std::move(doorbell_.first)};
}

size_t Invitation::send(Welcome welcome, int ring_fd, os::Socket& socket, Peer& peer) const {
  const std::array fds{ring_fd, page_.fd.get(), doorbell_.second.get()};
  socket.deepen_send_queue();
  welcome.clocks = Clocks::now();
  if (const auto message = encode(std::move(welcome)); !socket.send(message, fds)) {
    if (errno == EPIPE || errno == ECONNRESET) return 0;
    fail_errno("sending file descriptors");
  }
  probe::step("producer.welcomed");
  peer.socket = std::move(socket);
  return fds.size();
}

}  // namespace cudaring::link
