#include "cudaring/consumer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "consumer/connection_thread.hpp"
#include "consumer/frame_importer.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring {
namespace {

using namespace std::chrono_literals;
using consumer::Connection;

/// No doorbell rings when the producer's GPU finishes a write, so this often the reader looks.
constexpr auto write_poll_time = 100us;

/// For this long the reader naps on a futex, and only then sleeps on its descriptors. A nap has to
/// end by itself, since a producer that scribbles on the word could make it miss an interrupt.
constexpr auto nap_time = 200ms;

/// What the reader sleeps on.
enum Source : uint8_t { wakeup = 1, doorbell = 2, timer = 4 };

void about_to_sleep() {
  probe::step("consumer.sleeping");
}

int find_device(const ConsumerOptions& options, const ring::Welcome& welcome) {
  const GpuSurvey survey = survey_gpus();
  const std::string& uuid =
      welcome.gpu_instance_uuid.empty() ? welcome.gpu_uuid : welcome.gpu_instance_uuid;
  const std::string theirs =
      fmt::format("The producer at {} is on {} ({})", options.address, welcome.gpu_name, uuid);
  const auto gpu = std::ranges::find_if(survey.gpus, [&](const Gpu& ours) {
    // A producer of the first release sends one UUID, and does not say which.
    return ours.uuid == uuid || (welcome.gpu_instance_uuid.empty() &&
                                 cuda::uuid_of(ours.index, cuda::UuidOf::card) == uuid);
  });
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

}  // namespace

struct Consumer::Impl {
  explicit Impl(ConsumerOptions given)
      : connector(consumer::ConnectionThread::start(std::move(given))),
        options(connector->options()) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { connector->stop(); }

  /// Itself, unless this is a forked child.
  Impl& original() {
    fork.check_original("A consumer");
    return *this;
  }

  Status next(Frame& frame, Deadline deadline);
  std::optional<Status> step(Frame& frame);
  std::optional<Status> step_session(Frame& frame);
  std::optional<Status> end_of_stream();
  void open_session(const std::shared_ptr<Connection>& connection);
  void set_session(std::shared_ptr<consumer::FrameImporter> other);
  void drop_session();
  void clear_sources();

  const os::ForkWitness fork;
  const os::ReadySet sources;
  const os::Timer write_timer;
  const std::shared_ptr<consumer::ConnectionThread> connector;
  const ConsumerOptions& options;
  std::atomic<bool> interrupted = false;
  std::atomic<bool> left = false;
  std::atomic<bool> closed = false;
  std::atomic<bool> polled = false;

  std::timed_mutex reader_mutex;  // Held throughout next(), and guards the rest.
  uint32_t ready_sources = 0;
  bool waits_for_write = false;
  Context context;  // Kept between producers, since making one takes long.
  std::shared_ptr<Connection>
      unopened;  // Kept if `context_for` throws, for the next call to try again.
  std::optional<Error> failure;
  std::optional<std::vector<std::byte>> final_stream_data;

