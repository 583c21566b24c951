// Finding the rings in a folder, and asking many of them for their stats at once.
#pragma once

#include <algorithm>
#include <filesystem>
#include <future>
#include <optional>
#include <vector>

#include "cudaring/stats.hpp"

namespace cudaring {

/// The names of the sockets in `folder`, sorted.
inline std::vector<std::string> sockets_in(const std::filesystem::path& folder,
                                           std::error_code& error) {
  std::vector<std::string> names;
  std::error_code vanished;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->is_socket(vanished)) names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

struct RingAnswer {
  std::string address;
  std::optional<ProducerStats> stats;
  std::string error;  ///< Why there are no stats.
  ErrorCause cause = ErrorCause::unspecified;
  int64_t time_ns = 0;
};

/// Asks all producers in parallel, so that frozen ones cost one timeout between them.
inline std::vector<RingAnswer> query_each(const std::vector<std::string>& addresses,
                                          Timeout timeout) {
  const auto ask = [timeout](const std::string& address) -> RingAnswer {
    try {
      return {.address = address, .stats = query_stats(address, timeout), .time_ns = now_ns()};
    } catch (const Error& error) {
      return {.address = address, .error = error.what(), .cause = error.cause()};
    }
  };
  std::vector<std::future<RingAnswer>> pending;
  pending.reserve(addresses.size());
  for (const std::string& address : addresses)
    pending.push_back(std::async(std::launch::async, ask, address));
  std::vector<RingAnswer> answers(pending.size());
  std::ranges::transform(pending, answers.begin(), &std::future<RingAnswer>::get);
  return answers;
}

}  // namespace cudaring
