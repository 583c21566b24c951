#include "link/consumer_events.hpp"

#include "base/fail.hpp"

namespace cudaring::link {
namespace {

using Kind = ConsumerEvent::Kind;

std::string name_unfinished(const std::vector<uint64_t>& frames) {
  std::string text;
  for (const uint64_t sequence : frames) {
    text += fmt::format("{}{}", text.empty() ? ". Unfinished frames, which may be torn: " : ", ",
                        sequence);
  }
  return text;
}

}  // namespace

ConsumerEvent connected_event(const std::string& address, const Link& link) {
  return {Kind::connected, link.stream_id, "Connected to the producer at " + printable(address)};
}

ConsumerEvent torn_event(const std::string& address, const Link& link, std::vector<uint64_t> torn) {
  return {Kind::unfinished, link.stream_id,
          fmt::format("The producer at {} has lost the source of frames that it passed on{}",
                      printable(address), name_unfinished(torn)),
          std::move(torn)};
}

ConsumerEvent ended_event(const std::string& address, const Link& link, const Outcome& outcome) {
  std::string message = fmt::format("The producer at {} ended", printable(address));
  if (outcome.lost) {
    message = fmt::format("Lost the producer at {}: {}", printable(address), outcome.reason);
  } else if (link.has_left()) {
    message = "Left the producer at " + printable(address);
  }
  return {outcome.lost ? Kind::lost : Kind::disconnected, link.stream_id,
          message + name_unfinished(outcome.unfinished), outcome.unfinished};
}

void ConsumerEvents::start(std::shared_ptr<void> owner) {
  if (!on_event_) return;
  task_.start([this, owner = std::move(owner)] {
    deliver_one();
    return Deadline();
  });
}

void ConsumerEvents::post(ConsumerEvent event) {
  if (!on_event_) return;
  const Lock lock(mutex_);
  queue_.push_back(std::move(event));
  ++unhandled_;
  task_.signal();
}

bool ConsumerEvents::deliver_one() {
  Lock lock(mutex_);
  if (queue_.empty()) return false;
  const ConsumerEvent event = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();
  never_throw([&] { on_event_(event); });
  (--unhandled_ > 0 ? task_ : poster_).signal();
  return true;
}

void ConsumerEvents::flush() {
  finish();
  while (deliver_one()) continue;
}

}  // namespace cudaring::link
