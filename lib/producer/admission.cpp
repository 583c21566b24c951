#include "producer/admission.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "ring/messages.hpp"

namespace cudaring::producer {
namespace {

uint32_t common_version(const ring::Hello& hello) {
  const uint32_t version = std::min(hello.newest_version, ring::newest_version);
  if (version < std::max(hello.oldest_version, ring::oldest_version)) {
    fail(ErrorCode::incompatible, "No protocol version in common: the consumer speaks ",
         hello.oldest_version, " to ", hello.newest_version, " and the producer ",
         ring::oldest_version, " to ", ring::newest_version, ". Upgrade the older one");
  }
  return version;
}

void check_terms(const Hub& hub, const ring::Hello& hello) {
  const ring::Terms& terms = hello.terms;
  if (hello.role != ring::Role::consumer || terms.delivery > Delivery::lossless) {
    fail(ErrorCode::incompatible, "It asks for something that this producer's release lacks. ",
         "Upgrade the producer");
  }
  const auto in_range = [](uint32_t count) { return count > 0 && count <= limits::slots; };
  if (!in_range(terms.queue_length()) || !in_range(terms.max_held)) {
    violation("it asks for an impossible number of frames");
  }
  // Each byte of the name may have become four.
  if (hello.name.size() > 4 * limits::name_bytes) violation("its name is too long");
  if (terms.lossless() && !hub.options.allow_lossless) {
    fail(ErrorCode::refused, "The producer allows no lossless consumer. Use another delivery, ",
         "or set allow-lossless on the producer");
  }
}

void check_room(const Hub& hub, const ring::Terms& terms) {
  check_limit("the number of consumers", hub.peers.size() + 1, limits::consumers, "consumers");
  const uint32_t needed =
      hub.ledger.promised(terms) + std::max(ring::writer_share, hub.pool.lent() + 1);
  if (needed > hub.options.max_slots) {
    fail(ErrorCode::refused, "Out of slots: with this consumer the ring needs ", needed,
         " and max-slots is ", hub.options.max_slots,
         ". Raise max-slots on the producer, or lower max-held and buffer-size");
  }
}

void admit(Hub& hub, os::Socket& socket, const ring::Hello& hello, uint32_t version) {
  check_terms(hub, hello);
  const uint32_t cells = hello.terms.cell_count();
  os::SharedMemory page("cudaring-page", round_up(ring::Page::size(cells), os::page_size()),
                        os::Access::read_write);
  auto [doorbell, their_doorbell] = os::Doorbell::make();
  socket.bound_packets_in_flight();

  const auto peer = std::make_shared<Peer>();
  peer->name = hello.name;
  peer->doorbell = std::move(doorbell);
  peer->page = std::make_shared<const os::Mapping>(std::move(page.mapping));
  ring::Welcome welcome{.version = version,
                        .features = hello.features & ring::known_features,
                        .stream_id = hub.stream_id,
                        .max_slots = hub.options.max_slots,
                        .memory = hub.memory(),
                        .sync_mode = hub.options.sync_mode};
  if (hub.signaller) {
    welcome.gpu_uuid = cuda::uuid_of(hub.device);
    welcome.gpu_name = cuda::name_of(hub.device);
    peer->signaller = hub.signaller.get();
    peer->timeline = hub.signaller->attach(peer->page);
  }

  const std::scoped_lock lock(hub.mutex);
  check_room(hub, hello.terms);
  welcome.first_sequence = hub.last_sequence + 1;
  peer->header().timeline = static_cast<uint32_t>(hub.last_sequence);
  peer->header().last_offered = hub.last_sequence;
  const std::array fds{hub.ring.fd.get(), page.fd.get(), their_doorbell.get()};
  if (const auto message = ring::encode(welcome); !socket.send(message, fds)) {
    if (errno == EPIPE || errno == ECONNRESET) return;
    fail_errno("sending file descriptors");
  }
  probe::step("producer.welcomed");

  peer->socket = std::move(socket);
  peer->account = &hub.ledger.admit(hello.terms, ring::Page(peer->page->data(), cells));
  hub.peers.push_back(peer);
  hub.report({ProducerEvent::Kind::consumer_connected, peer->name});
  hub.notify_waiters();
}

}  // namespace

void answer_hello(Hub& hub, os::Socket& socket, Bytes message) {
  const ring::Message decoded = ring::decode(message);
  const auto* const hello = std::get_if<ring::Hello>(&decoded);
  if (!hello) violation("it did not start with a hello");
  probe::step("producer.read-hello");
  const uint32_t version = common_version(*hello);

  if (hello->role == ring::Role::observer) {
    const std::scoped_lock lock(hub.mutex);
    (void)socket.send(ring::encode(ring::Report{hub.stats()}));
  } else {
    admit(hub, socket, *hello, version);
  }
}

void send_refusal(const os::Socket& socket, const Error& reason) {
  (void)socket.send(ring::encode(ring::Refusal{reason.code(), reason.what()}));
}

}  // namespace cudaring::producer
