#pragma once

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/scope_exit.hpp"

namespace cudaring::os {

/// Starts a named thread that takes no signals, so that those reach the application's threads.
template <class Body>
std::thread start_thread(const char* name, Body body) {
  // The thread inherits this mask. Were it to set its own, a signal could come first.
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
    fail(ErrorCode::out_of_resources, "Cannot start a thread (", error.what(),
         "). Raise `ulimit -u`, or the container's limit on processes");
  }
}

/// Joins the thread, unless this is that thread, in a callback. Its body then has to keep alive
/// what it uses.
inline void finish_thread(std::thread& thread) noexcept {
  if (!thread.joinable()) return;
  never_throw(
      [&] { thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join(); });
}

}  // namespace cudaring::os
