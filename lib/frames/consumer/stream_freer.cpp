#include "frames/consumer/stream_freer.hpp"

#include "os/thread.hpp"

namespace cudaring::frames {

StreamFreer::StreamFreer(TimelineReader& timeline, std::function<TimelineReader::Sequences()> held)
    : thread_(os::start_thread("cudaring-free", [this, &timeline, held = std::move(held)] {
        using namespace std::chrono_literals;
        for (auto time = 1ms;; time = std::min(time * 2, 32ms)) {
          const TimelineReader::Sequences frames = timeline.unwritten(held());
          if (frames.empty()) return;
          timeline.free_streams(frames.back());
          if (!pause(time)) return;
        }
      })) {}

StreamFreer::~StreamFreer() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  stopped_.notify_all();
  os::finish_thread(thread_);
}

bool StreamFreer::pause(Timeout time) {
  const Lock lock(mutex_);
  if (!stopping_) stopped_.wait(mutex_, Deadline(time));
  return !stopping_;
}

}  // namespace cudaring::frames
