// cudaipcsrc and cudaringsrc.
//
//   gst-launch-1.0 cudaipcsrc address=/tmp/camera ! videoconvert ! autovideosink
#include <algorithm>

#include "gst/elements.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/source/ring_source.hpp"
#include "gst/source/source_stream.hpp"
#include "gst/source/uri.hpp"

namespace cudaring::gst {
namespace {

GST_DEBUG_CATEGORY_STATIC(source_debug);

constexpr GEnumValue deliveries[] = {
    {0, "Queue buffer-size frames, and drop the oldest for a new one", "drop-oldest"},
    {1, "Queue only the newest frame", "latest"},
    {2, "Drop nothing: the producer waits", "lossless"},
    {}};
constexpr GEnumValue joins[] = {
    {0, "The first frame that is published after it has connected", "next"},
    {1, "The last frame that was published before, however old", "last"},
    {}};
constexpr GEnumValue io_modes[] = {
    {0, "Always copy", "copy"},
    {1, "Never copy, and wait while downstream has max-held frames", "import"},
    {2, "Copy only while downstream has all but one of max-held frames", "auto"},
    {}};
constexpr GEnumValue timestamp_modes[] = {
    {0, "original when lossless, else clock", "auto"},
    {1, "When the producer presented the frame, in this pipeline's running time", "clock"},
    {2, "The producer's timestamps, under segments that keep running time rising", "original"},
    {3, "The producer's spacing, in one segment whose PTS never goes back", "continuous"},
    {}};

class FrameSource final : public RingSource<FrameSource, SourceSettings, SourceStream> {
 public:
  explicit FrameSource(GstPushSrc* source) : RingSource(source), context_(element()) {}

  static void describe(GstPushSrcClass* klass);

 private:
  friend RingSource;
  static void add_properties(GstPushSrcClass* klass);

  std::shared_ptr<SourceStream> make_stream(SourceSettings given) {
    given.max_held = std::min(given.max_held + frames_waiting_downstream(), limits::slots);
    GST_CAT_INFO_OBJECT(source_debug, object(), "Waiting for a producer at %s",
                        printable(given.address).c_str());
    return std::make_shared<SourceStream>(base(), given, context_);
  }

  /// Frames that wait for their regions come on top of max-held, so that they need no copy.
  guint frames_waiting_downstream() {
    const Ref query(gst_query_new_custom(
        GST_QUERY_CUSTOM,
        gst_structure_new(held_frames_query, "frames", G_TYPE_UINT, 0U, nullptr)));
    gst_pad_peer_query(GST_BASE_SRC_PAD(base()), query.get());
    guint frames = 0;
    gst_structure_get_uint(gst_query_get_structure(query.get()), "frames", &frames);
    return frames;
  }

  GstStateChangeReturn change_state(GstStateChange transition) {
    if (const auto running = stream();
        running && transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING) {
      running->note_resumed();
    }
    const GstStateChangeReturn result = RingSource::change_state(transition);
    if (transition == GST_STATE_CHANGE_READY_TO_NULL) context_.clear();
    return result;
  }

  void set_context(GstContext* context) {
    context_.offer(context);
    parent_element()->set_context(element(), context);
  }

  gboolean query(GstQuery* query) {
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY) {
      return context_.answer(query) || common_query(query);
    }
    const auto running = stream();
    const GstClockTime least = settings().processing_deadline_ns;
    const GstClockTime queued = running ? running->queue_time() : GST_CLOCK_TIME_NONE;
    gst_query_set_latency(query, TRUE, least,
                          GST_CLOCK_TIME_IS_VALID(queued) ? least + queued : queued);
    return TRUE;
  }

  gboolean event(GstEvent* event) {
    if (const auto running = stream(); running && GST_EVENT_TYPE(event) == GST_EVENT_QOS) {
      running->note_qos(static_cast<int64_t>(settings().processing_deadline_ns));
    }
    return parent_base()->event(base(), event);
  }

  GstCaps* get_caps(GstCaps* filter) {
    const auto running = stream();
    const Ref<GstCaps> offers = running ? running->offers() : Ref<GstCaps>();
    return filtered(offers ? offers : all_caps(Memory::cuda), filter);
  }

  gboolean decide_allocation(GstQuery* query) {
    streaming().decide_allocation(query);
    return RingSource::decide_allocation(query);
  }

  void announce_latency() {
    gst_element_post_message(element(), gst_message_new_latency(GST_OBJECT_CAST(object())));
  }

