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

/// More packets than any decoder buffers, or than an intra refresh cycle takes.
constexpr unsigned most_packets_without_frame = 300;

constexpr Timeout pause_after_failure = 500ms;
constexpr unsigned most_gpu_failures = 3;

/// How long all pictures are decoded, after a keyframe has failed to decode by itself.
constexpr Timeout pause_after_failure_alone = 30s;

}  // namespace

Decoder::Decoder(const Settings& settings, Ref<GstCudaContext> context, const Hooks& hooks,
                 History& history, Listener listener)
    : hooks_(hooks),
      listener_(std::move(listener)),
      history_(history),
      settings_(settings),
      context_(context) {
  const Lock lock(mutex_);  // The ring may call back before it is stored.
  ring_ = make_ring(settings, std::move(context));
  thread_ = std::thread([this] { run(); });
}

Decoder::~Decoder() {
  close();
  thread_.join();
  stop_decoding();
}

std::shared_ptr<FrameRing> Decoder::make_ring(const Settings& settings,
                                              Ref<GstCudaContext> context) {
  const auto on_event = [this, forward = forward_events(hooks_)](const ProducerEvent& event) {
    event.kind == ProducerEvent::Kind::demand_changed ? read_demand() : forward(event);
  };
  return std::make_shared<FrameRing>(
      settings, std::move(context), hooks_,
      ProducerOptions{.on_event = on_event,
                      .on_replay = std::bind_front(&Decoder::start_replay, this)});
}

void Decoder::start_replay(const ReplayRequest& request) const {
  Lock lock(mutex_);
  const Settings settings = settings_;
  Ref<GstCudaContext> context = ring_->context();
  lock.unlock();
  listener_.on_replay(request, settings, std::move(context), device());
}

void Decoder::push(const MediaPacket& packet, bool is_live) {
  const Lock lock(mutex_);
  if (closed_) return;
  history_.add(packet);
  const bool is_keyframe = packet.buffer && packet.is_keyframe();
  if (is_keyframe) note_keyframe(packet, is_live);
  const bool has_started_over = is_keyframe && follow_demand();
  if (!has_started_over && decoded_ >= (is_keyframe ? Demand::keyframes : Demand::all)) {
    backlog_.push(packet, now_ns());
    changed_.notify_all();
  }
  if (packet.buffer && decoded_ != Demand::all) {
    if (is_proven_) {
      ring_->producer().count_undemanded(packet.pts_ns());
    } else if (!is_keyframe) {
      uncounted_.push_back(packet.pts_ns());
    }
  }
  if (decoding_ && stuck_.passed()) {
    decoding_->interrupt();
    stuck_ = {};
  }
}

void Decoder::alert() {
  const Lock lock(mutex_);
  if (decoded_ == Demand::all) changed_.notify_all();
}

void Decoder::note_keyframe(const MediaPacket& keyframe, bool is_live) {
  if (std::exchange(format_, keyframe.format()) != keyframe.format()) {
    is_proven_ = false;
    format_since_ns_ = keyframe.pts_ns();
    gpu_failures_ = 0;
    alone_again_ = Deadline(0s);
    keyframes_stand_alone_ = true;
  }
  is_proven_ &= is_live;
  uncounted_.clear();
  // With intra refresh a keyframe is only a part of a picture. A raw source needs no decoder.
  keyframes_stand_alone_ &= keyframe.recovery_pictures == 0 && !keyframe.is_raw();
}

/// Asks the ring, since the value in an event may be out of date.
void Decoder::read_demand() {
  const Lock lock(mutex_);
  const Demand demand = ring_->producer().demand();
  const bool has_risen = std::exchange(demand_, demand) < demand;
  if (!follow_demand() && has_risen) start_at_present();
}

/// Returns whether what is decoded has changed. The backlog then has the newest packets.
bool Decoder::follow_demand() {
  Demand needed = std::max(demand_, is_proven_ ? Demand::nothing : Demand::keyframes);
  if (needed == Demand::keyframes && !(keyframes_stand_alone_ && alone_again_.passed()))
    needed = Demand::all;
  if (std::exchange(decoded_, needed) == needed) return false;
  start_at_present();
  return true;
}

void Decoder::start_at_present() {
  History::Present present;
  if (decoded_ == Demand::all) {
    present = history_.present();
  } else if (const auto keyframe = history_.newest_keyframe();
             keyframe && decoded_ == Demand::keyframes) {
    present.packets = {*keyframe};
  }
  start_at(present.time_ns, std::move(present.packets));
}

