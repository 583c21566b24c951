// Consumer forwards to frames::FrameReader, and guards against use in a forked child.
#include "cudaring/consumer.hpp"

#include "base/scope_exit.hpp"
#include "frames/consumer/reader.hpp"
#include "link/field_table.hpp"

namespace cudaring {

struct Consumer::Impl {
  explicit Impl(const ConsumerOptions& options) : reader(options) {}

  /// Returns the reader. Throws in a forked child.
  frames::FrameReader& original() {
    fork.check_original("A consumer");
    return reader;
  }

  const os::ForkWitness fork;
  frames::FrameReader reader;
};

Consumer::Consumer(ConsumerOptions options, const Fields& more)
    : impl_(
          std::make_unique<Impl>(link::with_fields(std::move(options), more, "consumer option"))) {}

Consumer::~Consumer() {
  impl_->fork.is_copy() ? os::abandon(impl_) : close();
}

Status Consumer::next(Frame& frame, Timeout timeout) {
  frames::FrameReader& reader = impl_->original();
  frame.release();
  return reader.next(frame, Deadline(timeout));
}

int Consumer::fd() {
  return impl_->original().end.fd();
}

void Consumer::interrupt() {
  if (!impl_->fork.is_copy()) impl_->reader.end.interrupt();
}

void Consumer::resume() {
  impl_->reader.end.resume();
}

void Consumer::drop_producer(const Frame& frame, const std::string& reason) {
  impl_->original().end.drop_producer(frame.stream_id(), reason);
}

void Consumer::leave() {
  impl_->original().leave();
}

void Consumer::close() noexcept {
  if (!impl_->fork.is_copy()) impl_->reader.close();
}

uint32_t Consumer::referenced() const {
  return impl_->original().referenced();
}

Bytes Consumer::final_stream_data() const {
  return impl_->fork.is_copy() ? Bytes() : impl_->reader.end.final_stream_data();
}

ConsumerStats Consumer::stats() const {
  return impl_->original().end.stats();
}

Fields Consumer::all_stats() const {
  return to_fields(stats());
}

Frame frame_at(const std::string& address, int64_t capture_time_ns, Timeout timeout) {
  if (capture_time_ns < 0) fail(ErrorCode::invalid_argument, "A capture time cannot be negative");
  frames::FrameReader reader(
      {.address = address, .connection_timeout = timeout, .start_ns = capture_time_ns}, {}, true);
  const ScopeExit close([&] { reader.close(); });
  Frame frame;
  Status status = reader.next(frame, Deadline(timeout));
  // The connection times out at the same moment, with an error that names the cause.
  if (status == Status::timeout && !reader.end.stats().connected)
    status = reader.next(frame, Deadline(timeout));
  if (status == Status::ended)
    fail(ErrorCode::refused, "The picture of {} at that time cannot be decoded", address);
  if (status != Status::ok)
    fail(ErrorCode::no_producer, "{} gave no frame in time. It may be busy with other replays",
         address);
  return frame;
}

}  // namespace cudaring
