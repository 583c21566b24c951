#include "base/fail.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace cudaring {

void fail_errno(std::string_view what) {
  const int number = errno;
  const std::string text = concat(what, " failed: ", std::generic_category().message(number));
  switch (number) {
    case EMFILE:
    case ENFILE:
    case ETOOMANYREFS:  // The same limit bounds the descriptors that a user has in flight.
      fail(ErrorCode::out_of_resources, "Out of file descriptors (", text,
           "). Raise the limit with `ulimit -n`");
    case ENOMEM:
    case ENOSPC:
    case ENOBUFS:
      fail(ErrorCode::out_of_resources, "Out of host memory (", text,
           "). Free some, or lower max-held and buffer-size");
    default: fail(ErrorCode::system, text);
  }
}

void check_limit(std::string_view what, size_t value, size_t limit, std::string_view unit) {
  if (value > limit) {
    fail(ErrorCode::limit, "Over the limit of ", limit, " ", unit, ": ", what, " is ", value);
  }
}

void log_unreported(const char* message) noexcept {
  std::fprintf(stderr, "cudaring: %s\n", message);
}

}  // namespace cudaring
