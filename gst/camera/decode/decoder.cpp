#include "gst/camera/decode/decoder.hpp"

namespace cudaring::camera {
namespace {

using namespace std::chrono_literals;

/// How far decoding may fall behind, and how long after a skip the camera counts as overloaded.
constexpr Timeout most_delay = 500ms;
constexpr Timeout overload_memory = 5s;
constexpr const char* overload_error =
    "The decoder cannot keep up, and skips pictures. Its packets are all kept. Serve fewer or "
    "smaller streams here";

/// After damaged data, NVDEC's decoders can wait for a free surface until they are flushed.
constexpr Timeout longest_packet = 10s;

/// More packets than any decoder buffers, or than an intra refresh cycle takes.
constexpr unsigned most_packets_without_frame = 300;

constexpr Timeout pause_after_failure = 500ms;
constexpr unsigned most_gpu_failures = 3;

}  // namespace

Decoder::Decoder(const Settings& settings, Ref<GstCudaContext> context, const Hooks& hooks,
                 Listener listener)
    : hooks_(hooks),
      listener_(std::move(listener)),
      settings_(settings),
      context_(context),
      ring_(std::make_shared<FrameRing>(settings, std::move(context), hooks)),
      thread_([this] { run(); }) {}

Decoder::~Decoder() {
  close();
  thread_.join();
  stop_decoding();
}

void Decoder::push(MediaPacket packet) {
  const Lock lock(mutex_);
  if (closed_) return;
  backlog_.push(std::move(packet), now_ns());
  changed_.notify_all();
  if (decoding_ && stuck_.passed()) {
    decoding_->interrupt();
    stuck_ = {};
  }
}

void Decoder::change(const Settings& settings, Ref<GstCudaContext> context) {
  const Lock lock(mutex_);
  settings_ = settings;
  context_ = std::move(context);
  ring_->producer().set_access(settings.permissions, settings.allow_lossless);
  ring_->set_max_delay(gst::from_seconds(settings.max_delay_s));
  if (context_.get() != ring_->context().get()) ring_->producer().interrupt();
  changed_.notify_all();
}

void Decoder::close() {
  Lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  const std::shared_ptr<FrameRing> ring = ring_;
  if (decoding_) decoding_->interrupt();
  lock.unlock();
  ring->producer().close();
}

std::shared_ptr<FrameRing> Decoder::ring() const {
  const Lock lock(mutex_);
  return ring_;
}

void Decoder::run() {
  pthread_setname_np(pthread_self(), "cudaring-decode");
  try {
    while (const std::optional<MediaPacket> packet = next_packet()) {
      try {
        decode(*packet);
      } catch (const Error& error) {
        recover(error);
      }
    }
  } catch (const Error& error) {
    hooks_.on_failure(error);
  } catch (const std::exception& error) {
    hooks_.on_failure(Error(ErrorCode::system, error.what()));
  }
}

/// Waits for the next packet to decode. Nothing after close().
std::optional<MediaPacket> Decoder::next_packet() {
  Lock lock(mutex_);
  stuck_ = {};
  while (!closed_) {
    if (context_.get() != ring_->context().get()) {
      lock.unlock();
      replace_ring("its frames move to other memory");
      lock.lock();
    } else if (backlog_.empty()) {
      changed_.wait(mutex_);
    } else {
      if (has_frames_ && backlog_.delay(now_ns()) > most_delay &&
          backlog_.shed(ring_->lossless_delay().value_or(most_delay), now_ns())) {
        overloaded_until_ = Deadline(overload_memory);
      }
      if (backlog_.empty()) continue;
      if (has_frames_) stuck_ = Deadline(longest_packet);
      return backlog_.pop();
    }
  }
  return std::nullopt;
}

void Decoder::decode(const MediaPacket& packet) {
  Lock lock(mutex_);
  std::shared_ptr<Decoding> decoding = decoding_;
  const std::shared_ptr<FrameRing> ring = ring_;
  const uint64_t skipped = backlog_.take_skipped();
  lock.unlock();

  const bool has_new_format =
      packet.buffer && packet.is_keyframe() && decoding && !decoding->takes(packet);
  if (decoding && (!packet.buffer || packet.restarts || has_new_format)) decoding->drain();
  ring->skip(skipped);
  if (!packet.buffer) return;
  if (packet.restarts) reported_.store({});
  if (has_new_format) gpu_failures_ = 0;
  if (!decoding || has_new_format) {
    decoding.reset();
    decoding = start_decoding(packet);
  }

  if (!decoding->decode(packet)) {
    listener_.on_discarded();
  } else if (++packets_without_frame_ > most_packets_without_frame) {
    fail(ErrorCode::incompatible, "It sends video, but the decoder gives no picture");
  }
}

std::shared_ptr<Decoding> Decoder::start_decoding(const MediaPacket& keyframe) {
  stop_decoding();
  const std::shared_ptr<FrameRing> frames = ring();
  const int device = gpu_failures_ < most_gpu_failures ? frames->producer().device() : -1;
  auto decoding = std::make_shared<Decoding>(
      keyframe, device,
      gst::ElementChain::Output{
          .accepted = frames->accepted_caps(),
          .on_caps = [frames](GstCaps* caps) { frames->set_caps(caps); },
          .on_buffer = [this,
                        frames](const Ref<GstBuffer>& frame) { publish(*frames, frame.get()); },
          .on_query = [frames](GstQuery* query) { return frames->answer(query); }});
  const Lock lock(mutex_);
  return decoding_ = std::move(decoding);
}

void Decoder::stop_decoding() {
  std::shared_ptr<Decoding> old;  // Destroyed after the unlock, since that can take long.
  const Lock lock(mutex_);
  old = std::move(decoding_);
  stuck_ = {};
  has_frames_ = false;
  packets_without_frame_ = 0;
}

void Decoder::publish(FrameRing& ring, GstBuffer* frame) {
  Lock lock(mutex_);
  stuck_ = {};
  lock.unlock();
  const bool has_waited = ring.publish(frame);
  packets_without_frame_ = 0;

  lock.lock();
  const bool is_first = !has_frames_.exchange(true);
  if (is_first && backlog_.delay(now_ns()) > most_delay && !ring.lossless_delay())
    backlog_.skip_to_newest_keyframe();
  if (is_first || has_waited) backlog_.excuse(now_ns());
  stuck_ = Deadline(longest_packet);
  const State state = overloaded_until_.passed() ? State::live : State::overloaded;
  lock.unlock();

  if (reported_.exchange(state) == state) return;
  listener_.on_status({state, state == State::live ? "" : overload_error});
}

/// Prepares for a new decoder after an error. Throws if the error is unrecoverable.
void Decoder::recover(const Error& error) {
  Lock lock(mutex_);
  if (closed_) return;
  const bool failed_on_gpu = decoding_ && decoding_->is_on_gpu();
  lock.unlock();
  gpu_failures_ = has_frames_ && failed_on_gpu ? 0 : gpu_failures_ + (failed_on_gpu ? 1 : 0);
  if (failed_on_gpu && gpu_failures_ == most_gpu_failures)
    hooks_.on_warning(fmt::format("The CPU decodes it, since the GPU cannot: {}", error.what()));

  ring()->check_gpu();
  stop_decoding();
  if (ring()->is_aborted()) replace_ring({});
  reported_.store(State::broken);
  listener_.on_status({State::broken, error.what()});

  lock.lock();
  for (const Deadline retry(pause_after_failure); !retry.passed() && !closed_;)
    changed_.wait(mutex_, retry);
  backlog_.restart();
}

void Decoder::replace_ring(std::string_view reason) {
  stop_decoding();
  ring()->producer().abort(reason);
  Lock lock(mutex_);
  if (closed_) return;
  const std::shared_ptr<FrameRing> old =
      std::exchange(ring_, std::make_shared<FrameRing>(settings_, context_, hooks_));
  backlog_.restart();
  lock.unlock();
  listener_.on_new_ring();
}

}  // namespace cudaring::camera
