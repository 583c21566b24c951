#include "frames/producer/admission.hpp"

#include "base/fail.hpp"
#include "link/invitation.hpp"

namespace cudaring::producer {
namespace {

void check_terms(const ring::Terms& terms) {
  const auto in_range = [](uint32_t count) { return count > 0 && count <= limits::slots; };
  if (!in_range(terms.queue_length()) || !in_range(terms.max_held)) {
    violation("it asks for an impossible number of frames");
  }
}

/// The Welcome, except for the clocks and the first sequence number, which are read at admission.
ring::Welcome make_welcome(const ProducerState& state) {
  ring::Welcome welcome{.stream_id = state.stream_id(),
                        .max_slots = state.options().max_slots,
                        .memory = state.backend().memory(),
                        .sync_mode = state.options().sync_mode};
  if (const int device = state.backend().device(); device >= 0) {
    welcome.gpu_uuid = cuda::uuid_of(device);
    welcome.gpu_name = cuda::name_of(device);
  }
  return welcome;
}

void admit(ProducerState& state, os::Socket& socket, const ring::Hello& hello) {
  control::check_hello(hello, ring::Role::consumer, state.access().allow_lossless);
  check_terms(hello.terms);
  control::Invitation invitation(ring::Page::size(hello.terms.cell_count()));
  const auto peer =
      std::make_shared<Peer>(state.new_peer_id(), hello.name, invitation.take_doorbell());
  peer->signaller = state.backend().signaller();
  if (peer->signaller) peer->timeline = peer->signaller->attach(peer->doorbell.page());

  ring::Welcome welcome = make_welcome(state);
  const uint64_t queued = state.admit(peer, hello, [&](ProducerState::Start start) {
    welcome.first_sequence = start.sequence;
    welcome.starts_with_last_frame = start.is_last_frame;
    return invitation.send(welcome, state.ring_fd(), socket, *peer);
  });
  if (queued != 0) peer->mark_written_later(queued);
}

}  // namespace

void answer_hello(ProducerState& state, os::Socket& socket, const ring::Hello& hello) {
  if (hello.role == ring::Role::observer) {
    (void)socket.send(ring::encode(ring::Report{state.stats()}));
  } else {
    admit(state, socket, hello);
  }
}

}  // namespace cudaring::producer