  std::mutex
      session_mutex;  // Also held to change `importer`, so either mutex is enough to read it.
  std::shared_ptr<consumer::FrameImporter> importer;
};

Status Consumer::Impl::next(Frame& frame, Deadline deadline) {
  std::optional<Status> status;
  const auto decided = [&] { return (status = step(frame)).has_value(); };
  const Deadline spin_end = std::min(deadline, Deadline(options.busy_poll));
  const Deadline nap_end = std::min(deadline, Deadline(nap_time));

  for (bool spin = options.busy_poll > 0us, last_round = false;; spin = false) {
    if (spin ? spin_until(spin_end, decided) : decided()) break;

    if (importer && !waits_for_write && !polled && !nap_end.passed()) {
      const std::shared_ptr<const os::Mapping> page = importer->connection().page();
      ring::PageHeader& header = importer->connection().header();
      header.consumer_napping = ring::Nap::napping;  // Then look again: see ring::claim_wakeup().
      if (decided()) break;
      if (!importer || importer->connection().page() != page || waits_for_write) continue;
      about_to_sleep();
      connector->wakeups().reader.nap(header, nap_end);
      continue;
    }

    // Clearing what woke us is left until now, where it delays no frame.
    clear_sources();
    if (waits_for_write) {
      write_timer.start(write_poll_time);
    } else if (importer) {
      importer->connection().arm_doorbell();
    }
    const bool was_waiting_for_write = waits_for_write;
    if (decided()) break;
    if (waits_for_write != was_waiting_for_write) continue;
    if (last_round) return Status::timeout;

    about_to_sleep();
    ready_sources = sources.wait(deadline);
    last_round = deadline.passed();
    if (last_round && ready_sources == 0) return Status::timeout;
  }
  return status.value_or(Status::timeout);
}

void Consumer::Impl::clear_sources() {
  const uint32_t ready = std::exchange(ready_sources, 0);
  if ((ready & Source::wakeup) != 0) connector->wakeups().reader.clear();
  if ((ready & Source::timer) != 0) write_timer.clear();
  if ((ready & Source::doorbell) != 0 && importer && !importer->connection().answer_doorbell()) {
    sources.remove(importer->connection().doorbell().fd());
  }
}

/// Gives nothing if there is only waiting to do.
std::optional<Status> Consumer::Impl::step(Frame& frame) {
  waits_for_write = false;
  if (interrupted || closed) return Status::interrupted;
  if (final_stream_data || left) return Status::ended;
  while (true) {
    if (!importer) {
      if (!unopened) unopened = connector->adopt();
      if (!unopened) return std::nullopt;
      open_session(unopened);
      unopened.reset();
    }
    try {
      const std::optional<Status> status = step_session(frame);
      if (status || importer) return status;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::protocol) throw;
      importer->connection().mark_faulty(error.what());
    }
  }
}

std::optional<Status> Consumer::Impl::step_session(Frame& frame) {
  Connection& connection = importer->connection();
  Connection::State state = connection.state();
  if (state == Connection::State::full) {
    importer->complete_releases();
    state = connection.state();
  }
  // A take fails only if the producer has put a newer frame in that one's place.
  for (int tries = 0; state == Connection::State::ready; state = connection.state()) {
    waits_for_write = importer->last_frame_pending() || ++tries > 16;
    if (waits_for_write) return std::nullopt;
    frame = importer->take();
    if (frame) return Status::ok;
  }

  if (state == Connection::State::ended) return end_of_stream();
  if (state != Connection::State::over) return std::nullopt;
  const Connection::Outcome outcome = connection.outcome().value_or(Connection::Outcome{});
  if (!outcome.lost && options.reconnect != Reconnect::always) return end_of_stream();
  if (outcome.lost && options.reconnect == Reconnect::never) throw connector->loss_error(outcome);
  set_session(nullptr);
  return std::nullopt;
}

std::optional<Status> Consumer::Impl::end_of_stream() {
  if (options.reconnect == Reconnect::always) return std::nullopt;
  // If the producer dies before its last frame is written, that is no end.
  waits_for_write = importer->last_frame_pending();
  if (waits_for_write) return std::nullopt;
  final_stream_data = importer->connection().final_stream_data();
  importer->connection().leave();
  return Status::ended;
}

void Consumer::Impl::open_session(const std::shared_ptr<Connection>& connection) {
  const ring::Welcome& welcome = connection->welcome();
  if (welcome.memory == Memory::host && options.require_gpu) {
    fail(ErrorCode::no_gpu,
         "The producer at {} shares host memory, and this consumer requires a GPU's. Give the "
         "producer a GPU",
         options.address);
  }
  if (welcome.memory == Memory::cuda) {
    const int device = find_device(options, welcome);
    context = options.context_for ? options.context_for(device) : cuda::primary_context(device);
    if (!context.handle || cuda::device_of(context) != device) {
      fail(ErrorCode::invalid_argument, "context_for gave no context on device {}", device);
    }
  }
  set_session(std::make_shared<consumer::FrameImporter>(
      connection, welcome.memory == Memory::cuda ? context : Context{}, connector->counters()));
  sources.add(connection->doorbell().fd(), Source::doorbell);
}

