#include "producer/server.hpp"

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

std::shared_ptr<Server> Server::start(const std::shared_ptr<Hub>& hub) {
  auto server = std::make_shared<Server>(hub);
  server->thread_.start("cudaring-serve", [server] { server->run(); });
  return server;
}

Server::Server(std::shared_ptr<Hub> hub)
    : hub_(std::move(hub)),
      endpoint_(std::in_place, hub_->address, hub_->options.permissions, hub_->server_wakeup,
                [this](const std::string& text) {
                  const std::scoped_lock lock(hub_->mutex);
                  hub_->report({Kind::warning, "", text});
                }) {}

void Server::stop() noexcept {
  stopping_ = true;
  hub_->server_wakeup.signal();
  join();
  strangers_.clear();
  endpoint_.reset();
}

void Server::run() {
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

void Server::serve() {
  Deadline deadline = std::min({next_housekeeping_, next_send_, endpoint_->deadline()});
  const bool accepting = accept_again_.passed();
  if (!accepting) deadline = std::min(deadline, accept_again_);
  if (!strangers_.empty()) deadline = std::min(deadline, strangers_.front().deadline);

  std::vector<pollfd> fds{{hub_->server_wakeup.fd(), POLLIN, 0},
                          {accepting ? endpoint_->listener().fd() : -1, POLLIN, 0},
                          {endpoint_->watch_fd(), POLLIN, 0}};
  const size_t first_peer = fds.size();
  std::unique_lock lock(hub_->mutex);
  const Peers peers = hub_->peers;
  for (const auto& peer : peers) fds.push_back({peer->socket.fd(), POLLIN, 0});
  lock.unlock();
  for (const Stranger& stranger : strangers_) fds.push_back({stranger.socket.fd(), POLLIN, 0});

  os::wait(fds, deadline);
  if (fds[0].revents != 0) hub_->server_wakeup.clear();

  next_send_ = {};
  lock.lock();
  for (size_t i = 0; i < peers.size(); ++i) {
    Peer& peer = *peers[i];
    const short events = fds[first_peer + i].revents;
    if (events != 0) read_messages(peer);
    if (!resume_sending(peer)) next_send_ = Deadline(send_period);
    if ((events & POLLHUP) != 0 || !peer.fault.empty()) remove(peer);
  }
  if (hub_->server_watches_gpu && !std::exchange(watching_gpu_, true)) {
    next_housekeeping_ = Deadline(watch_period);
  }
  lock.unlock();

  std::erase_if(strangers_, [&](Stranger& stranger) {
    return greet(stranger.socket) || stranger.deadline.passed();
  });
  if (fds[1].revents != 0) accept_strangers();
  endpoint_->maintain(fds[2].revents != 0);
  if (next_housekeeping_.passed()) keep_house();
}

void Server::accept_strangers() {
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
bool Server::greet(os::Socket& socket) {
  try {
    const std::optional<os::Packet> packet = socket.receive(ring::max_message_bytes, 0);
    if (!packet) return socket.hung_up();
    answer_hello(*hub_, socket, packet->bytes);
  } catch (const Error& error) {
    turn_away(socket, error);
  }
  return true;
}

void Server::turn_away(const os::Socket& socket, const Error& reason) {
  send_refusal(socket, reason);
  if (!warn_again_.passed()) return;  // A flood must not fill the application's log.
  warn_again_ = Deadline(100ms);
  const std::scoped_lock lock(hub_->mutex);
  hub_->report(
      {Kind::warning, "",
       concat("Refused a connection to ", printable(hub_->options.address), ": ", reason.what())});
}

/// Says whether nothing is left to send.
bool Server::resume_sending(Peer& peer) {
  peer.slots.update_unread();
  if (!peer.slots.send_removals()) hub_->note_send_error(peer);
  hub_->offer_backlog(peer, SlotSender::Urgency::can_wait);
  return !peer.slots.has_unsent_removals() && peer.account->backlog.empty();
}

void Server::read_messages(Peer& peer) {
  try {
    while (const auto packet = peer.socket.receive(ring::max_message_bytes, 0)) {
      if (++peer.messages > max_messages) violation("it floods its socket");
      const ring::Message message = ring::decode(packet->bytes);
      if (std::holds_alternative<ring::Unknown>(message)) continue;
      if (!std::holds_alternative<ring::Goodbye>(message)) {
        violation("it sent an unexpected message");
      }
      if (peer.account->leaving) continue;
      hub_->report({Kind::consumer_disconnected, peer.name, "it left"});
      hub_->ledger.leave(*peer.account);
      hub_->note_activity();
      hub_->notify_waiters();
    }
  } catch (const Error& error) {
    hub_->condemn(peer, error);
  }
}

void Server::remove(Peer& peer) {
  const std::string who =
      concat("Consumer \"", peer.name, "\" of ", printable(hub_->options.address));
  if (!peer.fault.empty()) {
    for (const uint32_t slot : hub_->ledger.slots_of(*peer.account)) hub_->pool.abandon(slot);
    send_refusal(peer.socket,
                 Error(ErrorCode::protocol, concat("it threw this consumer out, as ", peer.fault)));
    hub_->report({Kind::warning, peer.name, concat(who, " was thrown out: ", peer.fault)});
  } else if (peer.paces()) {
    hub_->report({Kind::warning, peer.name,
                  concat(who, " was lossless and died. The stream goes on without it")});
  }
  if (!peer.account->leaving) {
    hub_->report(
        {Kind::consumer_disconnected, peer.name, peer.fault.empty() ? "it died" : peer.fault});
  }
  hub_->ledger.remove(*std::exchange(peer.account, nullptr));
  std::erase_if(hub_->peers, [&](const auto& other) { return other.get() == &peer; });
  hub_->note_activity();
  hub_->notify_waiters();
}

void Server::keep_house() {
  std::unique_lock lock(hub_->mutex);
  hub_->collect_all();
  SlotRecords spare = hub_->remove_spare_slots();
  const bool quiet = std::exchange(sequence_seen_, hub_->last_sequence) == hub_->last_sequence;
  lock.unlock();
  hub_->dispose(std::move(spare));

  // A context that fails with signals pending would leave the consumers' streams waiting.
  const bool gpu_idle = !hub_->signaller || hub_->signaller->idle();

  lock.lock();
  if (quiet && gpu_idle && sequence_seen_ == hub_->last_sequence) {
    hub_->server_watches_gpu = watching_gpu_ = false;
  }
  if (watching_gpu_) {
    next_housekeeping_ = Deadline(watch_period);
  } else {
    // A release wakes nobody, so spare slots are looked for until none can turn up.
    next_housekeeping_ = hub_->pool.may_have_spare() ? Deadline(SlotPool::spare_time) : Deadline();
  }
  for (const auto& peer : hub_->peers) {
    if (peer->slots.has_unsent_removals()) next_send_ = Deadline(send_period);
  }
}

void Server::shut_down(const Error& error) {
  strangers_.clear();
  endpoint_.reset();
  const Error failure(error.code(),
                      concat("The producer at ", hub_->options.address, " failed: ", error.what()));
  Peers peers;  // Hung up on when this goes, after the lock.
  const std::scoped_lock lock(hub_->mutex);
  if (!hub_->stopped) hub_->stopped = failure;
  peers.swap(hub_->peers);
  for (const auto& peer : peers) send_refusal(peer->socket, error);
  hub_->report({Kind::failed, "", failure.what()});
  hub_->notify_waiters();
}

void Server::report_events() {
  std::unique_lock lock(hub_->mutex);
  const std::vector<ProducerEvent> events = std::exchange(hub_->events, {});
  lock.unlock();
  for (const ProducerEvent& event : events) {
    if (hub_->options.on_event && !stopping_) never_throw([&] { hub_->options.on_event(event); });
  }
}

}  // namespace cudaring::producer
