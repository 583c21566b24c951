#pragma once

#include "base/fail.hpp"
#include "link/acceptor.hpp"
#include "link/writing_end.hpp"
#include "os/thread.hpp"

namespace cudaring::link {

/// A producer's background thread. It admits consumers, notices disconnects, and runs on_event. No
/// frame passes through this thread, and it sleeps while the producer is idle.
///
/// `State` is FrameProducerState or PacketProducerState. The former documents the interface.
template <class State>
class ControlThread {
 public:
  /// Listens, and starts the thread.
  static std::shared_ptr<ControlThread> start(std::shared_ptr<State> state,
                                              const os::Address& address) {
    auto self = std::make_shared<ControlThread>(std::move(state), address);
    self->thread_.start("cudaring-serve", [self] { self->run(); });
    return self;
  }

  ControlThread(std::shared_ptr<State> state, const os::Address& address)
      : state_(std::move(state)),
        acceptor_(std::in_place, address, state_->end.access().permissions, state_->end.events,
                  std::bind_front(&ControlThread::answer, this)) {}

  /// Ends the thread and frees the address. Admitted consumers stay in the state.
  void stop() noexcept;

  /// Waits for the thread, which may be closing the producer from a callback.
  void join() noexcept { thread_.join(); }

 private:
  /// How often to retry sending to a stalled consumer. No event signals that it has read its
  /// socket.
  static constexpr std::chrono::milliseconds send_period{10};

  /// Guards against a flood. A well-behaved consumer sends only its Goodbye.
  static constexpr uint32_t max_messages = 64;

  void run();
  void poll_once();
  void read_messages(typename State::Peer& peer);
  void answer(os::Socket& socket, const Hello& hello);
  void shut_down(const Error& error);

  const std::shared_ptr<State> state_;
  std::optional<Acceptor> acceptor_;  // Empty once the producer has stopped or failed.
  Deadline next_chores_;
  Deadline next_send_;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;
};

template <class State>
void ControlThread<State>::stop() noexcept {
  stopping_ = true;
  state_->end.events.wakeup().signal();
  join();
  acceptor_.reset();
}

template <class State>
void ControlThread<State>::run() {
  const auto& on_event = state_->options().on_event;
  while (!stopping_ && acceptor_) {
    try {
      poll_once();
    } catch (const Error& error) {
      shut_down(error);
    } catch (const std::exception& error) {
      shut_down(Error(ErrorCode::system, error.what()));
    }
    for (const ProducerEvent& event : state_->end.events.take()) {
      if (on_event && !stopping_) never_throw([&] { on_event(event); });
    }
  }
}

template <class State>
void ControlThread<State>::poll_once() {
  const os::Wakeup& wakeup = state_->end.events.wakeup();
  const auto peers = state_->peers();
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
  acceptor_->set_permissions(state_->end.access().permissions);
  acceptor_->handle_poll(std::span(fds).subspan(1 + peers.size()));
  next_chores_ = state_->do_chores();
}

template <class State>
void ControlThread<State>::read_messages(typename State::Peer& peer) {
  try {
    while (const auto datagram = peer.socket.receive(max_message_bytes, 0)) {
      if (++peer.messages_read > max_messages) violation("it floods its socket");
      const Message message = decode(datagram->bytes);
      if (std::holds_alternative<Goodbye>(message)) {
        state_->let_leave(peer);
      } else if (!std::holds_alternative<Unknown>(message)) {
        violation("it sent an unexpected message");
      }
    }
  } catch (const Error& error) {
    const Lock lock(state_->end.mutex);
    state_->end.mark_faulty(peer, error);
  }
}

template <class State>
void ControlThread<State>::answer(os::Socket& socket, const Hello& hello) {
  if (hello.role == Role::observer) return (void)socket.send(encode(Report{state_->stats()}));
  check_hello(hello, State::role, state_->end.access().allow_lossless);
  state_->admit(socket, hello);
}

/// Stops the producer, disconnects the consumers and posts the `failed` event.
template <class State>
void ControlThread<State>::shut_down(const Error& error) {
  acceptor_.reset();
  WritingEnd& end = state_->end;
  const Error failure(error.code(), fmt::format("The producer at {} failed: {}",
                                                end.printable_address, error.what()));
  end.stop(failure);
  for (const auto& peer : state_->remove_consumers()) send_refusal(peer->socket, error);
  end.events.post({ProducerEvent::Kind::failed, "", failure.what()});
}

}  // namespace cudaring::link
