#include "gst/packets/shared_timeline.hpp"

#include <algorithm>
#include <vector>

#include "gst/gobject/clock.hpp"

namespace cudaring::gst {
namespace {

/// How long a source waits for the other sources, whose rings may not exist.
constexpr std::chrono::seconds patience{1};

/// Rings whose times differ by more than any keyframe interval are treated as unrelated.
constexpr int64_t most_apart_ns = 60 * GST_SECOND;

}  // namespace

struct SharedTimeline::Sources {
  Mutex mutex;
  ConditionVariable changed;
  std::vector<SharedTimeline*> all GUARDED_BY(mutex);
};

SharedTimeline::Sources& SharedTimeline::sources() {
  static auto* const instance = new Sources;  // Never destroyed: a pipeline may stop during exit.
  return *instance;
}

SharedTimeline::SharedTimeline(GstElement* source, Timeout rewind)
    : source_(source), pipeline_(top_level_of(source).get()), rewind_(rewind) {
  Sources& known = sources();
  const Lock lock(known.mutex);
  known.all.push_back(this);
}

SharedTimeline::~SharedTimeline() {
  Sources& known = sources();
  const Lock lock(known.mutex);
  std::erase(known.all, this);
  known.changed.notify_all();
}

bool SharedTimeline::is_with(const SharedTimeline& other) const {
  return other.pipeline_ == pipeline_ && other.rewind_ == rewind_;
}

int64_t SharedTimeline::running_time() const {
  const std::optional<Moment> now = now_in(source_);
  return now ? std::max<int64_t>(now->running_ns, 0) : 0;
}

int64_t SharedTimeline::offset_for(int64_t first_ns) {
  Sources& known = sources();
  const Lock lock(known.mutex);
  first_ns_ = first_ns;
  offset_ns_.reset();
  known.changed.notify_all();

  for (const Deadline deadline(patience);; known.changed.wait(known.mutex, deadline)) {
    const int64_t now_ns = running_time();
    int64_t earliest_ns = first_ns;
    bool all_have_come = true;
    for (const SharedTimeline* const other : known.all) {
      if (!is_with(*other)) continue;
      if (other->offset_ns_) {
        const bool fits = std::abs(first_ns + *other->offset_ns_ - now_ns) < most_apart_ns;
        if (fits) return *(offset_ns_ = other->offset_ns_);
      } else if (!other->first_ns_) {
        all_have_come = false;
      } else if (first_ns - *other->first_ns_ < most_apart_ns) {
        earliest_ns = std::min(earliest_ns, *other->first_ns_);
      }
    }
    if (all_have_come || deadline.passed()) return *(offset_ns_ = now_ns - earliest_ns);
  }
}

}  // namespace cudaring::gst
