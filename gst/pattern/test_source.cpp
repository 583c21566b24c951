// cudaringtestsrc.
//
//   gst-launch-1.0 cudaringtestsrc is-live=true ! cudaipcsink
#include <gst/base/gstpushsrc.h>

#include "base/mutex.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/clock.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/references.hpp"
#include "gst/pattern/pattern_frame.hpp"

namespace cudaring::gst {
namespace {

struct TestSourceSettings {
  gint device;
  bool live;
  guint work_us;
};

class TestSource final
    : public Element<TestSource, TestSourceSettings, GstPushSrc, GstPushSrcClass> {
 public:
  explicit TestSource(GstPushSrc* source) : Element(source), context_(element()) {
    gst_base_src_set_format(base(), GST_FORMAT_TIME);
  }

  static void describe(GstPushSrcClass* klass) {
    GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
    gst_element_class_set_static_metadata(element_class, "cudaring test source", "Source/Video",
                                          "Makes frames, on the GPU where there is one, of which "
                                          "cudaringtestsink can check each byte",
                                          authors);
    add_video_pad(klass, GST_PAD_SRC);
    add_setting(klass, &TestSourceSettings::device,
                device_spec("The GPU to use (-1 = the pipeline's)"));
    add_setting(
        klass, &TestSourceSettings::live,
        g_param_spec_boolean("is-live", "Is live", "Make each frame at its time, like a camera",
                             FALSE, set_when_stopped),
        &TestSource::apply_live);
    add_setting(klass, &TestSourceSettings::work_us,
                work_spec("Microseconds of GPU work before each write, to widen a race"));

    element_class->set_context = Virtual<&TestSource::set_context>::call;
    GstBaseSrcClass* const base_class = GST_BASE_SRC_CLASS(klass);
    base_class->start = Virtual<&TestSource::start>::call;
    base_class->stop = Virtual<&TestSource::stop>::call;
    base_class->unlock = Virtual<&TestSource::unlock>::call;
    base_class->unlock_stop = Virtual<&TestSource::unlock_stop>::call;
    base_class->query = Virtual<&TestSource::query>::call;
    base_class->get_caps = Virtual<&TestSource::get_caps>::call;
    base_class->fixate = Virtual<&TestSource::fixate>::call;
    base_class->set_caps = Virtual<&TestSource::set_caps>::call;
    base_class->decide_allocation = Virtual<&TestSource::decide_allocation>::call;
    klass->fill = Virtual<&TestSource::fill>::call;
  }

 private:
  [[nodiscard]] GstBaseSrc* base() const { return GST_BASE_SRC_CAST(object()); }

  void apply_live() { gst_base_src_set_live(base(), settings().live); }

  gboolean start() {
    number_ = 0;
    next_pts_ = GST_CLOCK_TIME_NONE;
    work_ = std::chrono::microseconds(settings().work_us);
    return TRUE;
  }

  gboolean stop() {
    patterns_ = {};
    context_.clear();
    return TRUE;
  }

  gboolean set_unlocked(bool unlocked) {
    const Lock lock(mutex_);
    unlocked_ = unlocked;
    changed_.notify_all();
    return TRUE;
  }
  gboolean unlock() { return set_unlocked(true); }
  gboolean unlock_stop() { return set_unlocked(false); }

  void set_context(GstContext* context) {
    context_.offer(context);
    parent_element()->set_context(element(), context);
  }

  gboolean query(GstQuery* query) {
    return context_.answer(query) || GST_BASE_SRC_CLASS(parent())->query(base(), query);
  }

  GstCaps* get_caps(GstCaps* filter) {
    return filtered(have_gpu() ? all_caps(Memory::cuda) : all_caps_in(Memory::host), filter);
  }

  GstCaps* fixate(GstCaps* caps) {
    caps = gst_caps_make_writable(gst_caps_truncate(caps));
    GstStructure* const structure = gst_caps_get_structure(caps, 0);
    gst_structure_fixate_field_string(structure, "format", "NV12");
    gst_structure_fixate_field_nearest_int(structure, "width", 1280);
    gst_structure_fixate_field_nearest_int(structure, "height", 720);
    gst_structure_fixate_field_nearest_fraction(structure, "framerate", 30, 1);
    return gst_caps_fixate(caps);
  }

  gboolean set_caps(GstCaps* caps) {
    video_ = video_info_of(caps);
    shape_ = layout_of(video_, Memory::host);
    if (memory_of(caps) == Memory::cuda) context_.ensure(settings().device);
    return TRUE;
  }

  gboolean decide_allocation(GstQuery* query) {
    GstCaps* caps = nullptr;
    gst_query_parse_allocation(query, &caps, nullptr);
    GstBufferPool* proposed = nullptr;
    if (gst_query_get_n_allocation_pools(query) > 0) {
      gst_query_parse_nth_allocation_pool(query, 0, &proposed, nullptr, nullptr, nullptr);
    }
    Ref pool(proposed);
    Ref<GstCudaStream> stream;
    if (memory_of(caps) == Memory::cuda) {
      const Ref<GstCudaContext> context = context_.get();
      stream = stream_of(pool.get(), context.get());
      if (!stream) {
        pool = Ref(gst_cuda_buffer_pool_new(context.get()));
        stream = make_stream(context);
      }
    } else if (!pool || GST_IS_CUDA_BUFFER_POOL(pool.get())) {
      pool = Ref(gst_video_buffer_pool_new());
    }
    const guint size = configure_pool(pool.get(), caps, stream);
    while (gst_query_get_n_allocation_pools(query) > 0)
      gst_query_remove_nth_allocation_pool(query, 0);
    gst_query_add_allocation_pool(query, pool.get(), size, 0, 0);
    return TRUE;
  }

  GstFlowReturn fill(GstBuffer* buffer) {
    const PatternFrame frame(buffer, video_, shape_, GST_MAP_WRITE);
    kernels::Pattern& pattern = patterns_.for_frame(frame);
    if (!wait_until_due()) return GST_FLOW_FLUSHING;

    set_reference_time(buffer, Reference::capture, now_ns());
    pattern.work(work_, frame.stream);
    pattern.fill(frame.data, frame.layout, number_, frame.stream);

    GST_BUFFER_OFFSET(buffer) = number_;
    GST_BUFFER_OFFSET_END(buffer) = ++number_;
    GST_BUFFER_PTS(buffer) = next_pts_;
    if (video_.fps_n > 0) {
      const auto time_of = [&](guint64 number) {
        return gst_util_uint64_scale(number, video_.fps_d * GST_SECOND, video_.fps_n);
      };
      next_pts_ += GST_BUFFER_DURATION(buffer) = time_of(number_) - time_of(number_ - 1);
    }
    return GST_FLOW_OK;
  }

  /// Waits until a live frame is due, before it is made. The base class would make it, then wait.
  bool wait_until_due() {
    const std::optional<Moment> now =
        gst_base_src_is_live(base()) ? now_in(element()) : std::nullopt;
    if (!GST_CLOCK_TIME_IS_VALID(next_pts_) || (now && video_.fps_n == 0)) {
      next_pts_ = now ? std::max<int64_t>(now->running_ns, 0) : 0;
    }
    if (!now) return true;
    const Lock lock(mutex_);
    const std::chrono::nanoseconds early(static_cast<int64_t>(next_pts_) - now->running_ns);
    for (const Deadline due(early); !unlocked_ && !due.passed();) changed_.wait(mutex_, due);
    return !unlocked_;
  }

  SharedContext context_;

  // For the streaming thread.
  Patterns patterns_;
  GstVideoInfo video_{};
  Layout shape_;
  std::chrono::microseconds work_{};
  guint64 number_ = 0;
  GstClockTime next_pts_ = GST_CLOCK_TIME_NONE;

  Mutex mutex_;  // A leaf lock.
  ConditionVariable changed_;
  bool unlocked_ GUARDED_BY(mutex_) = false;
};

}  // namespace

GType test_source_type() {
  static const GType type = TestSource::register_type(GST_TYPE_PUSH_SRC, "GstCudaRingTestSrc");
  return type;
}

}  // namespace cudaring::gst
