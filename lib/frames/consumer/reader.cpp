#include "frames/consumer/reader.hpp"

#include "base/fail.hpp"
#include "frames/consumer/context.hpp"

namespace cudaring::consumer {
namespace {

using control::Need;

/// A take fails if the producer has just put a newer frame in that one's place. After this many
/// failures in a row, the reader pauses, so that a hostile producer cannot keep it spinning.
constexpr int max_takes = 16;

ring::Terms terms_of(const ConsumerOptions& options) {
  return {options.delivery, options.buffer_size, options.max_held};
}

}  // namespace

Reader::Reader(const ring::ConsumerSettings& options, control::GroupMember member)
    : ReaderBase(
          options,
          {.name = options.name,
           .terms = terms_of(options),
           .wants_last_frame = options.join == Join::last},
          [terms = terms_of(options)](control::Admission admission, auto wakeups, auto counters) {
            return std::make_shared<Connection>(std::move(admission), terms, std::move(wakeups),
                                                std::move(counters));
          },
          std::move(member)) {}

Status Reader::next(Frame& frame, Deadline deadline) {
  return read(deadline, [&] {
    reading_.assume_held();
    return try_connection(frame);
  });
}

/// It drops the connection if that is over, and another may follow.
Reader::Attempt Reader::try_connection(Frame& frame) {
  Connection& connection = importer_->connection();
  importer_->import_new_slots();
  Connection::State state = connection.state();
  if (state == Connection::State::full) {
    importer_->complete_releases();
    state = connection.state();
  }
  for (int takes = 0; state == Connection::State::ready; state = connection.state()) {
    if (importer_->last_frame_pending() || ++takes > max_takes) return {Need::time};
    frame = importer_->take();
    if (frame) return {.status = Status::ok};
  }
  if (state == Connection::State::ended) return end_stream();
  if (state != Connection::State::over) return {Need::news};

  if (!goes_on_after(connection.outcome().value_or(Connection::Outcome{}))) return end_stream();
  drop_connection();
  return {Need::news};
}

Reader::Attempt Reader::end_stream() {
  if (options_.reconnect == Reconnect::always) return {Need::news};
  // If the producer dies before its last frame is written, that is a loss and not an end.
  if (importer_->last_frame_pending()) return {Need::time};
  return end_with(importer_->connection().final_stream_data());
}

bool Reader::open_next_connection() {
  if (!unopened_) unopened_ = std::static_pointer_cast<Connection>(thread_->adopt());
  if (!unopened_) return false;
  const Context context = context_for(unopened_->welcome(), options_);
  if (context.handle) context_ = context;
  set_importer(std::make_shared<FrameImporter>(unopened_, context, counters_));
  set_connection(std::exchange(unopened_, nullptr));
  return true;
}

void Reader::drop_connection() {
  set_connection(nullptr);
  if (importer_) importer_->connection().unmap_discarded_slots();
  set_importer(nullptr);
}

void Reader::set_importer(std::shared_ptr<FrameImporter> importer) {
  importer_.swap(importer);  // The old one is destroyed after the lock.
  const Lock lock(mutex_);
  current_importer_ = importer_;
}

void Reader::leave_connections() {
  if (unopened_) std::exchange(unopened_, nullptr)->leave();
  ReaderBase::leave_connections();
}

void Reader::close() noexcept {
  stop();
  never_throw([&] {
    const Lock lock(reading_);
    // With every frame released, the application may be about to exit or to destroy its context. So
    // the releases that still wait for the GPU are completed first.
    const bool all_released = importer_ && importer_->referenced() == 0;
    const auto completions = all_released ? importer_->copier()->completions() : nullptr;
    leave_connections();
    if (completions) completions->drain();
    context_ = {};
  });
}

uint32_t Reader::referenced() const {
  const Lock lock(mutex_);
  return current_importer_ ? current_importer_->referenced() : 0;
}

ConsumerStats Reader::stats() const {
  ConsumerStats result = common_stats();
  if (const auto live = thread_->snapshot().live) {
    result.held = static_cast<uint32_t>(static_cast<const Connection&>(*live).held().size());
  }
  return result;
}

}  // namespace cudaring::consumer
