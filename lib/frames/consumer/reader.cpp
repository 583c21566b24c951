#include "frames/consumer/reader.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "cuda/handles.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring::frames {
namespace {

using link::Attempt;
using link::Need;

/// A take fails if the producer has just replaced the offer with a newer frame. After this many
/// failures in a row, the reader pauses, so that a hostile producer cannot keep it spinning.
constexpr int max_takes = 16;

/// This process's index for the producer's GPU.
int find_device(const ConsumerOptions& options, const link::Welcome& welcome) {
  const GpuSurvey survey = survey_gpus();
  const std::string theirs = fmt::format("The producer at {} is on {} ({})", options.address,
                                         welcome.gpu_name, welcome.gpu_uuid);
  const auto gpu = std::ranges::find(survey.gpus, welcome.gpu_uuid, &Gpu::uuid);
  if (gpu == survey.gpus.end()) {
    fail(ErrorCode::no_gpu,
         "{}, which this process cannot see{}{}. Give it that GPU, and check CUDA_VISIBLE_DEVICES",
         theirs, survey.problem.empty() ? "" : ": ", survey.problem);
  }
  if (options.device >= 0 && options.device != gpu->index) {
    fail(ErrorCode::no_gpu, "{}, which is device {} here and not {}. Set cuda-device-id to -1",
         theirs, gpu->index, options.device);
  }
  return gpu->index;
}

/// The CUDA context in which to map that producer's frames, or a null one for host memory. Throws
/// if the ring is not where the options need it, or on a GPU that this process cannot see.
Context context_for(const link::Welcome& welcome, const ConsumerOptions& options) {
  if (welcome.memory == Memory::host) {
    if (!options.require_gpu) return {};
    fail(ErrorCode::no_gpu,
         "The producer at {} shares host memory, and this consumer requires a GPU's. Give the "
         "producer a GPU",
         options.address);
  }
  const int device = find_device(options, welcome);
  Context context =
      options.context_for ? options.context_for(device) : cuda::primary_context(device);
  if (!context.handle || cuda::device_of(context) != device) {
    fail(ErrorCode::invalid_argument, "context_for gave no context on device {}", device);
  }
  return context;
}

int64_t least_interval_ns(double max_fps) {
  return max_fps == 0 ? 0 : static_cast<int64_t>(std::min(1e9 / max_fps, 1e18));
}

link::Terms terms_for(const ConsumerOptions& options) {
  link::Terms terms{options.delivery, options.buffer_size, options.max_held,
                    least_interval_ns(options.max_fps), options.keyframes_only};
  if (!options.asks_for_replay()) return terms;
  // A longer queue lets the server decode a clip while this process still makes its CUDA context.
  constexpr uint32_t most_decoded_ahead = 32;
  terms.buffer_size = std::max(terms.buffer_size, std::min(terms.max_held, most_decoded_ahead));
  terms.delivery = Delivery::lossless;
  return terms;
}

link::ReadingOptions for_link(const ConsumerOptions& options, link::GroupMember member,
                              bool nearest) {
  check_options(options);
  return {.address = options.address,
          .hello = {.name = options.name,
                    .terms = terms_for(options),
                    .rewind_ns = options.rewind.count(),
                    .wants_last_frame = options.join == Join::last,
                    .start_ns = options.start_ns,
                    .duration_ns = options.duration.count(),
                    .wants_nearest_frame = nearest},
          .connection_timeout = options.connection_timeout,
          .reconnect = options.reconnect,
          .busy_poll = options.busy_poll,
          .on_event = options.on_event,
          .member = std::move(member)};
}

}  // namespace

