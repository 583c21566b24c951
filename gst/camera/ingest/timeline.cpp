#include "gst/camera/ingest/timeline.hpp"

#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {
namespace {

/// The opening burst is over once the timestamps have gained nothing for this long.
constexpr int64_t burst_pause_ns = second / 10;
constexpr int64_t longest_hold_ns = second;
constexpr size_t most_held = 1000;

constexpr int64_t transit_period_ns = 2 * second;

/// If the tracks' latencies differ by more than this, they do not really share a clock.
constexpr int64_t most_skew_ns = 2 * second;

void add_ntp_time(GstBuffer* buffer, int64_t time_ns) {
  const Ref reference(gst_caps_new_empty_simple("timestamp/x-ntp"));
  gst_buffer_add_reference_timestamp_meta(buffer, reference.get(), time_ns, GST_CLOCK_TIME_NONE);
}

}  // namespace

std::vector<MediaPacket> Timeline::add(Track track, Sample sample, bool is_live, int64_t now_ns) {
  Opening& opening = openings_.at(size_t(track));
  if (!is_live) sample.shared_time_ns.reset();  // The Pacer has already synchronized them.
  keep_in_step(track, sample);
  if (opening.is_over || !is_live) return {stamp(track, std::move(sample))};
  if (keeps_holding(opening, std::move(sample), now_ns)) return {};

  opening.is_over = true;
  clock_of(track).set_first_age(opening.gain_ns);
  std::vector<MediaPacket> packets;
  for (Sample& held : std::exchange(opening.held, {}))
    packets.push_back(stamp(track, std::move(held)));
  return packets;
}

bool Timeline::keeps_holding(Opening& opening, Sample sample, int64_t now_ns) {
  if (opening.held.empty()) {
    opening.gained_at_ns = sample.arrival_ns;
  } else if (const Sample& last = opening.held.back(); last.timestamp_ns && sample.timestamp_ns) {
    const int64_t step_ns = *sample.timestamp_ns - *last.timestamp_ns;
    opening.span_ns += std::abs(step_ns) <= second ? step_ns : sample.arrival_ns - last.arrival_ns;
    const int64_t gain_ns = opening.span_ns - (sample.arrival_ns - opening.held[0].arrival_ns);
    if (gain_ns > opening.gain_ns + (burst_pause_ns / 10)) opening.gained_at_ns = sample.arrival_ns;
    opening.gain_ns = std::max(opening.gain_ns, gain_ns);
  }
  // With B-frames, only the second picture shows how far the timestamps run ahead.
  const bool needs_next = opening.held.empty() && sample.max_reorder > 0;
  const bool has_timestamp = opening.held.emplace_back(std::move(sample)).timestamp_ns.has_value();
  return has_timestamp && (needs_next || now_ns - opening.gained_at_ns < burst_pause_ns) &&
         now_ns - opening.held[0].arrival_ns < longest_hold_ns && opening.held.size() < most_held;
}

/// If the camera's tracks share a clock, audio timestamps are derived from the video's. No
/// timestamp may be in the future. So if the video has more latency, as encoding gives it, its
/// timestamps are moved earlier by the difference.
void Timeline::keep_in_step(Track track, const Sample& sample) {
  if (!sample.shared_time_ns) return;
  Transit& own = transits_.at(size_t(track));
  if (sample.arrival_ns - own.start_ns > transit_period_ns)
    own = {.start_ns = sample.arrival_ns, .least_before_ns = own.least_ns};
  own.least_ns = std::min(own.least_ns, sample.arrival_ns - *sample.shared_time_ns);
  if (track == Track::audio) return;

  const Transit& audio = transits_.at(size_t(Track::audio));
  int64_t skew_ns = 0;
  if (sample.arrival_ns - audio.start_ns < 2 * transit_period_ns) {
    skew_ns = std::min(own.least_ns, own.least_before_ns) -
              std::min(audio.least_ns, audio.least_before_ns);
  }
  video_.track().set_margin(skew_ns > 0 && skew_ns < most_skew_ns ? skew_ns : 0);
}

int64_t Timeline::time_of_audio(const Sample& sample) {
  if (sample.timestamp_ns && sample.shared_time_ns && shared_offset_ns_) {
    const int64_t known_ns = *sample.shared_time_ns + *shared_offset_ns_;
    if (known_ns <= sample.arrival_ns &&
        known_ns > sample.arrival_ns - most_skew_ns - video_.longest_step())
      return audio_.time_near(known_ns, *sample.timestamp_ns, sample.arrival_ns);
  }
  audio_.set_margin(0);
  return audio_.time_of(sample.timestamp_ns, sample.arrival_ns);
}

MediaPacket Timeline::stamp(Track track, Sample sample) {
  MediaPacket& packet = sample.packet;
  packet.buffer = gst::writable(std::move(packet.buffer));
  GstBuffer* const buffer = packet.buffer.get();
  if (track == Track::video) {
    const uint64_t mended = video_.track().mended();
    const PictureClock::Times times =
        video_.times_of({sample.order, sample.max_reorder, sample.timestamp_ns, sample.arrival_ns});
    buffer->pts = times.pts;
    buffer->dts = times.dts;
    packet.is_too_late = times.is_too_late;
    shared_offset_ns_.reset();
    if (sample.shared_time_ns && video_.track().mended() == mended && !times.is_too_late)
      shared_offset_ns_ = times.pts - *sample.shared_time_ns;
  } else {
    buffer->pts = buffer->dts = time_of_audio(sample);
  }
  if (sample.ntp_time_ns) add_ntp_time(buffer, *sample.ntp_time_ns);
  return std::move(packet);
}

uint64_t Timeline::take_mended() {
  const uint64_t mended = video_.track().mended() + audio_.mended();
  return mended - std::exchange(mended_taken_, mended);
}

}  // namespace cudaring::camera
