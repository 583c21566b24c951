// What the test producers and the test consumers share: options, output, signals and the back end.
#pragma once

#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <sstream>
#include <thread>

#include "base/fail.hpp"
#include "cuda/handles.hpp"
#include "cudaring/cudaring.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::peers {

using namespace std::chrono_literals;

/// Prints "TIME KIND key=value ...", in one write. A `message` comes last, and may have spaces.
template <class... Parts>
void say(const Parts&... parts) {
  std::ostringstream text;
  ((text << now_ns() << ' ') << ... << parts) << '\n';
  const std::string line = text.str();
  if (write(STDOUT_FILENO, line.data(), line.size()) < 0) _exit(1);
}

inline void say_error(const Error& error) {
  say("error code=", static_cast<int>(error.code()), " message=", error.what());
}

/// Arguments of the form key=value.
class Options {
 public:
  explicit Options(std::span<char*> arguments) {
    for (const std::string argument : arguments.subspan(1)) {
      const size_t equals = argument.find('=');
      values_[argument.substr(0, equals)] = argument.substr(equals + 1);
    }
  }

  std::string text(const std::string& key, const std::string& fallback = "") {
    auto node = values_.extract(key);
    return node ? node.mapped() : fallback;
  }

  template <class Number>
  Number number(const std::string& key, Number fallback) {
    return static_cast<Number>(std::stoll(text(key, std::to_string(fallback))));
  }

  /// The enumerator whose name, among `names`, is given. The first is the default.
  template <class Enum>
  Enum choice(const std::string& key, std::initializer_list<const char*> names) {
    const std::string given = text(key, *names.begin());
    for (const char* const& name : names) {
      if (given == name) return static_cast<Enum>(&name - names.begin());
    }
    fail(ErrorCode::invalid_argument, "Unknown {} {}", key, given);
  }

  void check_all_read() const {
    if (!values_.empty()) fail(ErrorCode::invalid_argument, "Unknown {}", values_.begin()->first);
  }

 private:
  std::map<std::string, std::string> values_;
};

enum class Backend : uint8_t { host, timeline, event, stream };

/// The context is made before the ring is touched, so that no measured time includes it.
struct Device {
  explicit Device(Options& options)
      : backend(options.choice<Backend>("backend", {"host", "timeline", "event", "stream"})),
        context(on_gpu() ? cuda::primary_context(0) : Context{}),
        pattern(on_gpu() ? kernels::gpu_pattern(context) : kernels::cpu_pattern()) {}

  [[nodiscard]] bool on_gpu() const { return backend != Backend::host; }
  [[nodiscard]] SyncMode sync_mode() const {
    return on_gpu() ? static_cast<SyncMode>(static_cast<int>(backend) - 1) : SyncMode::timeline;
  }

  Backend backend;
  Context context;
  std::unique_ptr<kernels::Pattern> pattern;
};

inline sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, number);
  return signals;
}

/// Calls `handle(signal)` on a thread of its own, as an application's control thread would act.
class SignalThread {
 public:
  explicit SignalThread(std::function<void(int)> handle)
      : thread_([this, handle = std::move(handle)] {
          const sigset_t signals = handled_signals();
          for (int number = 0; sigwait(&signals, &number) == 0 && !done_;) handle(number);
        }) {}
  SignalThread(const SignalThread&) = delete;
  SignalThread& operator=(const SignalThread&) = delete;
  ~SignalThread() {
    done_ = true;
    pthread_kill(thread_.native_handle(), SIGUSR2);
    thread_.join();
  }

 private:
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

/// Forks a child that runs `action`, and then lives until the test closes its standard input.
inline void fork_child(const std::function<void()>& action) {
  if (fork() != 0) return;
  action();
  say("forked");
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
  pollfd input{.fd = STDIN_FILENO};
  poll(&input, 1, -1);
  _exit(0);
}

/// Says true ten times a second.
class Ticker {
 public:
  bool due() {
    if (now_ns() < next_ns_) return false;
    next_ns_ = now_ns() + 100'000'000;
    return true;
  }

 private:
  int64_t next_ns_ = 0;
};

template <class Program>
int run(int count, char** arguments) {
  const sigset_t signals = handled_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    Options options({arguments, static_cast<size_t>(count)});
    // Changed here, since another user may not be able to reach the build folder.
    if (const auto user = options.number<uid_t>("user", 0); user != 0) {
      if (setgroups(0, nullptr) != 0 || setgid(user) != 0 || setuid(user) != 0) {
        fail_errno("setuid");
      }
      prctl(PR_SET_DUMPABLE, 1);  // The leak checker traces this process.
    }
    Program program(options);
    options.check_all_read();
    return program.run();
  } catch (const Error& error) {
    say_error(error);
    return 1;
  }
}

// Each role's main().
int run_producer(int count, char** arguments);
int run_consumer(int count, char** arguments);
int run_relay(int count, char** arguments);
int run_packet_producer(int count, char** arguments);
int run_packet_consumer(int count, char** arguments);

}  // namespace cudaring::peers
