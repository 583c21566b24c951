#include "base/fail.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace cudaring {
namespace {

/// What has run out when a call fails with that errno value, and how to get more of it.
struct Shortage {
  int number;
  std::string_view name;
  std::string_view remedy;
};

constexpr Shortage shortages[] = {
    {EMFILE, "Out of file descriptors", "Raise the limit with `ulimit -n`"},
    {ENFILE, "Out of file descriptors on the whole system", "Raise fs.file-max"},
    {ETOOMANYREFS, "Too many file descriptors in flight",
     "This user's processes have sent more than `ulimit -n` that nobody has read. Resume or end "
     "the frozen receivers, or raise that limit in the producer"},
    {ENOMEM, "Out of host memory", "Free some, or raise the container's limit on memory"},
    {ENOBUFS, "Out of memory for sockets", "Raise net.core.optmem_max, or free some host memory"},
    {ENOSPC, "Out of disk space", "Delete files from that file system, or use another"},
    {EDQUOT, "Out of disk quota", "Delete some of this user's files, or raise the quota"},
    {EFBIG, "The file is at its largest size", "Raise `ulimit -f`, or use another file system"},
};

const Shortage* shortage_for(int number) {
  const auto* const found = std::ranges::find(shortages, number, &Shortage::number);
  return found == std::end(shortages) ? nullptr : found;
}

}  // namespace

void throw_formatted(ErrorCode code, fmt::string_view message, fmt::format_args values) {
  throw Error(code, fmt::vformat(message, values));
}

void fail_errno(std::string_view what) {
  const int number = errno;
  const std::string text =
      fmt::format("{} failed: {}", what, std::generic_category().message(number));
  const Shortage* const shortage = shortage_for(number);
  if (!shortage) fail(ErrorCode::system, "{}", text);
  fail(ErrorCode::out_of_resources, "{} ({}). {}", shortage->name, text, shortage->remedy);
}

std::string explain_errno(int number) {
  std::string text = std::generic_category().message(number);
  if (const Shortage* const shortage = shortage_for(number))
    text.append(". ").append(shortage->remedy);
  return text;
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
