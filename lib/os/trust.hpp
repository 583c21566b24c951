#pragma once

#include <sys/types.h>

#include <vector>

#include "os/address.hpp"

namespace cudaring::os {

/// Whose producers a consumer accepts. It matters only in a folder that anyone can write, such as
/// /tmp, where any user can take an address first.
class Trust {
 public:
  /// Reads CUDARING_TRUSTED_USERS, and throws if that names no such user.
  Trust();

  /// Throws unless the process at the other end of `socket` may produce at that address.
  void check(const Address& address, const Socket& socket) const;

 private:
  std::vector<uid_t> users_;
};

}  // namespace cudaring::os
