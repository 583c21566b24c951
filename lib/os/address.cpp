#include "os/address.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

#include "base/fail.hpp"

namespace cudaring::os {

namespace fs = std::filesystem;

Address::Address(std::string text) : text_(std::move(text)) {
  if (text_.empty() || text_.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, "The address \"{}\" is not a path", text_);
  }
  check_limit(fmt::format("the length of the address {}", text_), text_.size(),
              limits::address_bytes, "bytes");
  if (const fs::path name = fs::path(text_).filename();
      name.empty() || name == "." || name == "..") {
    fail(ErrorCode::address,
         "The address {} names a folder. End it with the socket's name, and no slash", text_);
  }
  std::error_code error;
  path_ = fs::absolute(text_, error);
  if (error) {
    fail(ErrorCode::address,
         "The address {} is relative, and the working directory cannot be found: {}", text_,
         error.message());
  }
}

template <class Call>
int Address::call_with_name(const Socket& socket, Call call) const {
  std::error_code error;
  std::string name = fs::absolute(text_, error) == path_ ? text_ : path_.string();

  // The absolute path may be too long for sun_path, so reach the folder through /proc/self/fd.
  Fd folder;
  if (name.size() > limits::address_bytes) {
    folder = Fd(open(path_.parent_path().c_str(), O_PATH | O_CLOEXEC));
    if (!folder) return errno;
    name = fmt::format("/proc/self/fd/{}/{}", folder.get(), path_.filename().string());
    if (name.size() > limits::address_bytes) return ENAMETOOLONG;
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path, name.size());
  const auto* const generic = reinterpret_cast<const sockaddr*>(&address);
  return call(socket.fd(), generic, sizeof address) == 0 ? 0 : errno;
}

int Address::connect(const Socket& socket) const {
  return call_with_name(socket, ::connect);
}

int Address::bind(const Socket& socket) const {
  return call_with_name(socket, ::bind);
}

}  // namespace cudaring::os
