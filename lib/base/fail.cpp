#include "base/fail.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace cudaring {

void throw_formatted(ErrorCode code, fmt::string_view message, fmt::format_args values) {
  throw Error(code, fmt::vformat(message, values));
}

void fail_errno(std::string_view what) {
  const int number = errno;
  const std::string text =
      fmt::format("{} failed: {}", what, std::generic_category().message(number));
  switch (number) {
    case EMFILE:
      fail(ErrorCode::out_of_resources,
           "Out of file descriptors ({}). Raise the limit with `ulimit -n`", text);
    case ENFILE:
      fail(ErrorCode::out_of_resources,
           "Out of file descriptors on the whole system ({}). Raise fs.file-max", text);
    case ETOOMANYREFS:
      fail(ErrorCode::out_of_resources,
           "Too many file descriptors in flight ({}). This user's processes have sent more than "
           "`ulimit -n` that nobody has read. Resume or end the frozen receivers, or raise that "
           "limit in the producer",
           text);
    case ENOMEM:
    case ENOSPC:
    case ENOBUFS:
      fail(ErrorCode::out_of_resources,
           "Out of host memory ({}). Free some, or lower max-held and buffer-size", text);
    default: fail(ErrorCode::system, "{}", text);
  }
}

void check_limit(std::string_view what, size_t value, size_t limit, std::string_view unit) {
  if (value > limit) {
    fail(ErrorCode::limit, "Over the limit of {} {}: {} is {}", limit, unit, what, value);
  }
}

void log_unreported(const char* message) noexcept {
  std::fprintf(stderr, "cudaring: %s\n", message);
}

}  // namespace cudaring
