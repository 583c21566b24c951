// The command loop of the benchmark's programs. A process serves many trials, since making its CUDA
// context takes longer than a trial does.
//
// A command is a line of standard input: a verb, then name=value fields, all separated by tabs.
// Its reply is a line of standard output that starts with "=". Any failure ends the process.
#pragma once

#include <functional>

#include "ends.hpp"

namespace cudaring::bench {

struct Program {
  Context context;  ///< With no handle for host memory.
  std::string versions;
  std::function<std::unique_ptr<Sender>(const Context&, const Fields&)> make_sender;
  std::function<std::unique_ptr<Receiver>(const Context&, const Fields&)> make_receiver;
};

/// Obeys commands until standard input ends.
[[noreturn]] void serve(const std::function<Program()>& start);

/// Ends the process from any thread, without waiting for what may be stuck.
[[noreturn]] void die(const std::string& reason);

}  // namespace cudaring::bench
