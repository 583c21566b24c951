// A producer of the test pattern. It obeys the lines on its standard input, and prints "done" after
// each. SIGTERM closes the ring from another thread.
//
//   wait N      for N consumers          publish N   frames           stream, pause   without end
//   size W H    of later frames          work US     before a write   period US       between
//   frames finish      the stream               close       and exit         memory          in use
//   on the GPU trap        publish a frame whose kernel faults                   hoard 1|0 all GPU
//   memory fork 1|0    a child, which closes its copy of the producer or not
#include <sstream>
#include <utility>

#include "support/peers/program.hpp"

namespace cudaring::peers {
namespace {

void say_event(const ProducerEvent& event) {
  constexpr const char* kinds[] = {"connected", "disconnected", "warning", "failed"};
  say(kinds[static_cast<int>(event.kind)], " message=", event.consumer, ": ", event.message);
}

ProducerOptions producer_options(Options& options, const Device& device) {
  constexpr SyncMode modes[] = {SyncMode::timeline, SyncMode::timeline, SyncMode::event,
                                SyncMode::stream};
  return {.address = options.text("address"),
          .memory = device.on_gpu() ? Memory::cuda : Memory::host,
          .sync_mode = modes[static_cast<int>(device.backend)],
          .max_slots = options.number("max_slots", 320U),
          .allow_lossless = options.number("allow_lossless", true),
          .permissions = options.number("permissions", 0600U),
          .context = device.context,
          .on_event = say_event};
}

/// Unbuffered, so that poll() sees what is left. Gives "close" at the end of the input.
std::string read_line() {
  std::string line;
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1; line += letter) {
    if (letter == '\n') return line;
  }
  return "close";
}

class ProducerProgram {
 public:
  explicit ProducerProgram(Options& options)
      : device_(options),
        producer_(producer_options(options, device_)),
        layout_(make_layout(options.text("format", "NV12"), 162, 122, producer_.memory())) {}

  int run() {
    say("listening pid=", getpid(), " stream=", producer_.stats().stream_id);
    const SignalThread signals([&](int /*number*/) { close(); });
    bool failed = false;
    while (!closing_) {
      try {
        pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&input, 1, streaming_ ? 0 : 50) > 0) {
          obey(read_line());
        } else if (streaming_) {
          publish();
        }
      } catch (const Error& error) {
        if (closing_) break;
        say_error(error);  // It lives on, so that only the library can have told the consumers.
        failed = true;
        streaming_ = false;
      }
    }
    return failed ? 1 : 0;
  }

 private:
  void obey(const std::string& line) {
    std::string command;
    uint32_t first = 0;
    uint32_t second = 0;
    std::istringstream(line) >> command >> first >> second;
    const std::map<std::string, std::function<void()>> commands{
        {"wait", [&] { producer_.wait_for_consumers(first); }},
        {"publish",
         [&] {
           for (uint32_t i = 0; i < first; ++i) publish();
         }},
        {"stream", [&] { streaming_ = true; }},
        {"pause", [&] { streaming_ = false; }},
        {"size", [&] { layout_ = make_layout(layout_.format, first, second, producer_.memory()); }},
        {"work", [&] { work_ = first * 1us; }},
        {"period", [&] { period_ = first * 1us; }},
        {"finish", [&] { producer_.finish(); }},
        {"close", [&] { close(); }},
        {"memory", [&] { say_gpu_memory(); }},
        {"trap", [&] { publish(true); }},
        {"hoard", [&] { hoard(first != 0); }},
        {"fork", [&] { fork_child([&] { first != 0 ? producer_.close() : void(); }); }},
    };
    commands.at(command)();
    say("done frames=", producer_.stats().frames, " message=", line);
  }

  void publish(bool trap = false) {
    Stream stream = producer_.stream();
    const uint64_t number = ++number_;
    if (const std::optional<Slot> slot = producer_.acquire(layout_, stream)) {
      device_.pattern->work(work_, stream);
      device_.pattern->fill(trap ? cuda::pointer(4096) : slot->data(), layout_, number, stream);
      producer_.publish(*slot, {.offset = number}, stream);
    } else {
      producer_.skip();
    }
    if (ticker_.due()) say("progress frames=", producer_.stats().frames);
    std::this_thread::sleep_for(period_);
  }

  void close() {
    if (closing_.exchange(true)) return;
    const int64_t start = now_ns();
    producer_.close();
    say("closed frames=", producer_.stats().frames, " took_ns=", now_ns() - start);
  }

  void say_gpu_memory() const {
    size_t free = 0;
    size_t total = 0;
    if (device_.on_gpu()) {
      const cuda::Scope scope(device_.context);
      CUDA_CALL(cuMemGetInfo, &free, &total);
    }
    say("memory bytes=", total - free);
  }

  void hoard(bool all) {
    const cuda::Scope scope(device_.context);
    for (const CUdeviceptr block : std::exchange(hoard_, {})) CUDA_CALL(cuMemFree, block);
    for (size_t bytes = size_t{16} << 30; all && bytes >= size_t{1} << 20; bytes /= 2) {
      for (CUdeviceptr block = 0; cuda::driver().cuMemAlloc(&block, bytes) == CUDA_SUCCESS;) {
        hoard_.push_back(block);
      }
    }
  }

  Device device_;
  Producer producer_;
  Layout layout_;
  uint64_t number_ = now_ns();  // So that no frame of an earlier producer passes for one of these.
  std::chrono::microseconds work_{0};
  std::chrono::microseconds period_{0};
  bool streaming_ = false;
  std::atomic<bool> closing_ = false;
  std::vector<CUdeviceptr> hoard_;
  Ticker ticker_;
};

}  // namespace
}  // namespace cudaring::peers

int main(int count, char** arguments) {
  return cudaring::peers::run<cudaring::peers::ProducerProgram>(count, arguments);
}
