#include "gst/camera/replay/replay.hpp"

#include "base/history_range.hpp"

namespace cudaring::camera {
namespace {

using namespace std::chrono_literals;
using Start = ReplayRequest::Start;

/// How often a replay that waits checks that its consumer and its camera are still there.
constexpr Timeout check_period = 100ms;

/// How long after its capture a picture may arrive.
constexpr Timeout latest_picture = 1s;

/// A replay that has waited this long in all for its consumer, such as a player, runs at that
/// consumer's pace and not the decoder's. So it lets the next one have its turn.
constexpr Timeout longest_wait_in_turn = 2s;

/// How long a consumer may leave its queue full.
constexpr Timeout longest_stall = 60s;

/// In pictures: more than any intra refresh cycle takes.
constexpr size_t longest_refresh = 1000;

/// A consumer may hold a whole clip at once.
constexpr uint32_t most_slots = 1024;

ReplayRequest fitted_to(const History& history, ReplayRequest request) {
  if (!history.reaches_back())
    fail(ErrorCode::refused, "It keeps no history, since its `history` is 0 or its source is raw");
  const std::optional<History::Range> range = history.range();
  if (request.start == Start::rewind) {
    if (range) request.end_ns = std::max(request.end_ns, range->oldest_ns + 1);
    return request;
  }
  if (!range) fail(ErrorCode::refused, "It has no history yet");
  // The last picture before an outage still stands for the moments just after it.
  const int64_t last_ns = range->is_growing ? now_ns() : range->newest_ns + Timeout(100ms).count();
  if (request.start_ns < range->oldest_ns || request.start_ns > last_ns)
    fail(ErrorCode::refused, "{}",
         outside_history(request.start_ns, range->oldest_ns, range->newest_ns));
  return request;
}

/// The time left until every picture up to `time_ns` has arrived, if it ever will.
Deadline arrival_of(int64_t time_ns) {
  return time_ns == INT64_MAX ? Deadline() : Deadline(Timeout(time_ns - now_ns()) + latest_picture);
}

}  // namespace

Replay::Replay(const ReplayRequest& request, Camera camera, const Settings& settings,
               Ref<GstCudaContext> context, int device)
    : camera_(camera),
      device_(device),
      request_(fitted_to(camera.history, request)),
      cursor_(camera.history, request.start_ns),
      ring_(settings, std::move(context), camera.hooks,
            {.max_slots = most_slots, .only_for = request.caller}) {}

void Replay::run() noexcept {
  try {
    play();
    ring_.producer().close();
  } catch (const std::exception& error) {
    // A replay that has gone on live ends with its camera, as the camera's own ring does.
    const bool is_clean = camera_.is_closing && has_caught_up_ && request_.end_ns == INT64_MAX;
    is_clean ? ring_.producer().close() : ring_.producer().abort(error.what());
  }
}

void Replay::play() {
  if (request_.start == Start::nearest)
    request_.start_ns = cursor_.seek_nearest(request_.start_ns, arrival_of(request_.start_ns));
  if (request_.start == Start::nearest || request_.end_ns <= now_ns())
    urgency_ = Urgency::throughput;
  while (!turn_.wait(Deadline(check_period))) check_consumer();

  const Deadline end = arrival_of(request_.end_ns);
  while (!is_complete_) {
    check_consumer();
    std::optional<MediaPacket> packet = cursor_.next(Deadline(0s));
    if (!packet) {
      if (end.passed()) break;
      has_caught_up_ = true;
      turn_.give_up();  // From here on it costs no more than a live camera.
      packet = cursor_.next(Deadline(check_period));
    }
    if (!packet) continue;
    if (packet->buffer && packet->dts_ns() >= request_.end_ns) break;
    if (!packet->buffer) {
      drain();
    } else {
      has_pictures_ |= packet->pts_ns() >= request_.start_ns;
      request_.keyframes_only ? decode_if_keyframe(*packet) : decode(*packet);
      if (request_.start == Start::nearest && packet->pts_ns() == request_.start_ns) drain();
    }
  }
  drain();
  if (!has_pictures_) fail(ErrorCode::refused, "The camera has no picture from that time");
}

void Replay::decode(const MediaPacket& packet) {
  if (packet.is_keyframe()) {
    const bool has_new_format = !decoder_ || !decoder_->takes(packet);
    if (packet.restarts || has_new_format) drain();
    if (has_new_format)
      decoder_.emplace(*pool_, packet, ring_, device_, urgency_,
                       std::bind_front(&Replay::publish, this));
    needs_keyframe_ = false;
  }
  if (needs_keyframe_ || !decoder_) return;
  decoder_->decode(packet);
}

void Replay::decode_if_keyframe(const MediaPacket& packet) {
  if (packet.is_keyframe() && packet.recovery_pictures > 0) {
    // With intra refresh it needs the pictures before it after all. The ring leaves those out.
    request_.keyframes_only = false;
    for (const MediaPacket& earlier : std::exchange(last_gop_, {})) decode(earlier);
    return decode(packet);
  }
  if (packet.is_keyframe()) {
    last_gop_.clear();
    decode(packet);
    drain();
  }
  if (last_gop_.size() < longest_refresh) last_gop_.push_back(packet);
}

void Replay::drain() {
  if (!std::exchange(needs_keyframe_, true) && decoder_) decoder_->drain();
}

void Replay::publish(GstBuffer* frame) {
  const auto time_ns = int64_t(GST_BUFFER_PTS(frame));
  if (is_complete_ || time_ns < request_.start_ns || time_ns >= request_.end_ns) return;
  const int64_t since_ns = now_ns();
  ring_.publish_patiently(frame, [&] { check_stall(Timeout(now_ns() - since_ns)); });
  waited_ += Timeout(now_ns() - since_ns);
  if (waited_ > longest_wait_in_turn) turn_.give_up();
  if (request_.start == Start::nearest) is_complete_ = true;
}

void Replay::check_consumer() const {
  if (camera_.is_closing) fail(ErrorCode::closed, "Its camera was closed during the replay");
  if (ring_.producer().num_consumers() == 0) fail(ErrorCode::closed, "Its consumer has left");
}

void Replay::check_stall(Timeout stalled) const {
  check_consumer();
  if (std::ranges::any_of(ring_.producer().stats().consumers, &PeerStats::frozen))
    fail(ErrorCode::refused, "The replay was given up, since its consumer was frozen");
  if (waited_ + stalled > longest_wait_in_turn) turn_.give_up();
  if (stalled > longest_stall) {
    fail(ErrorCode::refused, "The replay was given up, since its consumer took no frame for {} s",
         longest_stall / 1s);
  }
}

}  // namespace cudaring::camera
