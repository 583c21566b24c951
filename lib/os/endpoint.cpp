#include "os/endpoint.hpp"

#include <sys/stat.h>

#include "base/fail.hpp"

namespace cudaring::os {
namespace {

/// How often the socket's file is checked where there is no watch, and listening is tried again.
/// The first try waits this long too, so that an `rm -r` of the folder can finish.
constexpr std::chrono::milliseconds look_period{500};

}  // namespace

Endpoint::Endpoint(Address address, mode_t permissions, const Task& owner, Warn warn)
    : address_(std::move(address)),
      permissions_(permissions),
      owner_(owner),
      warn_(std::move(warn)) {
  listen();
}

void Endpoint::listen() {
  if (folders_) folders_->restore();
  listener_ = std::make_unique<Listener>(address_, permissions_);
  folders_.emplace(address_.path().parent_path());
  watch_ = std::make_unique<FileWatch>(address_.path(), owner_);
  state_ = State::listening;
  next_look_ = Deadline(Timeout(0));  // The file may have gone before the watch began.
}

void Endpoint::set_permissions(mode_t permissions) {
  if (std::exchange(permissions_, permissions) == permissions || !listener_->reachable()) return;
  if (chmod(address_.path().c_str(), permissions) != 0) {
    warn_(fmt::format("Cannot change the permissions of {}: {}", printable(address_.text()),
                      std::generic_category().message(errno)));
  }
}

void Endpoint::maintain() {
  if (listener_->reachable()) {
    state_ = State::listening;
    next_look_ = watch_->is_active() ? Deadline() : Deadline(look_period);
    return;
  }
  if (state_ != State::listening && !next_look_.passed()) return;
  next_look_ = Deadline(look_period);

  const std::string deleted =
      fmt::format("The socket {} was deleted. ", printable(address_.text()));
  if (state_ == State::listening) {
    state_ = State::unreachable;
    return;
  }
  try {
    listen();
    warn_(deleted + "The producer listens there again");
  } catch (const Error& error) {
    if (std::exchange(state_, State::blocked) == State::blocked) return;
    warn_(fmt::format("{}No new consumer can join until the producer can listen there again. {}",
                      deleted, error.what()));
  }
}

}  // namespace cudaring::os
