// Consumer forwards to frames::FrameReader, and guards against use in a forked child.
#include "cudaring/consumer.hpp"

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

}  // namespace cudaring
