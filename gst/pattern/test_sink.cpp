// cudaringtestsink.
//
//   gst-launch-1.0 cudaipcsrc ! cudaringtestsink
#include <gst/base/gstbasesink.h>

#include <deque>

#include "base/mutex.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/references.hpp"
#include "gst/pattern/pattern_frame.hpp"
#include "gst/pattern/tally.hpp"
#include "gst/source/frame_memory.hpp"

namespace cudaring::gst {
namespace {

struct TestSinkSettings {
  guint work_us;
  guint pending_checks;
  bool silent;
};

bool is_unfinished(GstBuffer* buffer) {
  const Frame* const frame = frame_of(buffer);
  return frame && frame->progress() == Progress::unfinished;
}

class TestSink final : public Element<TestSink, TestSinkSettings, GstBaseSink, GstBaseSinkClass> {
 public:
  explicit TestSink(GstBaseSink* sink) : Element(sink) {
    gst_base_sink_set_sync(sink, FALSE);
    gst_base_sink_set_last_sample_enabled(sink, FALSE);
  }

  static void describe(GstBaseSinkClass* klass) {
    gst_element_class_set_static_metadata(
        GST_ELEMENT_CLASS(klass), "cudaring test sink", "Sink/Video",
        "Checks each byte of cudaringtestsrc's frames, and fails on a torn one", authors);
    add_video_pad(klass, GST_PAD_SINK);
    add_setting(klass, &TestSinkSettings::work_us,
                work_spec("Microseconds of GPU work before each read, to widen a race"));
    add_setting(klass, &TestSinkSettings::pending_checks,
                g_param_spec_uint("pending-checks", "Pending checks",
                                  "Checks that may still run when their buffers are dropped. The "
                                  "latency then includes that lag",
                                  0, kernels::Pattern::checks - 1, 0, set_when_stopped));
    add_setting(klass, &TestSinkSettings::silent,
                g_param_spec_boolean("silent", "Silent", "Print no summary at the end", FALSE,
                                     set_when_stopped));
    add_reading(
        klass,
        [](TestSink& self, GValue* value) {
          const Lock lock(self.mutex_);
          g_value_take_boxed(value, self.tally_.to_structure());
        },
        g_param_spec_boxed("test-stats", "Test statistics",
                           "Frames, rate, skipped, torn, and the latency from write to check",
                           GST_TYPE_STRUCTURE, read_only));

    klass->start = Virtual<&TestSink::start>::call;
    klass->stop = Virtual<&TestSink::stop>::call;
    klass->set_caps = Virtual<&TestSink::set_caps>::call;
    klass->propose_allocation = Virtual<&TestSink::propose_allocation>::call;
    klass->wait_event = Virtual<&TestSink::wait_event>::call;
    klass->render = Virtual<&TestSink::render>::call;
  }

 private:
  struct Check {
    size_t index;
    uint64_t number;
    int64_t capture_time_ns;
    bool came_unfinished;
  };

  gboolean start() {
    given_ = settings();
    pending_.clear();
    const Lock lock(mutex_);
    tally_ = {};
    return TRUE;
  }

  gboolean stop() {
    settle(0);
    patterns_ = {};
    const Lock lock(mutex_);
    if (!given_.silent) g_print("%s: %s\n", GST_OBJECT_NAME(object()), tally_.summary().c_str());
    return TRUE;
  }

  gboolean set_caps(GstCaps* caps) {
    video_ = video_info_of(caps);
    shape_ = layout_of(video_, Memory::host);
    return TRUE;
  }

  gboolean propose_allocation(GstQuery* query) {
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    return TRUE;
  }

  GstFlowReturn wait_event(GstEvent* event) {
    const GstFlowReturn flow = parent()->wait_event(object(), event);
    return flow == GST_FLOW_OK && GST_EVENT_TYPE(event) == GST_EVENT_EOS ? settle(0) : flow;
  }

  GstFlowReturn render(GstBuffer* buffer) {
    const PatternFrame frame(buffer, video_, shape_, GST_MAP_READ);
    if (!patterns_.fits(frame) && settle(0) != GST_FLOW_OK) return GST_FLOW_ERROR;
    kernels::Pattern& pattern = patterns_.for_frame(frame);

    const Check check{started_++ % kernels::Pattern::checks, GST_BUFFER_OFFSET(buffer),
                      reference_time(buffer, Reference::capture),
                      GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_CORRUPTED)};
    pattern.work(std::chrono::microseconds(given_.work_us), frame.stream);
    pattern.verify(check.index, frame.data, frame.layout, check.number, frame.stream);
    pending_.push_back(check);
    // Only a ring's own frames are safe to drop while the GPU still reads them.
    return settle(SlotMemory::of(buffer) ? given_.pending_checks : 0, buffer);
  }

  /// Waits for all checks but the newest `keep`. `newest` is the buffer of the latest check.
  GstFlowReturn settle(size_t keep, GstBuffer* newest = nullptr) {
    for (; pending_.size() > keep; pending_.pop_front()) {
      const Check& check = pending_.front();
      auto verdict =
          patterns_.last().torn(check.index) ? Tally::Verdict::torn : Tally::Verdict::whole;
      const int64_t now = now_ns();
      if (check.came_unfinished || (newest && pending_.size() == 1 && is_unfinished(newest))) {
        verdict = Tally::Verdict::unfinished;
      }
      {
        const Lock lock(mutex_);
        tally_.count(check.number, verdict,
                     check.capture_time_ns == no_time ? no_time : now - check.capture_time_ns, now);
      }
      if (verdict == Tally::Verdict::torn) {
        post(element(), GST_MESSAGE_ERROR, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED,
             fmt::format("Frame {} is torn, or is not from cudaringtestsrc", check.number));
        pending_.clear();
        return GST_FLOW_ERROR;
      }
    }
    return GST_FLOW_OK;
  }

  // For the streaming thread.
  TestSinkSettings given_{};
  Patterns patterns_;
  GstVideoInfo video_{};
  Layout shape_;
  std::deque<Check> pending_;
  size_t started_ = 0;

  Mutex mutex_;  // A leaf lock.
  Tally tally_ GUARDED_BY(mutex_);
};

}  // namespace

GType test_sink_type() {
  static const GType type = TestSink::register_type(GST_TYPE_BASE_SINK, "GstCudaRingTestSink");
  return type;
}

}  // namespace cudaring::gst
