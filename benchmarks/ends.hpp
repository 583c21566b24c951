// The two ends of a transport under test. The pacing, the checks and the time stamps are here, so
// that they are the same for each one.
#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "payload.hpp"

namespace cudaring::bench {

/// The arguments of a command.
struct Fields {
  std::map<std::string, std::string> values;

  [[nodiscard]] const std::string& text(const std::string& name) const;
  [[nodiscard]] int64_t number(const std::string& name) const { return std::stoll(text(name)); }
};

/// CLOCK_MONOTONIC, which processes share.
int64_t stamp_ns();

/// A shared file, beside the transport, where each consumer posts the last frame that it has read.
class Board {
 public:
  explicit Board(const Fields& fields);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  void post(size_t consumer, uint32_t number);
  [[nodiscard]] int64_t slowest() const;

 private:
  struct alignas(64) Line {
    std::atomic<uint32_t> number;
  };

  size_t consumers_;
  Line* lines_ = nullptr;
};

/// The rows of the trace files. traces.py has the same fields.
struct Sent {
  int64_t began_ns, submitted_ns, enqueued_ns, published_ns;
};
struct Received {
  int64_t number, whole, arrived_ns, held_ns, released_ns;
};

class Sender {
 public:
  Sender(const Context& context, const Fields& fields);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  virtual ~Sender() = default;

  /// Sends one frame at a time, until every consumer has had one.
  void prime();

  /// Sends for `duration_ns`, unpaced if `period_ns` is 0, and lets the consumers catch up.
  void run(int64_t duration_ns, int64_t period_ns, int64_t work_ns);

  [[nodiscard]] uint32_t sent() const { return trace_.size(); }
  void save() const;

  /// The transport's own counts, as the fields of a reply.
  [[nodiscard]] virtual std::string stats() const { return {}; }

 protected:
  virtual void admit_consumers() {}
  virtual View acquire(uint32_t number) = 0;
  virtual void publish(uint32_t number) = 0;

 private:
  void send(int64_t work_ns);
  [[nodiscard]] bool caught_up_within(int64_t timeout_ns) const;

  Board board_;
  Payload payload_;
  int64_t window_;  // Most frames ahead of the slowest consumer, or 0 to leave it to the transport.
  int64_t spoiled_;
  std::string trace_path_;
  std::vector<Sent> trace_;  // Frame 1 comes first.
};

class Receiver {
 public:
  Receiver(const Context& context, const Fields& fields);
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  virtual ~Receiver() = default;

  /// For when the sender's run has ended, and so the thread that reads is at rest.
  void save() const;

  /// Ends that thread.
  virtual void stop() = 0;

  /// Holds on to the next `frames` frames. 0 lets all go.
  virtual void keep(size_t /*frames*/) {}

  [[nodiscard]] virtual std::string stats() const { return {}; }

 protected:
  void read(const View& frame, int64_t arrived_ns);
  void note_released();

 private:
  Board board_;
  Payload payload_;
  size_t index_;
  uint32_t last_ = 0;
  std::string trace_path_;
  std::vector<Received> trace_;
};

}  // namespace cudaring::bench
