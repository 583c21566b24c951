// What the test producers of frames and of packets share. Each obeys the lines on its standard
// input, and prints "done" after each. SIGTERM closes the ring from another thread.
//
//   wait N      for N consumers
//   publish N   frames or packets
//   stream      publish without end, until `pause`
//   period US   to sleep after each
//   finish      the stream
//   close       and exit
//   fork 1|0    a child, which closes its copy of the producer or not
#pragma once

#include "support/peers/program.hpp"

namespace cudaring::peers {

inline void say_producer_event(const ProducerEvent& event) {
  constexpr const char* kinds[] = {"connected", "disconnected", "demand", "warning", "failed"};
  say(kinds[static_cast<int>(event.kind)], " message=", event.consumer, ": ", event.message);
}

/// Unbuffered, so that poll() sees what is left. Gives "close" at the end of the input.
inline std::string read_line() {
  std::string line;
  for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1; line += letter) {
    if (letter == '\n') return line;
  }
  return "close";
}

/// By name. Each gets the two numbers that follow its name, or zeros.
using Commands = std::map<std::string, std::function<void(uint32_t, uint32_t)>>;

/// Runs a Producer or a PacketProducer by the commands above, and those of its program.
template <class AnyProducer>
class CommandLoop {
 public:
  CommandLoop(AnyProducer& producer, std::function<void()> publish, Commands own)
      : producer_(producer), publish_(std::move(publish)), commands_(std::move(own)) {
    commands_.merge(Commands{
        {"wait", [this](uint32_t count, uint32_t) { producer_.wait_for_consumers(count); }},
        {"publish",
         [this](uint32_t count, uint32_t) {
           for (uint32_t i = 0; i < count; ++i) publish_one();
         }},
        {"stream", [this](uint32_t, uint32_t) { streaming_ = true; }},
        {"pause", [this](uint32_t, uint32_t) { streaming_ = false; }},
        {"period", [this](uint32_t us, uint32_t) { period_ = us * 1us; }},
        {"finish", [this](uint32_t, uint32_t) { producer_.finish(); }},
        {"close", [this](uint32_t, uint32_t) { close(); }},
        {"fork",
         [this](uint32_t closes, uint32_t) {
           fork_child([&] { closes != 0 ? producer_.close() : void(); });
         }},
    });
  }

  /// Gives the exit status.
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
          publish_one();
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
    commands_.at(command)(first, second);
    say("done frames=", producer_.stats().frames, " message=", line);
  }

  void publish_one() {
    publish_();
    if (ticker_.due()) say("progress frames=", producer_.stats().frames);
    std::this_thread::sleep_for(period_);
  }

  void close() {
    if (closing_.exchange(true)) return;
    const int64_t start = now_ns();
    producer_.close();
    say("closed frames=", producer_.stats().frames, " took_ns=", now_ns() - start);
  }

  AnyProducer& producer_;
  std::function<void()> publish_;
  Commands commands_;
  std::chrono::microseconds period_{0};
  bool streaming_ = false;
  std::atomic<bool> closing_ = false;
  Ticker ticker_;
};

}  // namespace cudaring::peers
