// `cudaring serve`: the process, and its signals.
#include <malloc.h>

#include <csignal>
#include <thread>

#include "gst/elements.hpp"
#include "serve/server.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

constexpr unsigned seconds_to_end_rings = 2;
constexpr unsigned seconds_to_disconnect = 1;

/// Keeps the cameras' threads from waiting for each other in malloc, and its memory from growing.
///
/// Do not call malloc_trim() to save more. It locks each arena in turn, which stalls the cameras.
void tune_malloc() {
  // Each connection has new threads, and each arena stays at its peak size. So with the default of
  // eight arenas a core, memory grows over hundreds of outages.
  mallopt(M_ARENA_MAX, int(std::max(std::thread::hardware_concurrency(), 2U)));
  // An overloaded decoder's backlog keeps filling and emptying. Without this, the heap would grow
  // and shrink along with it, in system calls that hold an arena's lock.
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);  // It no longer adapts, once the other is set.
}

void reload(Server& server, const ServeOptions& options) try {
  server.change_to(configuration_from(options));
  say("Reloaded: " + server.summary());
} catch (const std::exception& error) {
  say(std::string("Not reloaded, so nothing changes. ") + error.what());
}

/// Call it before there are threads, which inherit the mask.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // The reader of the log may go away.
  return signals;
}

/// Makes the process exit after `seconds`, whatever it is doing. Replaces any earlier limit.
template <int Status>
void exit_after(unsigned seconds) {
  std::signal(SIGALRM, [](int) { std::_Exit(Status); });
  alarm(seconds);
}

}  // namespace

int cudaring_serve(const ServeOptions& options) {
  const sigset_t signals = block_signals();
  tune_malloc();
  gst_init(nullptr, nullptr);
  gst::initialize();
  Configuration configuration = configuration_from(options);
  if (options.only_check) {
    for (const auto& [name, settings] : configuration.cameras)
      print(printable(settings.address) + "\n");
    return 0;
  }

  Server server;
  server.change_to(std::move(configuration));
  say("Serving " + server.summary());
  while (true) {
    int number = 0;
    sigwait(&signals, &number);
    if (number != SIGHUP) break;
    reload(server, options);
  }

  // Close the rings first. A source may be stuck, and closing decoders keeps the GPU driver busy.
  exit_after<1>(seconds_to_end_rings);
  server.end_rings();
  exit_after<0>(seconds_to_disconnect);
  server.remove_all();
  return 0;
}

}  // namespace cudaring::command
