#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

#include "base/fail.hpp"

namespace cudaring::os {

/// Starts a named thread that takes no signals, so that those reach the application's threads.
template <class Body>
std::thread start_thread(const char* name, Body body) {
  return std::thread([name, body = std::move(body)]() mutable {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    pthread_setname_np(pthread_self(), name);
    never_throw(body);
  });
}

/// Joins the thread, unless this is that thread, in a callback. Its body then has to keep alive
/// what it uses.
inline void finish_thread(std::thread& thread) noexcept {
  if (!thread.joinable()) return;
  never_throw(
      [&] { thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join(); });
}

}  // namespace cudaring::os