void check_options(const ConsumerOptions& options) {
  check_limit("buffer-size", options.buffer_size, limits::slots, "frames");
  check_limit("max-held", options.max_held, limits::slots, "frames");
  if (options.buffer_size == 0 || options.max_held == 0)
    fail(ErrorCode::invalid_argument, "buffer-size and max-held have to be at least 1");
  if (std::isnan(options.max_fps) || options.max_fps < 0)
    fail(ErrorCode::invalid_argument, "max-fps is {}, and has to be 0 or more", options.max_fps);
  link::check_window(options.rewind, options.start_ns, options.duration);
  if (options.asks_for_replay() && options.reconnect > Reconnect::never)
    fail(
        ErrorCode::invalid_argument,
        "A replay cannot reconnect, since a history ends with its server. Leave reconnect at auto");
  (void)link::completed({.hello = {.name = options.name}});
}

FrameReader::FrameReader(const ConsumerOptions& options, link::GroupMember member, bool nearest)
    : end(for_link(options, std::move(member), nearest)),
      options_(options),
      address_(std::make_shared<const std::string>(os::Address(options.address).path())) {}

Status FrameReader::next(Frame& frame, Deadline deadline) {
  const auto attempt = [&] {
    end.reading.assume_held();
    return try_next(frame);
  };
  return end.next(deadline, attempt, [&] {
    end.reading.assume_held();
    leave_connection();
  });
}

Attempt FrameReader::try_next(Frame& frame) {
  if (const std::optional<Status> status = end.early_result()) return {.status = *status};
  while (end.connection() || end.adopt()) {
    if (!importer_) {
      const Context context = context_for(end.connection()->welcome(), options_);
      if (context.handle) context_ = context;
      set_importer(std::make_shared<FrameImporter>(end.connection(), context, address_));
    }
    try {
      const Attempt attempt = try_connection(frame);
      if (end.connection()) return attempt;
    } catch (const Error& error) {
      end.blame_producer(error);
    }
  }
  return {Need::news};
}

/// Drops the connection if it has ended and the consumer will reconnect.
Attempt FrameReader::try_connection(Frame& frame) {
  FrameConnection& connection = importer_->connection();
  importer_->import_new_slots();
  FrameConnection::State state = connection.state();
  if (state == FrameConnection::State::full) {
    importer_->complete_releases();
    state = connection.state();
  }
  for (int takes = 0; state == FrameConnection::State::ready; state = connection.state()) {
    if (importer_->last_frame_pending() || ++takes > max_takes) return {Need::time};
    frame = importer_->take();
    if (frame) return {.status = Status::ok};
  }
  if (state == FrameConnection::State::ended) return end_stream();
  if (state != FrameConnection::State::over) return {Need::news};

  if (!end.goes_on()) return end_stream();
  drop_connection();
  return {Need::news};
}

Attempt FrameReader::end_stream() {
  if (options_.reconnect == Reconnect::always) return {Need::news};
  // If the producer dies before its last frame is written, that is a loss and not an end.
  if (importer_->last_frame_pending()) return {Need::time};
  return end.end_with(importer_->connection().final_stream_data());
}

void FrameReader::drop_connection() {
  end.drop_connection();
  if (importer_) importer_->connection().unmap_discarded_slots();
  set_importer(nullptr);
}

void FrameReader::set_importer(std::shared_ptr<FrameImporter> importer) {
  importer_.swap(importer);  // The old importer is destroyed after unlocking.
  const Lock lock(mutex_);
  current_importer_ = importer_;
}

void FrameReader::leave_connection() {
  end.leave_producer();
  drop_connection();
}

void FrameReader::leave() {
  end.begin_leaving();
  const Lock lock(end.reading);
  leave_connection();
}

void FrameReader::close() noexcept {
  end.begin_closing();
  never_throw([&] {
    const Lock lock(end.reading);
    // With every frame released, the application may be about to exit or to destroy its context. So
    // the releases that still wait for the GPU are completed first.
    const bool all_released = importer_ && importer_->referenced() == 0;
    const auto completions = all_released ? importer_->copier()->completions() : nullptr;
    leave_connection();
    if (completions) completions->drain();
    context_ = {};
  });
}

uint32_t FrameReader::referenced() const {
  const Lock lock(mutex_);
  return current_importer_ ? current_importer_->referenced() : 0;
}

}  // namespace cudaring::frames