  SharedContext context_;
};

void FrameSource::describe(GstPushSrcClass* klass) {
  GST_DEBUG_CATEGORY_INIT(source_debug, "cudaringsrc", 0, "cudaring's source");
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring source", "Source/Video",
      "Reads the video frames that another process shares, on the GPU and with no copy", authors);
  add_video_pad(klass, GST_PAD_SRC);
  describe_ring(klass);
  add_properties(klass);

  element_class->change_state = Virtual<&FrameSource::change_state>::call;
  element_class->set_context = Virtual<&FrameSource::set_context>::call;
  GstBaseSrcClass* const base_class = GST_BASE_SRC_CLASS(klass);
  base_class->query = Virtual<&FrameSource::query>::call;
  base_class->event = Virtual<&FrameSource::event>::call;
  base_class->get_caps = Virtual<&FrameSource::get_caps>::call;
  base_class->decide_allocation = Virtual<&FrameSource::decide_allocation>::call;
}

void FrameSource::add_properties(GstPushSrcClass* klass) {
  using Settings = SourceSettings;
  const ConsumerOptions defaults;
  add_setting(klass, &Settings::device,
              device_spec("The GPU that the producer has to be on (-1 = find it by its UUID)"));
  add_setting(
      klass, &Settings::delivery,
      g_param_spec_enum("delivery", "Delivery", "What happens when this consumer falls behind",
                        enum_type("GstCudaRingDelivery", deliveries), 0, set_when_stopped));
  add_setting(klass, &Settings::join,
              g_param_spec_enum("join", "Join", "Which frame this consumer starts with",
                                enum_type("GstCudaRingJoin", joins), 0, set_when_stopped));
  add_setting(klass, &Settings::buffer_size,
              g_param_spec_uint("buffer-size", "Buffer size",
                                "Frames queued for this consumer, as far as the producer's "
                                "max-slots allows",
                                1, G_MAXINT, defaults.buffer_size, set_when_stopped));
  add_setting(klass, &Settings::max_held,
              g_param_spec_uint("max-held", "Most frames held",
                                "Frames lent to this pipeline at once. One counts until the GPU "
                                "work on it has ended",
                                1, limits::slots, defaults.max_held, set_when_stopped));
  add_setting(klass, &Settings::max_fps,
              g_param_spec_double("max-fps", "Most frames a second",
                                  "Take at most so many frames a second, evenly spaced (0 = all)",
                                  0, G_MAXDOUBLE, 0, set_when_stopped));
  add_setting(klass, &Settings::keyframes_only,
              g_param_spec_boolean(
                  "keyframes-only", "Keyframes only",
                  "Take only pictures that were keyframes, so that a camera decodes no others",
                  FALSE, set_when_stopped));
  add_setting(klass, &Settings::rewind_s,
              seconds_spec("rewind", "Rewind",
                           "Replay a camera from so many seconds ago, or from its oldest frame"));
  add_setting(klass, &Settings::start_ns,
              g_param_spec_int64("start-ns", "Start time",
                                 "Replay a camera from this capture time (-1 = none)", no_time,
                                 G_MAXINT64, no_time, set_when_stopped));
  add_setting(klass, &Settings::duration_s,
              seconds_spec("duration", "Duration",
                           "End a replay so many seconds after its start (0 = go on live)"));
  add_setting(klass, &Settings::io_mode,
              g_param_spec_enum("io-mode", "I/O mode",
                                "When downstream gets a copy, and not the shared frame",
                                enum_type("GstCudaRingIoMode", io_modes), 2, set_when_stopped));
  add_setting(klass, &Settings::timestamp_mode,
              g_param_spec_enum(
                  "timestamp-mode", "Timestamp mode", "Which timestamps the buffers get",
                  enum_type("GstCudaRingTimestampMode", timestamp_modes), 0, set_when_stopped));
  add_setting(klass, &Settings::processing_deadline_ns,
              g_param_spec_uint64("processing-deadline", "Processing deadline",
                                  "The latency that this source reports, in nanoseconds", 0,
                                  G_MAXINT64 / 4, 20 * GST_MSECOND, set_any_time),
              &FrameSource::announce_latency);
  add_duration(klass, &Settings::busy_poll,
               g_param_spec_uint("busy-poll", "Busy poll",
                                 "Microseconds to spin for a frame before sleeping", 0, G_MAXINT, 0,
                                 set_when_stopped));
}

}  // namespace

GType source_type() {
  static const GType type = [] {
    const GType registered = FrameSource::register_type(GST_TYPE_PUSH_SRC, "GstCudaRingSrc");
    add_uri_handler(registered);
    return registered;
  }();
  return type;
}

}  // namespace cudaring::gst
