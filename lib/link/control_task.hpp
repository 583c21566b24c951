#pragma once

#include "base/fail.hpp"
#include "link/acceptor.hpp"
#include "link/writing_end.hpp"
#include "os/wait.hpp"

namespace cudaring::link {

/// A producer's background work. It admits consumers, notices disconnects, and runs on_event. No
/// frame passes through this task, and it takes no turn while the producer is idle.
///
/// `State` is FrameProducerState or PacketProducerState. The former documents the interface.
template <class State>
class ControlTask {
 public:
  /// Listens, and starts the task.
  static std::shared_ptr<ControlTask> start(std::shared_ptr<State> state,
                                            const os::Address& address) {
    auto self = std::make_shared<ControlTask>(std::move(state), address);
    self->task().start([self] { return self->take_turn(); });
    return self;
  }

  ControlTask(std::shared_ptr<State> state, const os::Address& address)
      : state_(std::move(state)),
        acceptor_(std::in_place, address, state_->listens(), state_->end.access().permissions,
                  state_->end.events, std::bind_front(&ControlTask::answer, this)) {}

  /// Ends the task and frees the address. Admitted consumers stay in the state.
  void stop() noexcept;

  /// Waits for a running turn, which may be closing the producer from a callback.
  void join() noexcept { task().finish(); }

 private:
  /// How often to retry sending to a stalled consumer. No event signals that it has read its
  /// socket.
  static constexpr std::chrono::milliseconds send_period{10};

  /// How often an active producer looks at its address unprompted. No event signals that a folder
  /// above the socket has been moved.
  static constexpr std::chrono::milliseconds stale_time{500};

  /// Guards against a flood. A well-behaved consumer sends only its Goodbye.
  static constexpr uint32_t max_messages = 64;

  [[nodiscard]] const os::Task& task() const { return state_->end.events.task(); }

  Deadline take_turn();
  [[nodiscard]] Deadline serve(Acceptor& acceptor);
  [[nodiscard]] Deadline watch_sockets(Acceptor& acceptor);
  void read_messages(typename State::Peer& peer);
  void answer(os::Socket& socket, const Hello& hello);
  void shut_down(const Error& error);

  const std::shared_ptr<State> state_;
  std::optional<Acceptor> acceptor_;  // Empty once the producer has stopped or failed.
  Deadline sockets_due_;
  Deadline sockets_stale_;  // Brings no turn, so that an idle producer sleeps.
  std::atomic<bool> stopping_ = false;
};

template <class State>
void ControlTask<State>::stop() noexcept {
  stopping_ = true;
  join();
  acceptor_.reset();
}

template <class State>
Deadline ControlTask<State>::take_turn() {
  Deadline next;
  try {
    if (!acceptor_) return {};
    // Most turns are only for the chores, and the sockets would double their cost.
    if (task().was_woken() || std::min(sockets_due_, sockets_stale_).passed()) {
      sockets_due_ = serve(*acceptor_);
      sockets_stale_ = Deadline(stale_time);
    }
    next = std::min(sockets_due_, state_->do_chores());
  } catch (const Error& error) {
    shut_down(error);
  } catch (const std::exception& error) {
    shut_down(Error(ErrorCode::system, error.what()));
  }
  const auto& on_event = state_->options().on_event;
  for (const ProducerEvent& event : state_->end.events.take()) {
    if (on_event && !stopping_) never_throw([&] { on_event(event); });
  }
  return next;
}

/// Handles what has come on the sockets. Returns when that is due again, even if nothing comes.
template <class State>
Deadline ControlTask<State>::serve(Acceptor& acceptor) {
  const auto peers = state_->peers();
  std::vector<pollfd> fds;
  for (const auto& peer : peers) fds.push_back({peer->socket.fd(), POLLIN, 0});
  (void)acceptor.prepare_poll(fds);
  os::wait(fds, Deadline(Timeout(0)));

  Deadline next_send;
  for (size_t i = 0; i < peers.size(); ++i) {
    const short events = fds[i].revents;
    if (events != 0) read_messages(*peers[i]);
    if (state_->tend(*peers[i], (events & POLLHUP) != 0)) next_send = Deadline(send_period);
  }
  acceptor.set_permissions(state_->end.access().permissions);
  acceptor.handle_poll(std::span(fds).subspan(peers.size()));
  return std::min(next_send, watch_sockets(acceptor));
}

/// Returns when the acceptor is due, even if nothing comes.
template <class State>
Deadline ControlTask<State>::watch_sockets(Acceptor& acceptor) {
  for (const auto& peer : state_->peers()) task().watch(peer->socket.fd());
  std::vector<pollfd> fds;
  const Deadline due = acceptor.prepare_poll(fds);
  for (const pollfd& socket : fds) task().watch(socket.fd);
  return due;
}

template <class State>
void ControlTask<State>::read_messages(typename State::Peer& peer) {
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
void ControlTask<State>::answer(os::Socket& socket, const Hello& hello) {
  if (hello.role == Role::observer) return (void)socket.send(encode(Report{state_->stats()}));
  check_hello(hello, State::role, state_->end.access().allow_lossless);
  state_->admit(socket, hello);
}

/// Stops the producer, disconnects the consumers and posts the `failed` event.
template <class State>
void ControlTask<State>::shut_down(const Error& error) {
  acceptor_.reset();
  WritingEnd& end = state_->end;
  const Error failure(error.code(), fmt::format("The producer at {} failed: {}",
                                                end.printable_address, error.what()));
  end.stop(failure);
  for (const auto& peer : state_->remove_consumers()) send_refusal(peer->socket, error);
  end.events.post({ProducerEvent::Kind::failed, "", failure.what()});
}

}  // namespace cudaring::link
