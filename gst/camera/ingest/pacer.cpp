#include "gst/camera/ingest/pacer.hpp"

namespace cudaring::camera {
namespace {

/// For a file that names no rate. Both are ffmpeg's choices.
constexpr int64_t default_duration_ns = second / 25;
constexpr int64_t longest_pause_ns = 10 * second;

/// Lets the usual step of the DTS recover soon from two nearly equal timestamps.
constexpr int64_t least_step_ns = second / 1000;

int64_t duration_of(const MediaPacket& packet) {
  const auto duration_ns = int64_t(GST_BUFFER_DURATION(packet.buffer.get()));
  if (duration_ns > 0 && duration_ns <= longest_pause_ns) return duration_ns;
  int pictures = 0;
  int seconds = 0;
  gst_structure_get_fraction(gst_caps_get_structure(packet.caps.get(), 0), "framerate", &pictures,
                             &seconds);
  // Cameras' headers often have the clock rate in place of the frame rate.
  const bool is_plausible = pictures > 0 && pictures <= int64_t{seconds} * 1000;
  return is_plausible ? std::min(second * seconds / pictures, longest_pause_ns)
                      : default_duration_ns;
}

}  // namespace

std::optional<int64_t> Pacer::wait(Track track, Sample& sample, Timeout head_start) {
  const Lock lock(mutex_);
  while (track == Track::audio && !video_.base_ns && !stopped_) changed_.wait(mutex_);
  if (stopped_) return std::nullopt;

  Position& position = track == Track::video ? video_ : audio_;
  if (!sample.timestamp_ns) make_timestamp(position, sample);
  if (!position.base_ns) {
    const bool goes_on = start_.time_ns + start_.lead_ns > now_ns() - second;
    const Seam start = goes_on ? start_ : Seam{now_ns()};
    if (track == Track::video)
      first_lead_ns_ =
          *sample.timestamp_ns - sample.decode_timestamp_ns.value_or(*sample.timestamp_ns);
    // The audio is due along with the first picture, so it ends when the next pass's is due.
    const int64_t audio_lead_ns =
        std::clamp<int64_t>(video_.lead_ns - first_lead_ns_, 0, video_.lead_ns);
    position = {.base_ns = video_.base_ns.value_or(start.time_ns - *sample.timestamp_ns),
                .latest_ns = *sample.timestamp_ns - 1,
                .decode_ns = *sample.timestamp_ns,
                .lead_ns = track == Track::video ? start.lead_ns : audio_lead_ns};
    changed_.notify_all();
  }
  advance(position, sample);

  skip_stall();
  while (!stopped_) {  // The other track may move this one's time.
    const Deadline due(Timeout(position.due_ns - now_ns()) - head_start);
    if (due.passed()) break;
    changed_.wait(mutex_, due);
  }
  if (stopped_) return std::nullopt;
  return position.base_ns.value_or(0) + *sample.timestamp_ns;
}

/// After a stall in reading, both tracks continue from now, and do not race to catch up. A track
/// that is late alone keeps its times, so that it stays in step: its file may store it later.
void Pacer::skip_stall() {
  const int64_t late_ns = now_ns() - std::max(video_.due_ns, audio_.due_ns);
  if (late_ns <= second) return;
  for (Position* const position : {&video_, &audio_}) {
    if (!position->base_ns) continue;
    *position->base_ns += late_ns;
    position->due_ns += late_ns;
  }
}

/// How long after the latest picture this one is shown, by their order. Else one picture's time.
int64_t Pacer::distance_by_order(const Position& position, const Sample& sample) {
  if (sample.counts_per_picture > 0 && sample.order.sequence == position.latest_order.sequence) {
    const int64_t counts = sample.order.count - position.latest_order.count;
    if (counts != 0 && std::abs(counts) <= 32 * sample.counts_per_picture)
      return counts * position.duration_ns / sample.counts_per_picture;
  }
  return position.duration_ns;
}

/// An elementary stream has no timestamps: only the picture order, and perhaps a frame rate.
void Pacer::make_timestamp(const Position& position, Sample& sample) {
  sample.timestamp_ns = position.latest_ns + distance_by_order(position, sample);
  sample.decode_timestamp_ns = position.next_decode_ns();
}

/// The packet's DTS, or a stand-in where it has none that is plausible.
int64_t Pacer::decode_time_of(const Position& position, const Sample& sample) {
  const int64_t timestamp_ns = sample.timestamp_ns.value_or(0);
  const int64_t decode_ns =
      sample.decode_timestamp_ns.value_or(guess_decode_time(position, sample));
  return std::abs(timestamp_ns - decode_ns) > longest_run_ns ? timestamp_ns : decode_ns;
}

/// A B-frame follows the last packet. Another picture comes ahead of the B-frames that its order
/// leaves room for.
int64_t Pacer::guess_decode_time(const Position& position, const Sample& sample) {
  const int64_t timestamp_ns = sample.timestamp_ns.value_or(0);
  const int64_t reach_ns = sample.order < position.latest_order ? longest_run_ns : second;
  if (timestamp_ns <= position.latest_ns && timestamp_ns > position.latest_ns - reach_ns)
    return position.next_decode_ns();
  const int64_t lead_ns = distance_by_order(position, sample) - position.duration_ns;
  const int64_t most_lead_ns = std::max<int64_t>(timestamp_ns - position.next_decode_ns(), 0);
  return timestamp_ns - std::clamp<int64_t>(lead_ns, 0, most_lead_ns);
}

/// A gap in a stream with B-frames shows in the PTS first, which adds it to the lead. So when the
/// DTS then takes a longer step than usual, the lead shrinks again.
void Pacer::note_step(Position& position, int64_t step_ns) {
  const int64_t most_ns = position.usual_step_ns > 0 ? position.usual_step_ns * 5 / 4 : step_ns;
  position.usual_step_ns = std::clamp(most_ns, std::min(step_ns, least_step_ns), step_ns);
  position.lead_ns -= std::min(position.lead_ns, step_ns - position.usual_step_ns);
}

/// Schedules a packet by its DTS, which spaces packets evenly. Adds the largest PTS lead so far, so
/// that no packet is due before its presentation time. A jump in the DTS is closed up.
void Pacer::advance(Position& position, const Sample& sample) {
  const int64_t timestamp_ns = sample.timestamp_ns.value_or(0);
  const int64_t decode_ns = decode_time_of(position, sample);
  const int64_t step_ns = decode_ns - position.decode_ns;
  const bool jumps = position.duration_ns > 0 && (step_ns < -second || step_ns > longest_pause_ns);

  int64_t base_ns = position.base_ns.value_or(0);
  if (jumps) {
    base_ns -= decode_ns - position.next_decode_ns();
  } else if (step_ns > 0) {
    note_step(position, step_ns);
  }
  if (jumps || timestamp_ns > position.latest_ns) {
    position.latest_ns = timestamp_ns;
    position.latest_order = sample.order;
  }
  position.base_ns = base_ns;
  position.decode_ns = decode_ns;
  position.lead_ns = std::max(position.lead_ns, timestamp_ns - decode_ns);
  position.due_ns = base_ns + decode_ns + position.lead_ns;
  position.duration_ns = duration_of(sample.packet);
}

void Pacer::stop() {
  const Lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

int64_t Pacer::video_due_ns() const {
  const Lock lock(mutex_);
  return video_.due_ns;
}

std::optional<int64_t> Pacer::audio_lead_ns() const {
  const Lock lock(mutex_);
  return audio_.base_ns ? std::optional(audio_.lead_ns) : std::nullopt;
}

Pacer::Seam Pacer::video_end() const {
  const Lock lock(mutex_);
  // With a variable rate, a header often gives the clock's tick as each picture's duration.
  const bool is_tick = video_.duration_ns < video_.usual_step_ns / 4;
  const int64_t last_ns = is_tick ? video_.usual_step_ns : video_.duration_ns;
  return {video_.base_ns.value_or(0) + video_.latest_ns + last_ns, video_.lead_ns};
}

}  // namespace cudaring::camera
