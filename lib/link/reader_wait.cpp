#include "link/reader_wait.hpp"

#include "base/probe.hpp"

namespace cudaring::control {
namespace {

constexpr std::chrono::microseconds timer_period{100};

/// The descriptors that the reader sleeps on.
enum Source : uint8_t { wakeup_source = 1, doorbell_source = 2, timer_source = 4 };

void about_to_sleep() {
  probe::step("consumer.sleeping");
}

}  // namespace

ReaderWait::ReaderWait(const ReaderWakeup& wakeup, Timeout busy_poll)
    : wakeup_(wakeup), busy_poll_(busy_poll) {
  if (wakeup_.member()) return;
  sources_.emplace().add(wakeup_.fd(), wakeup_source);
  sources_->add(timer_.emplace().fd(), timer_source);
}

void ReaderWait::listen_to(std::shared_ptr<WatchedConnection> connection) {
  if (connection_ && sources_) sources_->remove(connection_->doorbell().fd());
  connection_ = std::move(connection);
  ++connection_changes_;
  if (connection_ && sources_) sources_->add(connection_->doorbell().fd(), doorbell_source);
}

int ReaderWait::fd() {
  if (!polled_.exchange(true)) wakeup_.signal();  // Ends a nap, which fd() would not show.
  return sources_->fd();
}

void ReaderWait::note_result() {
  if (polled_ && !std::exchange(kept_readable_, true)) wakeup_.signal();
}

bool ReaderWait::can_nap(Need need, Deadline nap_end) const {
  return connection_ && need == Need::news && !polled_ && !nap_end.passed();
}

void ReaderWait::prepare_nap() const {
  connection_->doorbell().header().consumer_napping = ring::Nap::napping;
}

void ReaderWait::nap(Deadline deadline) const {
  about_to_sleep();
  wakeup_.nap(connection_->doorbell().header(), deadline);
}

void ReaderWait::prepare_sleep(Need need) {
  // What ended the last sleep is cleared only now, where the system calls delay no frame.
  const uint32_t ready = std::exchange(ready_sources_, 0);
  if ((ready & wakeup_source) != 0) {
    wakeup_.clear();
    kept_readable_ = false;
  }
  if ((ready & timer_source) != 0) timer_->clear();
  if ((ready & doorbell_source) != 0 && connection_) clear_doorbell();

  if (need == Need::time) {
    timer_->start(timer_period);
  } else if (connection_) {
    connection_->doorbell().arm();
  }
}

void ReaderWait::clear_doorbell() {
  try {
    if (connection_->doorbell().clear()) return;
  } catch (const Error& error) {
    connection_->mark_faulty(error.what());
  }
  if (sources_) sources_->remove(connection_->doorbell().fd());  // It would stay readable for ever.
}

/// False if only the deadline or a signal ended the sleep.
bool ReaderWait::sleep(Deadline deadline) {
  about_to_sleep();
  ready_sources_ = sources_->wait(deadline);
  return ready_sources_ != 0;
}

}  // namespace cudaring::control
