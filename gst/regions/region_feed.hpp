#pragma once

#include <atomic>

#include "base/mutex.hpp"
#include "base/region_timeline.hpp"
#include "gst/gobject/errors.hpp"

namespace cudaring::gst {

/// Reads a ring of regions in step with a stream of frames, and waits for each frame's regions.
class RegionFeed {
 public:
  /// Starts to connect in the background. Messages and warnings are posted from `element`.
  RegionFeed(GstElement* element, std::string address, Timeout latency, Timeout hold);

  /// Waits until the frame's regions are known, but at most until `latency` after `arrival_ns`, and
  /// gives the best that there are by then. For the streaming thread.
  /// @throws Error If the address has another kind of ring, or one that refuses this process.
  std::vector<Region> wait_for(const RegionTimeline::Key& frame, int64_t arrival_ns, uint32_t width,
                               uint32_t height);

  // For any thread.

  /// Nothing waits while it is flushing.
  void set_flushing(bool flushing);

  /// Says that the frames so far have filled their queue, as those of a file do. They then wait
  /// only while results keep coming, so that a silent model does not slow the stream down.
  void note_overrun();

  [[nodiscard]] bool is_connected() const { return consumer()->stats().connected; }

 private:
  [[nodiscard]] std::shared_ptr<PacketConsumer> consumer() const;
  void open_from(int64_t capture_time_ns);
  [[nodiscard]] Timeout time_left_for(int64_t arrival_ns) const;
  void read_results(const RegionTimeline::Key& frame, int64_t arrival_ns);
  void add(const Packet& packet);

  GstElement* const element_;
  const std::string address_;
  const Timeout latency_;
  const Timeout hold_;
  std::atomic<bool> is_flushing_ = false;
  std::atomic<bool> has_connected_ = false;
  std::atomic<int64_t> last_overrun_ns_ = no_time;

  // For the streaming thread.
  RegionTimeline timeline_;
  int64_t earliest_frame_ns_ = 0;  // The timeline lacks the results for frames before this.
  int64_t last_heard_ns_ = 0;      // When the last result was read, or the ring was opened.
  int64_t given_up_ns_ = no_time;  // The capture time of the last frame that waited in vain.
  std::optional<int64_t> late_since_ns_;
  WarnOnce warn_{element_};

  mutable Mutex mutex_;  // A leaf lock.
  /// Last, since its callback uses the other members.
  std::shared_ptr<PacketConsumer> consumer_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::gst
