#include "link/reader_wait.hpp"

#include "base/probe.hpp"

namespace cudaring::link {
namespace {

constexpr std::chrono::microseconds timer_period{100};

/// The descriptors that the reader sleeps on.
enum Source : uint8_t { wakeup_source = 1, doorbell_source = 2, timer_source = 4 };

}  // namespace

ReaderWait::ReaderWait(const ReaderWakeup& wakeup, Timeout busy_poll)
    : wakeup_(wakeup), busy_poll_(busy_poll) {
  if (wakeup_.member()) return;
  sources_.emplace().add(wakeup_.fd(), wakeup_source);
  sources_->add(timer_.emplace().fd(), timer_source);
}

void ReaderWait::listen_to(std::shared_ptr<Link> link) {
  if (link_ && sources_) sources_->remove(link_->doorbell.fd());
  link_ = std::move(link);
  call_.prepared_for.reset();
  call_.is_armed = false;
  if (link_ && sources_) sources_->add(link_->doorbell.fd(), doorbell_source);
}

int ReaderWait::fd() {
  if (!polled_.exchange(true)) wakeup_.signal();  // Ends a futex wait, which fd() would miss.
  return sources_->fd();
}

void ReaderWait::note_result() {
  if (polled_ && !std::exchange(kept_readable_, true)) wakeup_.signal();
}

void ReaderWait::begin(Deadline deadline) {
  call_ = {.deadline = deadline};
  if (busy_poll_ > Timeout(0)) call_.spin_end = std::min(deadline, Deadline(busy_poll_));
}

bool ReaderWait::wait_for(Need need) {
  if (call_.spin_end && !call_.spin_end->passed()) {
    pause_cpu();
    return true;
  }
  // Ask to be woken, then make one more attempt, so that nothing can come unseen in between.
  if (std::exchange(call_.prepared_for, need) != need && prepare(need)) return true;
  call_.prepared_for.reset();
  if (!sources_) {
    if (need == Need::time) wakeup_.signal();
    return false;
  }
  return !call_.is_out_of_time && sleep();
}

/// Asks to be woken. False in a WaitGroup if there is no link, or its doorbell is already armed.
bool ReaderWait::prepare(Need need) {
  if (!sources_) {
    if (!link_ || std::exchange(call_.is_armed, true)) return false;
    clear_doorbell();
    const bool is_small = wakeup_.member().group->is_small;
    link_->doorbell.arm(is_small ? Sleep::until_alert : Sleep::until_offer);
    return true;
  }
  if (!call_.nap_end) call_.nap_end = std::min(call_.deadline, Deadline(nap_time));
  call_.naps = link_ && need == Need::news && !polled_ && !call_.nap_end->passed();
  if (call_.naps) {
    link_->doorbell.header().consumer_napping = Nap::napping;
  } else {
    prepare_sleep(need);
  }
  return true;
}

void ReaderWait::prepare_sleep(Need need) {
  // Clear the sources that ended the last sleep only now, when the system calls delay no frame.
  const uint32_t ready = std::exchange(ready_sources_, 0);
  if ((ready & wakeup_source) != 0) {
    wakeup_.clear();
    kept_readable_ = false;
  }
  if ((ready & timer_source) != 0) timer_->clear();
  if ((ready & doorbell_source) != 0 && link_) clear_doorbell();

  if (need == Need::time) {
    timer_->start(timer_period);
  } else if (link_) {
    link_->doorbell.arm(Sleep::until_offer);
  }
}

void ReaderWait::clear_doorbell() {
  try {
    if (link_->doorbell.clear()) return;
  } catch (const Error& error) {
    link_->mark_faulty(error.what());
  }
  if (sources_) sources_->remove(link_->doorbell.fd());  // It would stay readable for ever.
}

/// False if the deadline has passed, and nothing came.
bool ReaderWait::sleep() {
  probe::step("consumer.sleeping");
  if (call_.naps) {
    wakeup_.nap(link_->doorbell.header(), call_.nap_end.value_or(call_.deadline));
    return true;
  }
  ready_sources_ = sources_->wait(call_.deadline);
  // An event at the deadline gets one more attempt, which also leaves fd() unreadable.
  call_.is_out_of_time = call_.deadline.passed();
  return ready_sources_ != 0 || !call_.is_out_of_time;
}

}  // namespace cudaring::link
