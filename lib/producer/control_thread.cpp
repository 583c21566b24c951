#include "producer/control_thread.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "producer/admission.hpp"

namespace cudaring::producer {
namespace {

using namespace std::chrono_literals;

/// How often the GPU is checked and spare slots are looked for, while the producer is active.
constexpr auto chores_period = 50ms;

/// How often sending to a stalled consumer is retried. No event tells when it has read its socket.
constexpr auto send_period = 10ms;

/// An honest consumer sends only its Goodbye. A release that sends many needs a feature bit.
constexpr uint32_t max_messages = 64;

}  // namespace

std::shared_ptr<ControlThread> ControlThread::start(std::shared_ptr<ProducerState> state,
                                                    const os::Address& address) {
  auto self = std::make_shared<ControlThread>(std::move(state), address);
  self->thread_.start("cudaring-serve", [self] { self->run(); });
  return self;
}

ControlThread::ControlThread(std::shared_ptr<ProducerState> state, const os::Address& address)
    : state_(std::move(state)),
      acceptor_(std::in_place, address, state_->options().permissions, state_->events(),
                std::bind_front(answer_hello, std::ref(*state_))) {}

void ControlThread::stop() noexcept {
  stopping_ = true;
  state_->events().wakeup().signal();
  join();
  acceptor_.reset();
}

void ControlThread::run() {
  const auto& on_event = state_->options().on_event;
  while (!stopping_ && acceptor_) {
    try {
      poll_once();
    } catch (const Error& error) {
      shut_down(error);
    } catch (const std::exception& error) {
      shut_down(Error(ErrorCode::system, error.what()));
    }
    for (const ProducerEvent& event : state_->events().take()) {
      if (on_event && !stopping_) never_throw([&] { on_event(event); });
    }
  }
}

void ControlThread::poll_once() {
  const os::Wakeup& wakeup = state_->events().wakeup();
  const Peers peers = state_->consumers();
  std::vector<pollfd> fds{{wakeup.fd(), POLLIN, 0}};
  for (const auto& peer : peers) fds.push_back({peer->socket.fd(), POLLIN, 0});
  const Deadline acceptor_due = acceptor_->prepare_poll(fds);

  os::wait(fds, std::min({next_chores_, next_send_, acceptor_due}));
  if (fds[0].revents != 0) wakeup.clear();

  next_send_ = {};
  for (size_t i = 0; i < peers.size(); ++i) {
    const short events = fds[1 + i].revents;
    if (events != 0) read_messages(*peers[i]);
    if (state_->tend(*peers[i], (events & POLLHUP) != 0)) next_send_ = Deadline(send_period);
  }
  acceptor_->handle_poll(std::span(fds).subspan(1 + peers.size()));
  if (next_chores_.passed()) do_chores();
  if (state_->is_active()) next_chores_ = std::min(next_chores_, Deadline(chores_period));
}

void ControlThread::read_messages(Peer& peer) {
  try {
    while (const auto packet = peer.socket.receive(ring::max_message_bytes, 0)) {
      if (++peer.messages_read > max_messages) violation("it floods its socket");
      const ring::Message message = ring::decode(packet->bytes);
      if (std::holds_alternative<ring::Goodbye>(message)) {
        state_->let_leave(peer);
      } else if (!std::holds_alternative<ring::Unknown>(message)) {
        violation("it sent an unexpected message");
      }
    }
  } catch (const Error& error) {
    state_->mark_faulty(peer, error);
  }
}

void ControlThread::do_chores() {
  const Backend& backend = state_->backend();
  backend.dispose(state_->remove_spare_slots());
  const ProducerState::Chores chores = state_->chores();
  const bool quiet = std::exchange(activity_seen_, chores.activity) == chores.activity;

  // idle() throws if the CUDA context has failed. The producer then shuts down, since the
  // consumers' streams would otherwise wait for ever.
  const bool gpu_idle = !backend.signaller() || backend.signaller()->idle();
  if (quiet && gpu_idle) state_->rest(chores.activity);

  // A release wakes nobody, so spare slots are looked for until none can turn up.
  next_chores_ = chores.may_have_spare_slots ? Deadline(SlotPool::spare_time) : Deadline();
}

void ControlThread::shut_down(const Error& error) {
  acceptor_.reset();
  const Error failure(error.code(), fmt::format("The producer at {} failed: {}",
                                                state_->options().address, error.what()));
  state_->stop(failure);
  for (const auto& peer : state_->remove_consumers()) control::send_refusal(peer->socket, error);
  state_->events().post({ProducerEvent::Kind::failed, "", failure.what()});
}

}  // namespace cudaring::producer
