#include "frames/consumer/stream_freer.hpp"

namespace cudaring::frames {

StreamFreer::StreamFreer(TimelineReader& timeline,
                         std::function<TimelineReader::Sequences()> held) {
  task_.start([this, &timeline, held = std::move(held)] {
    const TimelineReader::Sequences frames = timeline.unwritten(held());
    if (frames.empty()) {
      task_.finish();
      return Deadline();
    }
    timeline.free_streams(frames.back());
    return Deadline(std::exchange(pause_, std::min(2 * pause_, longest_pause)));
  });
}

}  // namespace cudaring::frames
