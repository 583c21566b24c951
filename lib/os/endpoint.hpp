#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/deadline.hpp"
#include "os/file_watch.hpp"
#include "os/folder_record.hpp"
#include "os/listener.hpp"

namespace cudaring::os {

/// Keeps listening at an address. If the socket's file is deleted, as cleaners of /tmp do, it makes
/// a new one. For one task, which watches the listener, and calls maintain() in each turn.
class Endpoint {
 public:
  using Warn = std::function<void(const std::string&)>;

  Endpoint(Address address, mode_t permissions, const Task& owner, Warn warn);

  [[nodiscard]] Listener& listener() { return *listener_; }

  void set_permissions(mode_t permissions);

  /// When maintain() is due, even if nothing happens.
  [[nodiscard]] Deadline deadline() const { return next_look_; }

  void maintain();

 private:
  enum class State : uint8_t { listening, unreachable, blocked };

  void listen();

  const Address address_;
  mode_t permissions_;
  const Task& owner_;
  const Warn warn_;
  std::optional<FolderRecord> folders_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<FileWatch> watch_;
  State state_ = State::listening;
  Deadline next_look_;
};

}  // namespace cudaring::os
