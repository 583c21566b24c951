#include "gst/camera/ingest/ingest.hpp"

#include "cudaring/packets.hpp"

namespace cudaring::camera {
namespace {

/// Longer than a live stream's initial burst.
constexpr std::chrono::seconds head_start_of_unknown_pace{5};

}  // namespace

Ingest::Ingest(Outlet& outlet, Pacer::Seam start)
    : outlet_(outlet), floors_(outlet.last_times()), pacer_(start), timeline_(floors_) {}

void Ingest::add(Track track, Sample sample, Pace pace) {
  if (track == Track::video) {
    const bool is_good = checker_.check(sample);
    outlet_.count_faults(0, checker_.take_discarded());
    if (!is_good) return;
    last_picture_ns_ = now_ns();
  } else if (sample.packet.size() > limits::packet_bytes) {
    return;
  }

  if (pace == Pace::recording) {
    const std::optional<int64_t> time_ns = pacer_.wait(track, sample, Timeout(0));
    // The previous pass's audio may overlap the start of this pass.
    if (!time_ns || (track == Track::audio && *time_ns <= floors_[size_t(track)])) return;
    sample.timestamp_ns = sample.arrival_ns = *time_ns;  // It has corrected any stall or jump.
  } else if (pace == Pace::unknown && sample.timestamp_ns) {
    if (!pacer_.wait(track, sample, head_start_of_unknown_pace)) return;
    sample.arrival_ns = now_ns();
  }

  const Lock lock(mutex_);
  if (is_stopped_) return;
  for (MediaPacket& packet :
       timeline_.add(track, std::move(sample), pace != Pace::recording, now_ns()))
    outlet_.publish(track, std::move(packet));
  outlet_.count_faults(timeline_.take_mended(), 0);
}

void Ingest::stop() {
  pacer_.stop();
  const Lock lock(mutex_);
  is_stopped_ = true;
}

}  // namespace cudaring::camera
