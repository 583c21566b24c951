#include "producer/control_thread.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "producer/admission.hpp"
#include "ring/messages.hpp"

namespace cudaring::producer {
namespace {

using namespace std::chrono_literals;
using Kind = ProducerEvent::Kind;

constexpr size_t max_strangers = 32;
constexpr auto hello_time = 2s;
constexpr auto watch_period = 50ms;

/// No event tells when a stalled consumer has read its socket, so this often the sending is tried.
constexpr auto send_period = 10ms;

/// An honest consumer sends one. Anything chattier needs a feature bit first.
constexpr uint32_t max_messages = 64;

}  // namespace

std::shared_ptr<ControlThread> ControlThread::start(const std::shared_ptr<ProducerState>& state) {
  auto server = std::make_shared<ControlThread>(state);
  server->thread_.start("cudaring-serve", [server] { server->run(); });
  return server;
}

ControlThread::ControlThread(std::shared_ptr<ProducerState> state)
    : state_(std::move(state)),
      endpoint_(std::in_place, state_->address, state_->options.permissions, state_->server_wakeup,
                [this](const std::string& text) {
                  const std::scoped_lock lock(state_->mutex);
                  state_->report({Kind::warning, "", text});
                }) {}

void ControlThread::stop() noexcept {
  stopping_ = true;
  state_->server_wakeup.signal();
  join();
  strangers_.clear();
  endpoint_.reset();
}

void ControlThread::run() {
  while (!stopping_ && endpoint_) {
    try {
      serve();
    } catch (const Error& error) {
      shut_down(error);
    } catch (const std::exception& error) {
      shut_down(Error(ErrorCode::system, error.what()));
    }
    report_events();
  }
}

void ControlThread::serve() {
  Deadline deadline = std::min({next_housekeeping_, next_send_, endpoint_->deadline()});
  const bool accepting = accept_again_.passed();
  if (!accepting) deadline = std::min(deadline, accept_again_);
  if (!strangers_.empty()) deadline = std::min(deadline, strangers_.front().deadline);

  std::vector<pollfd> fds{{state_->server_wakeup.fd(), POLLIN, 0},
                          {accepting ? endpoint_->listener().fd() : -1, POLLIN, 0},
                          {endpoint_->watch_fd(), POLLIN, 0}};
  const size_t first_peer = fds.size();
  std::unique_lock lock(state_->mutex);
  const Peers peers = state_->peers;
  for (const auto& peer : peers) fds.push_back({peer->socket.fd(), POLLIN, 0});
  lock.unlock();
  for (const Stranger& stranger : strangers_) fds.push_back({stranger.socket.fd(), POLLIN, 0});

  os::wait(fds, deadline);
  if (fds[0].revents != 0) state_->server_wakeup.clear();

  next_send_ = {};
  lock.lock();
  for (size_t i = 0; i < peers.size(); ++i) {
    Peer& peer = *peers[i];
    const short events = fds[first_peer + i].revents;
    if (events != 0) read_messages(peer);
    if (!resume_sending(peer)) next_send_ = Deadline(send_period);
    if ((events & POLLHUP) != 0 || !peer.fault.empty()) remove(peer);
  }
  if (state_->server_watches_gpu && !std::exchange(watching_gpu_, true)) {
    next_housekeeping_ = Deadline(watch_period);
  }
  lock.unlock();

  std::erase_if(strangers_, [&](Stranger& stranger) {
    return greet(stranger.socket) || stranger.deadline.passed();
  });
  if (fds[1].revents != 0) accept_strangers();
  endpoint_->maintain(fds[2].revents != 0);
  if (next_housekeeping_.passed()) reclaim_slots();
}

void ControlThread::accept_strangers() {
  // A bounded number, so that a flood cannot keep this thread from the consumers.
  for (size_t count = 0; count < max_strangers / 2 && endpoint_; ++count) {
    std::optional<os::Listener::Arrival> arrival = endpoint_->listener().accept();
    if (!arrival) {
      if (count == 0) accept_again_ = Deadline(10ms);  // Or this would spin until it works.
      return;
    }
    if (arrival->on_last_descriptor) {
      turn_away(arrival->socket, Error(ErrorCode::out_of_resources,
                                       "Out of file descriptors in the producer. Raise its limit "
                                       "with `ulimit -n`"));
    } else if (!greet(arrival->socket)) {
      if (strangers_.size() == max_strangers) strangers_.pop_front();
      strangers_.push_back({std::move(arrival->socket), Deadline(hello_time)});
    }
  }
}

/// Says whether the stranger has been dealt with.
bool ControlThread::greet(os::Socket& socket) {
  try {
    const std::optional<os::Packet> packet = socket.receive(ring::max_message_bytes, 0);
    if (!packet) return socket.hung_up();
    answer_hello(*state_, socket, packet->bytes);
  } catch (const Error& error) {
    turn_away(socket, error);
  }
  return true;
}

void ControlThread::turn_away(const os::Socket& socket, const Error& reason) {
  send_refusal(socket, reason);
  if (!warn_again_.passed()) return;  // A flood must not fill the application's log.
  warn_again_ = Deadline(100ms);
  const std::scoped_lock lock(state_->mutex);
  state_->report({Kind::warning, "",
                  fmt::format("Refused a connection to {}: {}", printable(state_->options.address),
                              reason.what())});
}

/// Says whether nothing is left to send.
bool ControlThread::resume_sending(Peer& peer) {
  peer.slots.update_unread();
  if (!peer.slots.send_removals()) state_->note_send_error(peer);
  state_->offer_backlog(peer, SlotSender::Urgency::can_wait);
  return !peer.slots.has_unsent_removals() && peer.account->backlog.empty();
}

void ControlThread::read_messages(Peer& peer) {
  try {
    while (const auto packet = peer.socket.receive(ring::max_message_bytes, 0)) {
      if (++peer.messages > max_messages) violation("it floods its socket");
      const ring::Message message = ring::decode(packet->bytes);
      if (std::holds_alternative<ring::Unknown>(message)) continue;
      if (!std::holds_alternative<ring::Goodbye>(message)) {
        violation("it sent an unexpected message");
      }
      if (peer.account->leaving) continue;
      state_->report({Kind::consumer_disconnected, peer.name, "it left"});
      state_->ledger.leave(*peer.account);
      state_->note_activity();
      state_->notify_waiters();
    }
  } catch (const Error& error) {
    state_->mark_faulty(peer, error);
  }
}

void ControlThread::remove(Peer& peer) {
  const std::string who =
      fmt::format("Consumer \"{}\" of {}", peer.name, printable(state_->options.address));
  if (!peer.fault.empty()) {
    for (const uint32_t slot : state_->ledger.slots_of(*peer.account)) state_->pool.abandon(slot);
    send_refusal(peer.socket, Error(ErrorCode::protocol,
                                    fmt::format("it threw this consumer out, as {}", peer.fault)));
    state_->report(
        {Kind::warning, peer.name, fmt::format("{} was thrown out: {}", who, peer.fault)});
  } else if (peer.paces()) {
    state_->report({Kind::warning, peer.name,
                    fmt::format("{} was lossless and died. The stream goes on without it", who)});
  }
  if (!peer.account->leaving) {
    state_->report(
        {Kind::consumer_disconnected, peer.name, peer.fault.empty() ? "it died" : peer.fault});
  }
  state_->ledger.remove(*std::exchange(peer.account, nullptr));
  std::erase_if(state_->peers, [&](const auto& other) { return other.get() == &peer; });
  state_->note_activity();
  state_->notify_waiters();
}

void ControlThread::reclaim_slots() {
  std::unique_lock lock(state_->mutex);
  state_->collect_all();
  SlotRecords spare = state_->remove_spare_slots();
  const bool quiet = std::exchange(sequence_seen_, state_->last_sequence) == state_->last_sequence;
  lock.unlock();
  state_->dispose(std::move(spare));

  // A context that fails with signals pending would leave the consumers' streams waiting.
  const bool gpu_idle = !state_->signaller || state_->signaller->idle();

  lock.lock();
  if (quiet && gpu_idle && sequence_seen_ == state_->last_sequence) {
    state_->server_watches_gpu = watching_gpu_ = false;
  }
  if (watching_gpu_) {
    next_housekeeping_ = Deadline(watch_period);
  } else {
    // A release wakes nobody, so spare slots are looked for until none can turn up.
    next_housekeeping_ =
        state_->pool.may_have_spare() ? Deadline(SlotPool::spare_time) : Deadline();
  }
  for (const auto& peer : state_->peers) {
    if (peer->slots.has_unsent_removals()) next_send_ = Deadline(send_period);
  }
}

void ControlThread::shut_down(const Error& error) {
  strangers_.clear();
  endpoint_.reset();
  const Error failure(error.code(), fmt::format("The producer at {} failed: {}",
                                                state_->options.address, error.what()));
  Peers peers;  // Hung up on when this goes, after the lock.
  const std::scoped_lock lock(state_->mutex);
  if (!state_->stopped) state_->stopped = failure;
  peers.swap(state_->peers);
  for (const auto& peer : peers) send_refusal(peer->socket, error);
  state_->report({Kind::failed, "", failure.what()});
  state_->notify_waiters();
}

void ControlThread::report_events() {
  std::unique_lock lock(state_->mutex);
  const std::vector<ProducerEvent> events = std::exchange(state_->events, {});
  lock.unlock();
  for (const ProducerEvent& event : events) {
    if (state_->options.on_event && !stopping_)
      never_throw([&] { state_->options.on_event(event); });
  }
}

}  // namespace cudaring::producer
