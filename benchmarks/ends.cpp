#include "ends.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "base/fail.hpp"

namespace cudaring::bench {
namespace {

using std::chrono::nanoseconds;
using std::chrono::steady_clock;

constexpr int64_t millisecond = 1'000'000;

Payload::Kind kind_of(const Fields& fields) {
  return fields.text("reader") == "kernel" ? Payload::Kind::kernel : Payload::Kind::words;
}

/// Its pages are touched now, so that no fault lands in a paced frame's latency.
template <class Row>
std::vector<Row> empty_trace() {
  std::vector<Row> trace(1 << 14);
  trace.clear();
  return trace;
}

template <class Row>
void write_trace(const std::string& path, const std::vector<Row>& trace) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(trace.data()), trace.size() * sizeof(Row));
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

const std::string& Fields::text(const std::string& name) const {
  const auto found = values.find(name);
  if (found == values.end()) throw std::runtime_error("the command has no " + name);
  return found->second;
}

int64_t stamp_ns() {
  return nanoseconds(steady_clock::now().time_since_epoch()).count();
}

Board::Board(const Fields& fields) : consumers_(fields.number("consumers")) {
  const size_t size = consumers_ * sizeof(Line);
  const int fd = open(fields.text("board").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0 || ftruncate(fd, size) != 0) fail_errno("opening the board");
  void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  if (mapped == MAP_FAILED) fail_errno("mapping the board");
  lines_ = static_cast<Line*>(mapped);
}

Board::~Board() {
  munmap(lines_, consumers_ * sizeof(Line));
}

void Board::post(size_t consumer, uint32_t number) {
  lines_[consumer].number.store(number, std::memory_order_release);  // For slowest().
}

int64_t Board::slowest() const {
  uint32_t lowest = UINT32_MAX;
  for (size_t i = 0; i < consumers_; ++i) {
    lowest = std::min(lowest, lines_[i].number.load(std::memory_order_acquire));
  }
  return lowest;
}

Sender::Sender(const Context& context, const Fields& fields)
    : board_(fields),
      payload_(context, kind_of(fields)),
      window_(fields.number("window")),
      spoiled_(fields.number("spoil")),
      trace_path_(fields.text("trace")),
      trace_(empty_trace<Sent>()) {}

void Sender::prime() {
  admit_consumers();
  // The waits grow, so that a slow starter does not come up to a long queue.
  for (int64_t wait_ns = 10 * millisecond; wait_ns < 4000 * millisecond; wait_ns += wait_ns / 2) {
    send(0);
    if (caught_up_within(wait_ns)) return;
  }
  throw std::runtime_error("not every consumer got a frame");
}

void Sender::run(int64_t duration_ns, int64_t period_ns, int64_t work_ns) {
  int64_t due_ns = stamp_ns() + period_ns;
  const int64_t end_ns = due_ns + duration_ns;
  while (due_ns < end_ns) {
    if (period_ns > 0) std::this_thread::sleep_until(steady_clock::time_point(nanoseconds(due_ns)));
    while (window_ > 0 && sent() - board_.slowest() >= window_) std::this_thread::yield();
    send(work_ns);
    // Lost time is not made up for, since a burst would measure queueing.
    due_ns = std::max(due_ns + period_ns, stamp_ns());
  }
  // Even a transport that drops frames delivers its newest.
  if (!caught_up_within(3000 * millisecond)) {
    throw std::runtime_error(
        fmt::format("sent frame {}, but a consumer stopped at {}", sent(), board_.slowest()));
  }
}

void Sender::save() const {
  write_trace(trace_path_, trace_);
}

void Sender::send(int64_t work_ns) {
  const uint32_t number = sent() + 1;
  Sent row{.began_ns = stamp_ns()};
  const View frame = acquire(number);
  row.submitted_ns = stamp_ns();
  payload_.write(frame, number, nanoseconds(work_ns));
  if (number == spoiled_) payload_.spoil(frame);
  row.enqueued_ns = stamp_ns();
  publish(number);
  row.published_ns = stamp_ns();
  trace_.push_back(row);
}

bool Sender::caught_up_within(int64_t timeout_ns) const {
  for (const int64_t end_ns = stamp_ns() + timeout_ns; board_.slowest() < sent();) {
    if (stamp_ns() > end_ns) return false;
    std::this_thread::sleep_for(nanoseconds(millisecond));
  }
  return true;
}

Receiver::Receiver(const Context& context, const Fields& fields)
    : board_(fields),
      payload_(context, kind_of(fields)),
      index_(fields.number("index")),
      trace_path_(fields.text("trace")),
      trace_(empty_trace<Received>()) {}

void Receiver::save() const {
  write_trace(trace_path_, trace_);
}

void Receiver::read(const View& frame, int64_t arrived_ns) {
  const auto [number, whole] = payload_.read(frame, last_ + 1);
  // A frame that is read before its write shows an older number. A bad one counts as the next, so
  // that the run goes on to its end and reports it.
  const bool good = whole && number > last_;
  trace_.push_back({number, good, arrived_ns, stamp_ns()});
  last_ = good ? number : last_ + 1;
}

void Receiver::note_released() {
  trace_.back().released_ns = stamp_ns();
  board_.post(index_, last_);
}

}  // namespace cudaring::bench