void Decoder::start_at(int64_t time_ns, std::vector<MediaPacket> packets) {
  start_ns_ = time_ns;
  backlog_.replace(std::move(packets), now_ns());
  changed_.notify_all();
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

int Decoder::device() const {
  return gpu_failures_ < most_gpu_failures ? ring()->producer().device() : -1;
}

void Decoder::run() {
  pthread_setname_np(pthread_self(), "cudaring-decode");
  try {
    while (const std::optional<Job> job = next_job()) {
      try {
        job->is_alone ? decode_alone(job->packet) : decode(job->packet);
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
std::optional<Decoder::Job> Decoder::next_job() {
  Lock lock(mutex_);
  stuck_ = {};
  while (!closed_) {
    if (context_.get() != ring_->context().get()) {
      lock.unlock();
      replace_ring("its frames move to other memory");
      lock.lock();
    } else if (decoding_ && decoded_ != Demand::all) {
      lock.unlock();
      stop_decoding();
      lock.lock();
    } else if (backlog_.empty()) {
      changed_.wait(mutex_);
    } else {
      const bool is_alone = decoded_ != Demand::all;
      if (shed(is_alone)) overloaded_until_ = Deadline(overload_memory);
      if (backlog_.empty()) continue;
      if (has_frames_) stuck_ = Deadline(Decoding::longest_packet);
      return Job{backlog_.pop(), is_alone};
    }
  }
  return std::nullopt;
}

/// Skips packets if the decoder has fallen behind, and says whether it has.
bool Decoder::shed(bool is_alone) {
  const Timeout delay = backlog_.delay(now_ns());
  if (delay <= most_delay || (!has_frames_ && !is_alone)) return false;
  const Timeout limit = ring_->lossless_delay().value_or(most_delay);
  // The newest keyframe is kept however late it is, since the next may be seconds away.
  if (is_alone) return delay > limit && backlog_.skip_to_newest_keyframe();
  return backlog_.shed(limit, now_ns());
}

void Decoder::decode(const MediaPacket& packet) {
  Lock lock(mutex_);
  std::shared_ptr<Decoding> decoding = decoding_;
  const std::shared_ptr<FrameRing> ring = ring_;
  const uint64_t skipped = backlog_.take_skipped();
  lock.unlock();

  const bool has_new_format =
      packet.buffer && packet.is_keyframe() && decoding && !decoding->takes(packet);
  if (decoding && skipped > 0) {
    ring->skip(decoding->drain_before_gap());
  } else if (decoding && (!packet.buffer || packet.restarts || has_new_format)) {
    decoding->drain();
  }
  ring->skip(skipped);
  if (!packet.buffer) return;
  if (packet.restarts) {
    reported_.store({});
    has_restarted_by_skipping_ = skipped > 0;
  }
  if (!decoding || has_new_format) {
    decoding.reset();
    decoding = start_decoding(packet);
  }

  if (!decoding->decode(packet)) {
    if (packet.pts_ns() < start_ns_) return;
    // A picture that needs those that were skipped is no fault of the camera's.
    const bool is_skipped = has_restarted_by_skipping_ && !packet.is_too_late;
    is_skipped ? ring->skip(1) : listener_.on_discarded();
  } else if (++packets_without_frame_ > most_packets_without_frame) {
    fail(ErrorCode::incompatible, "It sends video, but the decoder gives no picture");
  }
}

void Decoder::decode_alone(const MediaPacket& keyframe) try {
  const History::Cursor from_keyframe(history_, keyframe.pts_ns());
  Lock lock(mutex_);
  const std::shared_ptr<FrameRing> ring = ring_;
  const uint64_t skipped = backlog_.take_skipped();
  lock.unlock();
  ring->skip(skipped);
  if (keyframe.restarts) reported_.store({});
  ring->publish(pool_->decode_alone(keyframe, *ring, device()).get());
  report_frame(keyframe.pts_ns());
  continue_for_lossless(keyframe, from_keyframe);
} catch (const Error& error) {
  // The camera's own decoder either copes, or reports the cause.
  GST_CAT_INFO(cudaring_debug, "Decoding all pictures, since keyframes alone fail: %s",
               error.what());
  const Lock lock(mutex_);
  alone_again_ = Deadline(pause_after_failure_alone);
  follow_demand();
}

/// A consumer that joined while the keyframe was being decoded gets it as its first frame. If it is
/// lossless, it has to get the very next picture after that, and not the present one.
void Decoder::continue_for_lossless(const MediaPacket& keyframe,
                                    const History::Cursor& from_keyframe) {
  read_demand();  // Its event may not have come yet.
  const Lock lock(mutex_);
  if (decoded_ == Demand::all && ring_->lossless_delay())
    start_at(keyframe.pts_ns() + 1, from_keyframe.remaining());
}

std::shared_ptr<Decoding> Decoder::start_decoding(const MediaPacket& keyframe) {
  stop_decoding();
  const std::shared_ptr<FrameRing> frames = ring();
  auto decoding = std::make_shared<Decoding>(
      keyframe, device(), Urgency::each_frame,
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
  packets_without_frame_ = 0;
  if (int64_t(GST_BUFFER_PTS(frame)) < start_ns_) return;
  Lock lock(mutex_);
  stuck_ = {};
  lock.unlock();
  const bool has_waited = ring.publish(frame);

  lock.lock();
  const bool is_first = !has_frames_.exchange(true);
  if (is_first && backlog_.delay(now_ns()) > most_delay && !ring.lossless_delay())
    backlog_.skip_to_newest_keyframe();
  if (is_first || has_waited) backlog_.excuse(now_ns());
  stuck_ = Deadline(Decoding::longest_packet);
  lock.unlock();
  report_frame(int64_t(GST_BUFFER_PTS(frame)));
}

void Decoder::report_frame(int64_t time_ns) {
  Lock lock(mutex_);
  const State state = overloaded_until_.passed() ? State::live : State::overloaded;
  if (time_ns >= format_since_ns_ && !std::exchange(is_proven_, true)) {
    for (const int64_t picture_ns : std::exchange(uncounted_, {}))
      ring_->producer().count_undemanded(picture_ns);
    follow_demand();
  }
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
  demand_ = Demand::nothing;
  is_proven_ = false;
  const std::shared_ptr<FrameRing> old = std::exchange(ring_, make_ring(settings_, context_));
  if (!follow_demand()) start_at_present();
  lock.unlock();
  listener_.on_new_ring();
}

}  // namespace cudaring::camera
