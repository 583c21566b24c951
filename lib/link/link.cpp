#include "link/link.hpp"

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::link {
namespace {

/// Guards against a flood. A well-behaved producer sends at most one message that receive() skips.
constexpr uint32_t max_skipped_messages = 64;

}  // namespace

Link::Link(Admission& admission, size_t page_bytes, std::shared_ptr<const Wakeups> its_wakeups,
           std::shared_ptr<Counters> its_counters, std::function<void()> on_stop)
    : stream_id(admission.welcome.stream_id),
      wakeups(std::move(its_wakeups)),
      counters(std::move(its_counters)),
      doorbell(std::make_shared<const os::Mapping>(
                   admission.fds[1], round_up(page_bytes, os::page_size()), os::Access::read_write),
               os::Doorbell(std::move(admission.fds[2]))),
      on_stop_(std::move(on_stop)),
      socket_(std::move(admission.socket)) {}

int Link::socket_fd() const {
  const Lock lock(mutex);
  return socket_.fd();
}

std::optional<Link::Received> Link::receive() {
  if (socket_.fd() < 0 || !state_.fault.empty()) return std::nullopt;
  while (std::optional<os::Datagram> datagram = socket_.receive(max_message_bytes, 1)) {
    Message message = decode(datagram->bytes);
    const auto* const refusal = std::get_if<Refusal>(&message);
    const auto* const failure = std::get_if<Failure>(&message);
    if (!refusal && !failure && !std::holds_alternative<Unknown>(message)) {
      return Received{std::move(message), std::move(datagram->fds)};
    }
    if (!datagram->fds.empty()) violation("it sent the wrong number of file descriptors");
    if (refusal) violation("{}", refusal->reason.empty() ? "it hung up" : refusal->reason);
    if (failure) {
      cause_of_loss_ = "it failed: " + failure->reason;
      if (cause_of_loss_.ends_with('.')) cause_of_loss_.pop_back();  // It goes inside a sentence.
    }
    if (++skipped_messages_ > max_skipped_messages) violation("it sent an unexpected message");
  }
  return std::nullopt;
}

void Link::stop_taking() {
  if (!std::exchange(state_.is_taking, false)) return;
  on_stop_();
  wakeups->connection_task.signal();
}

void Link::mark_faulty(const std::string& reason) {
  const Lock lock(mutex);
  if (!state_.fault.empty()) return;
  state_.fault = printable(reason);
  stop_taking();
  if (state_.outcome) state_.outcome = {.lost = true, .reason = state_.fault};
  wakeups->connection_task.signal();
}

bool Link::is_faulty() const {
  const Lock lock(mutex);
  return !state_.fault.empty();
}

void Link::leave() {
  const Lock lock(mutex);
  if (std::exchange(state_.has_left, true)) return;
  stop_taking();
  say_goodbye();
  probe::step("consumer.said-goodbye");
}

bool Link::has_left() const {
  const Lock lock(mutex);
  return state_.has_left;
}

void Link::say_goodbye() {
  // If this fails, the producer has gone and needs no goodbye.
  if (!std::exchange(said_goodbye_, true)) (void)socket_.send(encode(Goodbye{}));
}

Outcome Link::end(bool is_complete, std::vector<uint64_t> unfinished) {
  const bool has_fault = !state_.fault.empty();
  if (has_fault) say_goodbye();
  wakeups->reader.signal();
  return state_.outcome.emplace(Outcome{.lost = has_fault || (!is_complete && socket_.hung_up()),
                                        .reason = has_fault ? state_.fault : cause_of_loss_,
                                        .unfinished = std::move(unfinished)});
}

std::optional<Outcome> Link::outcome() const {
  const Lock lock(mutex);
  return state_.outcome;
}

void Link::close_descriptors() {
  socket_ = {};
  doorbell.close();
}

}  // namespace cudaring::link
