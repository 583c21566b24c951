// A consumer that checks every byte, and the order of the frames. Beside the library's own options
// it has:
//
//   hold=N       keep the last N frames, and check them again before their release
//   let_go=1     release those when no frame comes
//   stall=N      take no frame after the Nth, until SIGUSR1
//   frames=N     close after N frames
//   work_us=N    work on the stream before each check
//   depth=N      checks in flight
//   quiet=1      print counts, and no line for each frame
//
// SIGTERM closes the consumer from another thread. SIGUSR2 has a stalled consumer fork a child,
// which with child_closes=1 closes its copies of the consumer and the frames.
#include <deque>
#include <mutex>
#include <set>

#include "support/peers/consuming.hpp"

namespace cudaring::peers {
namespace {

struct FrameName {
  uint64_t stream = 0;
  uint64_t sequence = 0;
  auto operator<=>(const FrameName&) const = default;
};

/// Prints the consumer's events, and remembers the frames that they call unfinished.
class Events {
 public:
  void note(const ConsumerEvent& event) {
    say_event(event);
    const std::scoped_lock lock(mutex_);
    for (const uint64_t sequence : event.unfinished)
      unfinished_.insert({event.stream_id, sequence});
  }

  /// The stream is freed before the event, so this waits. It counts turns and not time, which
  /// would run on through a freeze.
  bool excuses(FrameName frame) {
    for (int turn = 0; turn < 1000; ++turn, std::this_thread::sleep_for(1ms)) {
      if (const std::scoped_lock lock(mutex_); unfinished_.contains(frame)) return true;
    }
    return false;
  }

 private:
  std::mutex mutex_;
  std::set<FrameName> unfinished_;
};

ConsumerOptions consumer_options(Options& options, Events& events) {
  auto settings = common_settings<ConsumerOptions>(options);
  settings.buffer_size = options.number("buffer_size", 3U);
  settings.max_held = options.number("max_held", 4U);
  settings.device = options.number("device", -1);
  settings.on_event = [&events](const ConsumerEvent& event) { events.note(event); };
  return settings;
}

class ConsumerProgram {
 public:
  explicit ConsumerProgram(Options& options)
      : device_(options),
        stream_(device_.on_gpu() ? cuda::make_stream(device_.context) : nullptr),
        hold_(options.number("hold", 0U)),
        depth_(options.number("depth", 1U)),
        stall_(options.number("stall", UINT32_MAX)),
        frames_(options.number("frames", INT64_MAX)),
        work_(options.number("work_us", 0)),
        let_go_(options.number("let_go", false)),
        quiet_(options.number("quiet", false)),
        child_closes_(options.number("child_closes", false)),
        settings_(consumer_options(options, events_)),
        order_(settings_.delivery),
        consumer_(settings_, {{"join", options.text("join", "next")}}) {}

  int run() {
    say("started pid=", getpid());
    const SignalThread signals([&](int number) {
      if (number == SIGTERM) close_once(consumer_, closing_);
      if (number == SIGTERM || number == SIGUSR1) stall_ = UINT64_MAX;
      if (number == SIGUSR2) fork_wanted_ = true;
    });
    int status = 0;
    try {
      consume();
    } catch (const Error& error) {
      say_error(error);
      status = 1;
    }
    close_once(consumer_, closing_);
    release_down_to(0);  // After the close, which they have to outlive.
    finish_checks(0);
    say_counts("summary");
    return status;
  }

 private:
  void consume() {
    while (taken_ < frames_) {
      if (taken_ == stall_) stall();
      Frame frame;
      const bool unsettled = !checks_.empty() || (let_go_ && !held_.empty()) || said_ != verified_;
      const Status status = consumer_.next(frame, unsettled ? Timeout(100ms) : forever);
      if (status == Status::ok) {
        use(std::move(frame));
      } else if (status == Status::timeout) {
        if (let_go_) release_down_to(0);
        finish_checks(0);
      } else {
        if (status == Status::ended) say("ended");
        return;
      }
      if (status == Status::timeout || ticker_.due()) say_counts("progress");
    }
  }

  void stall() {
    say("stalled");
    for (; taken_ == stall_; std::this_thread::sleep_for(2ms)) {
      if (!fork_wanted_.exchange(false)) continue;
      fork_child([&] {
        if (!child_closes_) return;
        held_.clear();
        consumer_.close();
      });
    }
  }

  void use(Frame frame) {
    order_.note(frame);
    ++taken_;
    (void)frame.read_on(stream_.get());
    device_.pattern->work(work_, stream_.get());
    start_check(frame, true);
    if (!quiet_) {
      say("took sequence=", frame.sequence(), " stream=", frame.stream_id(),
          " pending=", frame.progress() == Progress::pending, " format=", frame.layout().format,
          " width=", frame.layout().width);
    }
    if (hold_ > 0) held_.push_back(std::move(frame));
    frame = {};
    release_down_to(hold_);
    finish_checks(depth_ - 1);
  }

  void release_down_to(size_t count) {
    for (; held_.size() > count; held_.pop_front()) start_check(held_.front(), false);
  }

  void start_check(Frame& frame, bool first) {
    finish_checks(kernels::Pattern::checks - 1);
    const size_t index = next_check_++ % kernels::Pattern::checks;
    device_.pattern->verify(index, frame.read_on(stream_.get()), frame.layout(),
                            frame.info().offset, stream_.get());
    checks_.push_back({index, {frame.stream_id(), frame.sequence()}, first});
  }

  void finish_checks(size_t leave) {
    for (; checks_.size() > leave; checks_.pop_front()) {
      const auto& [index, name, first] = checks_.front();
      const bool torn = device_.pattern->torn(index);
      if (torn && !events_.excuses(name)) broken("what=torn sequence=", name.sequence);
      if (first) ++(torn ? unfinished_ : verified_);
      if (!quiet_)
        say(first ? "checked" : "rechecked", " sequence=", name.sequence, " torn=", torn);
    }
  }

  void say_counts(const char* kind) {
    said_ = verified_;
    say(kind, " verified=", verified_, " unfinished=", unfinished_,
        " dropped=", consumer_.stats().dropped, " last=", order_.last_sequence());
  }

  struct Check {
    size_t index;
    FrameName name;
    bool first;
  };

  Device device_;
  cuda::OwnedStream stream_;
  size_t hold_;
  size_t depth_;
  std::atomic<uint64_t> stall_;
  uint64_t frames_;
  std::chrono::microseconds work_;
  bool let_go_;
  bool quiet_;
  bool child_closes_;
  Events events_;
  ConsumerOptions settings_;
  OrderCheck order_;
  Consumer consumer_;

  std::atomic<bool> closing_ = false;
  std::atomic<bool> fork_wanted_ = false;
  std::deque<Frame> held_;
  std::deque<Check> checks_;
  size_t next_check_ = 0;
  uint64_t taken_ = 0;
  uint64_t verified_ = 0;
  uint64_t unfinished_ = 0;
  uint64_t said_ = 0;
  Ticker ticker_;
};

}  // namespace

int run_consumer(int count, char** arguments) {
  return run<ConsumerProgram>(count, arguments);
}

}  // namespace cudaring::peers
