// Throwing errors, and logging those that cannot be thrown.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "cudaring/error.hpp"

namespace cudaring {

/// Not a template, so that few files have to compile fmt's formatting code.
[[noreturn]] void throw_formatted(ErrorCode code, fmt::string_view message,
                                  fmt::format_args values);

/// Throws an Error whose message is formatted as by fmt::format().
template <class... Values>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Values...> message, Values&&... values) {
  throw_formatted(code, message.get(), fmt::make_format_args(values...));
}

/// Throws for a peer that breaks the protocol. Whoever catches this drops that peer.
template <class... Values>
[[noreturn]] void violation(fmt::format_string<Values...> message, Values&&... values) {
  fail(ErrorCode::protocol, message, std::forward<Values>(values)...);
}

/// Throws for the system call that has just set errno. It assumes each value's usual meaning, so
/// the caller has to handle special cases first, such as ENOSPC from epoll_ctl().
[[noreturn]] void fail_errno(std::string_view what);

/// The system's text for an errno value, and the remedy if it means that something has run out.
std::string explain_errno(int number);

/// Throws ErrorCode::limit if `value` is over `limit`.
void check_limit(std::string_view what, size_t value, size_t limit, std::string_view unit);

/// Prints an error on standard error, for when there is no caller to throw it to.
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
