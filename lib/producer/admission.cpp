#include "producer/admission.hpp"

#include <array>
#include <cerrno>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::producer {
namespace {

void check_terms(const ProducerOptions& options, const ring::Hello& hello) {
  const ring::Terms& terms = hello.terms;
  if (hello.role != ring::Role::consumer || terms.delivery > Delivery::lossless) {
    fail(ErrorCode::incompatible,
         "It asks for something that this producer's release lacks. Upgrade the producer");
  }
  const auto in_range = [](uint32_t count) { return count > 0 && count <= limits::slots; };
  if (!in_range(terms.queue_length()) || !in_range(terms.max_held)) {
    violation("it asks for an impossible number of frames");
  }
  // Decoding escapes a byte as \xNN, so a legal name can be four times as long.
  if (hello.name.size() > 4 * limits::name_bytes) violation("its name is too long");
  if (terms.lossless() && !options.allow_lossless) {
    fail(ErrorCode::refused,
         "The producer allows no lossless consumer. Use another delivery, or set allow-lossless on "
         "the producer");
  }
}

/// The Welcome, except for the clocks and the first sequence number, which are read at admission.
ring::Welcome make_welcome(const ProducerState& state, const ring::Hello& hello, uint32_t version) {
  ring::Welcome welcome{.version = version,
                        .features = hello.features & ring::known_features,
                        .stream_id = state.stream_id(),
                        .max_slots = state.options().max_slots,
                        .memory = state.backend().memory(),
                        .sync_mode = state.options().sync_mode};
  if (const int device = state.backend().device(); device >= 0) {
    // Under MIG, a consumer of the first release expects the UUID that its own cuda.h would give.
    welcome.gpu_uuid =
        cuda::uuid_of(device, CUDA_VERSION < 13000 ? cuda::UuidOf::card : cuda::UuidOf::instance);
    welcome.gpu_instance_uuid = cuda::uuid_of(device);
    welcome.gpu_name = cuda::name_of(device);
  }
  return welcome;
}

void admit(ProducerState& state, os::Socket& socket, const ring::Hello& hello, uint32_t version) {
  check_terms(state.options(), hello);
  const size_t page_size = round_up(ring::Page::size(hello.terms.cell_count()), os::page_size());
  os::SharedMemory page("cudaring-page", page_size, os::Access::read_write);
  auto [doorbell, their_doorbell] = os::Doorbell::make();
  socket.deepen_send_queue();

  const auto mapping = std::make_shared<const os::Mapping>(std::move(page.mapping));
  const auto peer =
      std::make_shared<Peer>(hello.name, control::ProducerDoorbell(mapping, std::move(doorbell)));
  peer->signaller = state.backend().signaller();
  if (peer->signaller) peer->timeline = peer->signaller->attach(mapping);

  ring::Welcome welcome = make_welcome(state, hello, version);
  const std::array fds{state.ring_fd(), page.fd.get(), their_doorbell.get()};
  state.admit(peer, hello.terms, [&](uint64_t first_sequence) -> size_t {
    welcome.clocks = Clocks::now();
    welcome.first_sequence = first_sequence;
    if (const auto message = ring::encode(welcome); !socket.send(message, fds)) {
      if (errno == EPIPE || errno == ECONNRESET) return 0;
      fail_errno("sending file descriptors");
    }
    probe::step("producer.welcomed");
    peer->socket = std::move(socket);
    return fds.size();
  });
}

}  // namespace

void answer_hello(ProducerState& state, os::Socket& socket, const ring::Hello& hello,
                  uint32_t version) {
  if (hello.role == ring::Role::observer) {
    (void)socket.send(ring::encode(ring::Report{state.stats()}));
  } else {
    admit(state, socket, hello, version);
  }
}

}  // namespace cudaring::producer
