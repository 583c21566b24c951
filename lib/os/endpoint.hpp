#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "os/file_watch.hpp"
#include "os/folder_record.hpp"
#include "os/listener.hpp"

namespace cudaring::os {

/// Keeps listening at an address. If the socket's file is deleted, as cleaners of /tmp do, it makes
/// a new one. For one thread, which polls both descriptors, and calls maintain() after each poll.
class Endpoint {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// The owning thread has to poll `wakeup` too.
  Endpoint(Address address, mode_t permissions, const Wakeup& wakeup, Warn warn);

  [[nodiscard]] Listener& listener() { return *listener_; }
  [[nodiscard]] int watch_fd() const { return watch_->fd(); }

  void set_permissions(mode_t permissions);

  /// When maintain() is due, even if nothing happens.
  [[nodiscard]] Deadline deadline() const { return next_look_; }

  /// `watch_is_readable` is what the poll said of watch_fd().
  void maintain(bool watch_is_readable);

 private:
  enum class State : uint8_t { listening, unreachable, blocked };

  void listen();

  const Address address_;
  mode_t permissions_;
  const Wakeup& wakeup_;
  const Warn warn_;
  std::optional<FolderRecord> folders_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<FileWatch> watch_;
  State state_ = State::listening;
  Deadline next_look_;
};

}  // namespace cudaring::os
