#pragma once

#include <filesystem>
#include <string>

#include "os/socket.hpp"

namespace cudaring::os {

/// The path of a Unix socket. A relative one keeps its meaning when the working directory changes.
class Address {
 public:
  /// Throws unless `text` can name a socket.
  explicit Address(std::string text);

  /// As the user wrote it, for messages.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Both return 0 or an errno value.
  [[nodiscard]] int connect(const Socket& socket) const;
  [[nodiscard]] int bind(const Socket& socket) const;

 private:
  template <class Call>
  int call_with_name(const Socket& socket, Call call) const;

  std::string text_;
  std::filesystem::path path_;  // Absolute.
};

}  // namespace cudaring::os
