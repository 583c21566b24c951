// The subcommands. Each returns its exit status: 0 for all is well, and 1 otherwise.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring::command {

struct Options {
  std::vector<std::string> addresses;
  bool once = false;
  bool json = false;
  Timeout interval = std::chrono::seconds(1);
  Timeout timeout = std::chrono::seconds(2);
  std::optional<Timeout> max_age;
};

int top(const Options& options);
int check(const Options& options);
int doctor();

}  // namespace cudaring::command
