#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/scope_exit.hpp"

namespace cudaring::os {

/// pthread_create() gives EAGAIN both at a limit on threads and when it cannot map the stack.
inline bool has_room_for_a_stack() {
  pthread_attr_t defaults;
  size_t size = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &size);
  pthread_attr_destroy(&defaults);
  size += size / 8;  // For its guard pages.
  void* const stack =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return stack != MAP_FAILED && munmap(stack, size) == 0;
}

/// Starts a named thread with signals blocked, so that they reach the application's threads.
template <class Body>
std::thread start_thread(const char* name, Body body) {
  // The thread inherits this mask. If it set its own, a signal could arrive first.
  sigset_t signals;
  sigset_t before;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const ScopeExit restore([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  try {
    return std::thread([name, body = std::move(body)]() mutable {
      pthread_setname_np(pthread_self(), name);
      never_throw(body);
    });
  } catch (const std::system_error& error) {
    fail(ErrorCode::out_of_resources, "Cannot start a thread ({}). {}", error.what(),
         has_room_for_a_stack()
             ? "Raise `ulimit -u`, or the container's limit on processes"
             : "There is no room for its stack. Raise `ulimit -v`, or lower `ulimit -s`");
  }
}

}  // namespace cudaring::os
