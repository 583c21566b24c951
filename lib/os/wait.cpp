#include "os/wait.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/fail.hpp"

namespace cudaring::os {
namespace {

void read_counter(const Fd& fd) noexcept {
  eventfd_t count = 0;
  eventfd_read(fd.get(), &count);
}

timespec to_timespec(Timeout time) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.count(), (time - seconds).count()};
}

void add_to(const Fd& set, int fd, uint32_t events, uint64_t tag) {
  epoll_event event{.events = events, .data = {.u64 = tag}};
  if (epoll_ctl(set.get(), EPOLL_CTL_ADD, fd, &event) == 0) return;
  if (errno == ENOSPC)
    fail(ErrorCode::out_of_resources, "Out of epoll watches. Raise fs.epoll.max_user_watches");
  fail_errno("epoll_ctl");
}

}  // namespace

void wait(std::span<pollfd> fds, Deadline deadline) {
  for (pollfd& fd : fds) fd.revents = 0;
  if (poll(fds.data(), fds.size(), deadline.poll_ms()) < 0 && errno != EINTR) fail_errno("poll");
}

void futex_wait(std::atomic<uint32_t>& word, uint32_t value, Deadline deadline) noexcept {
  const timespec timeout = to_timespec(deadline.remaining());
  syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout);  // The caller rechecks in any case.
}

void futex_wake(std::atomic<uint32_t>& word) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE, 1);
}

uint32_t current_core() noexcept {
  return static_cast<uint32_t>(sched_getcpu());
}

Wakeup::Wakeup() : fd_(Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

void Wakeup::signal() const noexcept {
  eventfd_write(fd(), 1);
}

void Wakeup::clear() const noexcept {
  read_counter(fd_);
}

short Wakeup::sleep(Deadline deadline, int other, short events) const {
  std::array<pollfd, 2> fds{{{fd(), POLLIN, 0}, {other, events, 0}}};
  wait(fds, deadline);
  if (fds[0].revents != 0) clear();
  return fds[1].revents;
}

Timer::Timer()
    : fd_(Fd::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                      "timerfd_create")) {}

void Timer::start(Timeout delay) const {
  const itimerspec when{.it_value = to_timespec(std::max(delay, Timeout(1)))};  // 0 would stop it.
  if (timerfd_settime(fd(), 0, &when, nullptr) != 0) fail_errno("timerfd_settime");
}

void Timer::clear() const noexcept {
  read_counter(fd_);
}

ReadySet::ReadySet() : fd_(Fd::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {}

void ReadySet::add(int fd, uint32_t tag) const {
  add_to(fd_, fd, EPOLLIN, tag);
}

void ReadySet::add_edge_triggered(int fd, uint32_t tag) const {
  add_to(fd_, fd, EPOLLIN | EPOLLET, tag);
}

void ReadySet::watch_once(int fd, short events, uint64_t tag) const {
  static_assert(POLLIN == EPOLLIN);
  epoll_event event{.events = static_cast<uint32_t>(events) | EPOLLONESHOT, .data = {.u64 = tag}};
  if (epoll_ctl(fd_.get(), EPOLL_CTL_MOD, fd, &event) != 0) add_to(fd_, fd, event.events, tag);
}

void ReadySet::remove(int fd) const noexcept {
  epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

uint32_t ReadySet::wait(Deadline deadline) const {
  std::array<epoll_event, 4> events{};
  const int count = epoll_wait(fd(), events.data(), events.size(), deadline.poll_ms());
  if (count < 0 && errno != EINTR) fail_errno("epoll_wait");
  uint32_t tags = 0;
  for (int i = 0; i < count; ++i) tags |= static_cast<uint32_t>(events[i].data.u64);
  return tags;
}

std::span<const uint64_t> ReadySet::wait_for_tags(std::span<uint64_t, 64> buffer) const {
  std::array<epoll_event, decltype(buffer)::extent> events;
  const int count = epoll_wait(fd(), events.data(), events.size(), -1);
  if (count < 0 && errno != EINTR) fail_errno("epoll_wait");
  for (int i = 0; i < count; ++i) buffer[i] = events[i].data.u64;
  return buffer.first(std::max(count, 0));
}

void ReadySet::list_readable(size_t most, std::vector<uint32_t>& tags) const {
  std::vector<epoll_event> events(most);
  const int count = epoll_wait(fd(), events.data(), static_cast<int>(most), 0);
  if (count < 0 && errno != EINTR) fail_errno("epoll_wait");
  tags.clear();
  for (int i = 0; i < count; ++i) tags.push_back(static_cast<uint32_t>(events[i].data.u64));
  std::ranges::sort(tags);
}

}  // namespace cudaring::os