void Consumer::Impl::set_session(std::shared_ptr<consumer::FrameImporter> other) {
  if (importer) {
    sources.remove(importer->connection().doorbell().fd());
    importer->connection().unmap_discarded_slots();
  }
  const std::scoped_lock lock(session_mutex);
  importer.swap(other);  // The old one goes after the lock.
}

/// For a consumer that takes no more frames. The caller holds the reader's mutex.
void Consumer::Impl::drop_session() {
  if (const std::shared_ptr<Connection> connection = std::exchange(unopened, nullptr))
    connection->leave();
  if (importer) importer->connection().leave();
  set_session(nullptr);
}

Consumer::Consumer(ConsumerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {
  impl_->sources.add(impl_->connector->wakeups().reader.fd(), Source::wakeup);
  impl_->sources.add(impl_->write_timer.fd(), Source::timer);
}

Consumer::~Consumer() {
  impl_->fork.is_copy() ? os::abandon(impl_) : close();
}

Status Consumer::next(Frame& frame, Timeout timeout) {
  std::unique_lock lock(impl_->original().reader_mutex, std::defer_lock);
  frame.release();
  const Deadline deadline(timeout);
  while (!lock.try_lock() && !lock.try_lock_for(std::min<Timeout>(deadline.remaining(), 1h))) {
    if (deadline.passed()) return Status::timeout;
  }
  if (impl_->failure) throw Error(*impl_->failure);
  try {
    const Status status = impl_->next(frame, deadline);
    // More may be queued, and no doorbell would ring for it.
    if (impl_->polled && status != Status::timeout) impl_->connector->wakeups().reader.signal();
    return status;
  } catch (const Error& error) {
    // Nothing is thrown that a second try would mend, so do not keep the producer waiting.
    impl_->failure = error;
    impl_->drop_session();
    lock.unlock();
    impl_->connector->stop();
    impl_->connector->wakeups().reader.signal();
    throw;
  }
}

int Consumer::fd() {
  if (!impl_->original().polled.exchange(true)) impl_->connector->wakeups().reader.signal();
  return impl_->sources.fd();
}

void Consumer::interrupt() {
  if (impl_->fork.is_copy()) return;
  impl_->interrupted = true;
  impl_->connector->wakeups().reader.signal();
}

void Consumer::resume() {
  impl_->interrupted = false;
}

void Consumer::drop_producer(const Frame& frame, const std::string& reason) {
  const std::scoped_lock lock(impl_->original().session_mutex);
  if (impl_->importer && impl_->importer->connection().welcome().stream_id == frame.stream_id()) {
    impl_->importer->connection().mark_faulty(reason.empty() ? "the application dropped it"
                                                             : reason);
  }
}

void Consumer::leave() {
  impl_->original().left = true;
  impl_->connector->wakeups().reader.signal();
  impl_->connector->leave();
  const std::scoped_lock lock(impl_->reader_mutex);
  impl_->drop_session();
}

void Consumer::close() noexcept {
  if (impl_->fork.is_copy()) return;
  impl_->closed = true;
  impl_->connector->wakeups().reader.signal();
  impl_->connector->stop();
  never_throw([&] {
    const std::scoped_lock lock(impl_->reader_mutex);
    // With no frame on loan, the application may be about to exit or to destroy its context.
    const bool all_released = impl_->importer && impl_->importer->referenced() == 0;
    const auto completions = all_released ? impl_->importer->copier()->completions() : nullptr;
    impl_->drop_session();
    if (completions) completions->drain();
    impl_->context = {};
  });
}

uint32_t Consumer::referenced() const {
  const std::scoped_lock lock(impl_->original().session_mutex);
  return impl_->importer ? impl_->importer->referenced() : 0;
}

Bytes Consumer::final_stream_data() const {
  return impl_->final_stream_data ? Bytes(*impl_->final_stream_data) : Bytes();
}

ConsumerStats Consumer::stats() const {
  return impl_->original().connector->stats();
}

Fields Consumer::all_stats() const {
  return to_fields(stats());
}

}  // namespace cudaring
