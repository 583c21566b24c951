#include "link/control_thread.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace cudaring::control {
namespace {

using namespace std::chrono_literals;

/// How often sending to a stalled consumer is retried. No event tells when it has read its socket.
constexpr auto send_period = 10ms;

/// An honest consumer sends only its Goodbye.
constexpr uint32_t max_messages = 64;

}  // namespace

std::shared_ptr<ControlThread> ControlThread::start(std::shared_ptr<ProducerBase> state,
                                                    Options options) {
  auto self = std::make_shared<ControlThread>(std::move(state), std::move(options));
  self->thread_.start("cudaring-serve", [self] { self->run(); });
  return self;
}

ControlThread::ControlThread(std::shared_ptr<ProducerBase> state, Options options)
    : state_(std::move(state)),
      options_(std::move(options)),
      acceptor_(std::in_place, options_.address, state_->access().permissions, state_->events(),
                options_.answer) {}

void ControlThread::stop() noexcept {
  stopping_ = true;
  state_->events().wakeup().signal();
  join();
  acceptor_.reset();
}

void ControlThread::run() {
  const auto& on_event = options_.on_event;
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
  const Peers peers = state_->peers();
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
  acceptor_->set_permissions(state_->access().permissions);
  acceptor_->handle_poll(std::span(fds).subspan(1 + peers.size()));
  next_chores_ = options_.do_chores();
}

void ControlThread::read_messages(Peer& peer) {
  try {
    while (const auto datagram = peer.socket.receive(ring::max_message_bytes, 0)) {
      if (++peer.messages_read > max_messages) violation("it floods its socket");
      const ring::Message message = ring::decode(datagram->bytes);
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

void ControlThread::shut_down(const Error& error) {
  acceptor_.reset();
  state_->shut_down(error);
}

}  // namespace cudaring::control
