// Building messages, and throwing them.
#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <type_traits>

#include "cudaring/error.hpp"

namespace cudaring {

/// Joins strings and numbers.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, concat(parts...));
}

/// For a peer that breaks the protocol. Whoever catches this drops that peer.
template <class... Parts>
[[noreturn]] void violation(const Parts&... parts) {
  fail(ErrorCode::protocol, parts...);
}

/// Throws for the system call that has just set errno.
[[noreturn]] void fail_errno(std::string_view what);

/// Throws ErrorCode::limit if `value` is over `limit`.
void check_limit(std::string_view what, size_t value, size_t limit, std::string_view unit);

/// Writes an error that has no caller to go to on standard error.
void log_unreported(const char* message) noexcept;

/// Runs teardown or a user's callback, where nothing may be thrown.
template <class Action>
void never_throw(Action&& action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    log_unreported(error.what());
  } catch (...) {
    log_unreported("unknown exception");
  }
}

}  // namespace cudaring
