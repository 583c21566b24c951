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
    fail(ErrorCode::incompatible,
         "No protocol version in common: the consumer speaks {} to {} and the producer {} to {}. "
         "Upgrade the older one",
         hello.oldest_version, hello.newest_version, ring::oldest_version, ring::newest_version);
  }
  return version;
}

void check_terms(const ProducerState& state, const ring::Hello& hello) {
  const ring::Terms& terms = hello.terms;
  if (hello.role != ring::Role::consumer || terms.delivery > Delivery::lossless) {
    fail(ErrorCode::incompatible,
         "It asks for something that this producer's release lacks. Upgrade the producer");
  }
  const auto in_range = [](uint32_t count) { return count > 0 && count <= limits::slots; };
  if (!in_range(terms.queue_length()) || !in_range(terms.max_held)) {
    violation("it asks for an impossible number of frames");
  }
  // Each byte of the name may have become four.
  if (hello.name.size() > 4 * limits::name_bytes) violation("its name is too long");
  if (terms.lossless() && !state.options.allow_lossless) {
    fail(ErrorCode::refused,
         "The producer allows no lossless consumer. Use another delivery, or set allow-lossless on "
         "the producer");
  }
}

/// The consumers that have been promised the most slots, for a refusal to name.
std::string who_has_the_room(ProducerState& state) {
  constexpr size_t most_named = 5;
  std::vector<ring::PeerReport> peers = state.stats().peers;
  std::ranges::stable_sort(peers, std::greater(), [](const ring::PeerReport& peer) {
    return peer.leaving ? peer.held : peer.max_held + peer.queue_length;
  });
  std::string text;
  for (const ring::PeerReport& peer : std::span(peers).first(std::min(peers.size(), most_named))) {
    text += fmt::format(
        "{}{}\" ({})", text.empty() ? ". The room is with \"" : ", \"", peer.name,
        peer.leaving ? fmt::format("has left, and still holds {}", peer.held)
                     : fmt::format("max-held {}, queue {}", peer.max_held, peer.queue_length));
  }
  return peers.size() > most_named ? fmt::format("{} and {} more", text, peers.size() - most_named)
                                   : text;
}

/// Slots that the writer has beyond its share do not count. They are frames on their way here, and
/// it is lent no more until it is back within that share.
void check_room(ProducerState& state, const ring::Terms& terms) {
  check_limit("the number of consumers", state.peers.size() + 1, limits::consumers, "consumers");
  state.collect_all();
  const uint32_t needed = state.ledger.promised(terms) + ring::writer_share;
  if (needed > state.options.max_slots) {
    fail(ErrorCode::refused,
         "Out of slots: with this consumer the ring needs {} and max-slots is {}. Raise max-slots "
         "on the producer, or lower max-held and buffer-size{}",
         needed, state.options.max_slots, who_has_the_room(state));
  }
}

void admit(ProducerState& state, os::Socket& socket, const ring::Hello& hello, uint32_t version) {
  check_terms(state, hello);
  const uint32_t cells = hello.terms.cell_count();
  os::SharedMemory page("cudaring-page", round_up(ring::Page::size(cells), os::page_size()),
                        os::Access::read_write);
  auto [doorbell, their_doorbell] = os::Doorbell::make();
  socket.deepen_send_queue();

  const auto peer = std::make_shared<Peer>();
  peer->name = hello.name;
  peer->doorbell = std::move(doorbell);
  peer->page = std::make_shared<const os::Mapping>(std::move(page.mapping));
  ring::Welcome welcome{.version = version,
                        .features = hello.features & ring::known_features,
                        .stream_id = state.stream_id,
                        .max_slots = state.options.max_slots,
                        .memory = state.memory(),
                        .sync_mode = state.options.sync_mode};
  if (state.signaller) {
    // Consumers of the first release compare with what their own cuda.h gives.
    welcome.gpu_uuid = cuda::uuid_of(
        state.device, CUDA_VERSION < 13000 ? cuda::UuidOf::card : cuda::UuidOf::instance);
    welcome.gpu_instance_uuid = cuda::uuid_of(state.device);
    welcome.gpu_name = cuda::name_of(state.device);
    peer->signaller = state.signaller.get();
    peer->timeline = state.signaller->attach(peer->page);
  }

  const std::scoped_lock lock(state.mutex);
  check_room(state, hello.terms);
  welcome.clocks = Clocks::now();
  welcome.first_sequence = state.last_sequence + 1;
  peer->header().timeline = static_cast<uint32_t>(state.last_sequence);
  peer->header().last_offered = state.last_sequence;
  const std::array fds{state.ring.fd.get(), page.fd.get(), their_doorbell.get()};
  if (const auto message = ring::encode(welcome); !socket.send(message, fds)) {
    if (errno == EPIPE || errno == ECONNRESET) return;
    fail_errno("sending file descriptors");
  }
  probe::step("producer.welcomed");

  peer->socket = std::move(socket);
  peer->slots.count_sent(fds.size());
  peer->account = &state.ledger.admit(hello.terms, ring::Page(peer->page->data(), cells));
  state.peers.push_back(peer);
  state.report({ProducerEvent::Kind::consumer_connected, peer->name});
  state.notify_waiters();
}

}  // namespace

void answer_hello(ProducerState& state, os::Socket& socket, Bytes message) {
  const ring::Message decoded = ring::decode(message);
  const auto* const hello = std::get_if<ring::Hello>(&decoded);
  if (!hello) violation("it did not start with a hello");
  probe::step("producer.read-hello");
  const uint32_t version = common_version(*hello);

  if (hello->role == ring::Role::observer) {
    const std::scoped_lock lock(state.mutex);
    (void)socket.send(ring::encode(ring::Report{state.stats()}));
  } else {
    admit(state, socket, *hello, version);
  }
}

void send_refusal(const os::Socket& socket, const Error& reason) {
  const std::string_view text = std::string_view(reason.what()).substr(0, ring::max_reason_bytes);
  (void)socket.send(ring::encode(ring::Refusal{reason.code(), std::string(text)}));
}

}  // namespace cudaring::producer
