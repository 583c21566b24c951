#include "link/invitation.hpp"

#include <array>
#include <cerrno>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::control {

void check_hello(const ring::Hello& hello, ring::Role role, bool allow_lossless) {
  if (hello.role > ring::Role::packet_consumer || hello.terms.delivery > Delivery::lossless) {
    fail(ErrorCode::incompatible,
         "It asks for something that this producer's release lacks. Upgrade the producer");
  }
  if (hello.role != role) {
    fail(ErrorCode::incompatible, "{}",
         role == ring::Role::consumer ? ring::reason_has_frames : ring::reason_has_packets);
  }
  // Decoding escapes a byte as \xNN, so a legal name can be four times as long.
  if (hello.name.size() > 4 * limits::name_bytes) violation("its name is too long");
  if (hello.terms.lossless() && !allow_lossless) {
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

size_t Invitation::send(ring::Welcome welcome, int ring_fd, os::Socket& socket, Peer& peer) const {
  const std::array fds{ring_fd, page_.fd.get(), doorbell_.second.get()};
  socket.deepen_send_queue();
  welcome.clocks = Clocks::now();
  if (const auto message = ring::encode(std::move(welcome)); !socket.send(message, fds)) {
    if (errno == EPIPE || errno == ECONNRESET) return 0;
    fail_errno("sending file descriptors");
  }
  probe::step("producer.welcomed");
  peer.socket = std::move(socket);
  return fds.size();
}

}  // namespace cudaring::control
