// cudaipcsrc and cudaringsrc.
//
//   gst-launch-1.0 cudaipcsrc address=/tmp/camera ! videoconvert ! autovideosink
#include <atomic>

#include "base/mutex.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/source/source_stream.hpp"
#include "gst/source/uri.hpp"

namespace cudaring::gst {
namespace {

GST_DEBUG_CATEGORY_STATIC(source_debug);
#define GST_CAT_DEFAULT source_debug

constexpr GEnumValue deliveries[] = {
    {0, "Queue buffer-size frames, and drop the oldest for a new one", "drop-oldest"},
    {1, "Queue only the newest frame", "latest"},
    {2, "Drop nothing: the producer waits", "lossless"},
    {}};
constexpr GEnumValue io_modes[] = {
    {0, "Always copy", "copy"},
    {1, "Never copy, and wait while downstream has max-held frames", "import"},
    {2, "Copy only while downstream has all but one of max-held frames", "auto"},
    {}};
constexpr GEnumValue reconnects[] = {{0, "never when lossless, else on-loss", "auto"},
                                     {1, "A dead producer is an error", "never"},
                                     {2, "After a death, wait for the next producer", "on-loss"},
                                     {3, "Wait for the next after a clean end too", "always"},
                                     {}};
constexpr GEnumValue timestamp_modes[] = {
    {0, "original when lossless, else clock", "auto"},
    {1, "When the producer presented the frame, in this pipeline's running time", "clock"},
    {2, "The producer's timestamps, under segments that keep running time rising", "original"},
    {3, "The producer's spacing, in one segment whose PTS never goes back", "continuous"},
    {}};

bool is_streaming_thread(GstPad* pad) {
  GST_OBJECT_LOCK(pad);
  const bool is = GST_PAD_TASK(pad) && GST_PAD_TASK(pad)->thread == g_thread_self();
  GST_OBJECT_UNLOCK(pad);
  return is;
}

class Source final : public Element<Source, SourceSettings, GstPushSrc, GstPushSrcClass> {
 public:
  explicit Source(GstPushSrc* source) : Element(source), context_(element()) {
    gst_base_src_set_live(base(), TRUE);
    gst_base_src_set_format(base(), GST_FORMAT_TIME);
    gst_base_src_set_automatic_eos(base(), FALSE);  // The end of a segment is not the ring's.
    gst_pad_add_probe(
        GST_BASE_SRC_PAD(base()),
        static_cast<GstPadProbeType>(GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM |
                                     GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM),
        [](GstPad*, GstPadProbeInfo* info, gpointer self) {
          return Virtual<&Source::intercept>::call(self, info);
        },
        source, nullptr);
  }

  static void describe(GstPushSrcClass* klass);

 private:
  static void add_properties(GstPushSrcClass* klass);

  [[nodiscard]] GstBaseSrc* base() const { return GST_BASE_SRC_CAST(object()); }
  static GstBaseSrcClass* parent_base() { return GST_BASE_SRC_CLASS(parent()); }

  /// A pad probe for the queries and events of GstBaseSrc that have no virtual method.
  GstPadProbeReturn intercept(GstPadProbeInfo* info) {
    if (GST_IS_QUERY(info->data)) {
      // The base class asks for a pool as it starts, but our caps come only with the first frame.
      GstQuery* const query = GST_PAD_PROBE_INFO_QUERY(info);
      if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION) return GST_PAD_PROBE_OK;
      GstCaps* caps = nullptr;
      gst_query_parse_allocation(query, &caps, nullptr);
      return caps ? GST_PAD_PROBE_OK : GST_PAD_PROBE_DROP;
    }
    // Streaming always ends with EOS. Leave the ring then, or a lossless source would go on pacing.
    const auto running = stream();
    if (running && GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS) {
      running->leave();
      if (is_streaming_thread(GST_BASE_SRC_PAD(base()))) {
        unpushed_ = {};
        running->drop_frame();
      }
    }
    return GST_PAD_PROBE_OK;
  }

  gboolean start() {
    const SourceSettings given = settings();
    GST_INFO_OBJECT(object(), "Waiting for a producer at %s", printable(given.address).c_str());
    // Locked first: the connection thread may report a producer before `stream_` is assigned.
    const Lock lock(mutex_);
    stream_ = std::make_shared<SourceStream>(base(), given, context_);
    return TRUE;
  }

  gboolean stop() {
    const std::shared_ptr<SourceStream> last = stream();
    if (!last) return TRUE;
    unpushed_ = {};
    last->consumer().close();
    last->clear();
    const Lock lock(mutex_);
    last_stats_ = last->consumer().all_stats();
    stream_.reset();
    return TRUE;
  }

  GstStateChangeReturn change_state(GstStateChange transition) {
    if (const auto running = stream()) {
      if (transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING) running->note_resumed();
      // Closed ahead of stop(): the streaming thread may be stuck behind a GPU wait that only
      // closing the consumer ends.
      if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) running->consumer().close();
    }
    pausing = transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED ? this : nullptr;
    const GstStateChangeReturn result = parent_element()->change_state(element(), transition);
    pausing = nullptr;
    if (transition == GST_STATE_CHANGE_READY_TO_NULL) context_.clear();
    return result;
  }

  gboolean unlock() {
    if (pausing != this) flushing_ = true;
    if (const auto running = stream()) running->consumer().interrupt();
    return TRUE;
  }

  gboolean unlock_stop() {
    // After a pause the base class calls this late, from the streaming thread, where it could undo
    // the unlock() of a flush. create() ends a pause itself.
    if (is_streaming_thread(GST_BASE_SRC_PAD(base()))) return TRUE;
    flushing_ = false;
    if (const auto running = stream()) running->consumer().resume();
    return TRUE;
  }

  void set_context(GstContext* context) {
    context_.offer(context);
    parent_element()->set_context(element(), context);
  }

  gboolean query(GstQuery* query) {
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY) {
      return context_.answer(query) || parent_base()->query(base(), query);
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

  gboolean negotiate() { return streaming().negotiate(); }

  gboolean decide_allocation(GstQuery* query) {
    streaming().decide_allocation(query);
    return TRUE;
  }

  GstFlowReturn create(GstBuffer** buffer) {
    if (streaming().has_left()) {
      if (GST_PAD_IS_EOS(GST_BASE_SRC_PAD(base()))) return GST_FLOW_EOS;
      // A flush has undone the EOS at which the source left the ring, so join it again.
      stop();
      start();
      if (flushing_) return GST_FLOW_FLUSHING;
    }
    GstFlowReturn flow = unpushed_ ? GST_FLOW_OK : streaming().next(unpushed_);
    // A pause is waited out here. If it were over by the time that this returned FLUSHING, the base
    // class would stop streaming for good.
    while (flow == GST_FLOW_FLUSHING && !flushing_ &&
           !GST_PAD_IS_FLUSHING(GST_BASE_SRC_PAD(base()))) {
      streaming().consumer().resume();
      if (flushing_) break;
      flow = gst_base_src_wait_playing(base());
      if (flow == GST_FLOW_OK) flow = streaming().next(unpushed_);
    }
    if (flow == GST_FLOW_OK) *buffer = Ref(unpushed_).release();
    return flow;
  }

  /// The base class calls this once it has accepted the buffer. It gives no times, so the base
  /// class does not wait for the clock.
  void get_times(GstBuffer* /*buffer*/, GstClockTime* /*start*/, GstClockTime* /*end*/) {
    unpushed_ = {};
  }

  void announce_latency() {
    gst_element_post_message(element(), gst_message_new_latency(GST_OBJECT_CAST(object())));
  }

  [[nodiscard]] std::shared_ptr<SourceStream> stream() const {
    const Lock lock(mutex_);
    return stream_;
  }

  /// For the streaming thread. It needs no lock, since it runs only between start() and stop().
  [[nodiscard]] SourceStream& streaming() const LOCKS_UNCHECKED { return *stream_; }

  [[nodiscard]] Fields stats() const {
    const Lock lock(mutex_);
    return stream_ ? stream_->consumer().all_stats() : last_stats_;
  }

  SharedContext context_;

  /// The source that this thread is pausing. unlock() is not told why it is called.
  static inline thread_local const Source* pausing = nullptr;
  std::atomic<bool> flushing_ = false;

  /// The base class discards a buffer if the pipeline pauses during create(). So the buffer is kept
  /// here until get_times() shows that it was accepted, and create() gives it again otherwise.
  Ref<GstBuffer> unpushed_;

  mutable Mutex mutex_;  // Taken before the consumer's own.
  std::shared_ptr<SourceStream> stream_ GUARDED_BY(mutex_);
  Fields last_stats_ GUARDED_BY(mutex_) = to_fields(ConsumerStats());
};

void Source::describe(GstPushSrcClass* klass) {
  GST_DEBUG_CATEGORY_INIT(source_debug, "cudaringsrc", 0, "cudaring's source");
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring source", "Source/Video",
      "Reads the video frames that another process shares, on the GPU and with no copy", authors);
  add_video_pad(klass, GST_PAD_SRC);
  add_properties(klass);

  element_class->change_state = Virtual<&Source::change_state>::call;
  element_class->set_context = Virtual<&Source::set_context>::call;
  GstBaseSrcClass* const base_class = GST_BASE_SRC_CLASS(klass);
  base_class->start = Virtual<&Source::start>::call;
  base_class->stop = Virtual<&Source::stop>::call;
  base_class->unlock = Virtual<&Source::unlock>::call;
  base_class->unlock_stop = Virtual<&Source::unlock_stop>::call;
  base_class->query = Virtual<&Source::query>::call;
  base_class->event = Virtual<&Source::event>::call;
  base_class->get_caps = Virtual<&Source::get_caps>::call;
  base_class->negotiate = Virtual<&Source::negotiate>::call;
  base_class->decide_allocation = Virtual<&Source::decide_allocation>::call;
  base_class->get_times = Virtual<&Source::get_times>::call;
  klass->create = Virtual<&Source::create>::call;
}

void Source::add_properties(GstPushSrcClass* klass) {
  using Settings = SourceSettings;
  const ConsumerOptions defaults;
  add_setting(klass, &Settings::address, address_spec());
  add_setting(klass, &Settings::device,
              device_spec("The GPU that the producer has to be on (-1 = find it by its UUID)"));
  add_setting(klass, &Settings::consumer_name,
              g_param_spec_string("consumer-name", "Consumer name",
                                  "Shown in the producer's stats, at most 64 bytes (empty = the "
                                  "program and its PID)",
                                  "", set_when_stopped));
  add_setting(
      klass, &Settings::delivery,
      g_param_spec_enum("delivery", "Delivery", "What happens when this consumer falls behind",
                        enum_type("GstCudaRingDelivery", deliveries), 0, set_when_stopped));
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
  add_setting(klass, &Settings::io_mode,
              g_param_spec_enum("io-mode", "I/O mode",
                                "When downstream gets a copy, and not the shared frame",
                                enum_type("GstCudaRingIoMode", io_modes), 2, set_when_stopped));
  add_setting(
      klass, &Settings::connection_timeout_s,
      g_param_spec_uint("connection-timeout", "Connection timeout",
                        "Seconds to wait for the first producer (0 = for ever)", 0, G_MAXINT,
                        defaults.connection_timeout / std::chrono::seconds(1), set_when_stopped));
  add_setting(
      klass, &Settings::reconnect,
      g_param_spec_enum("reconnect", "Reconnect", "What happens when the producer goes",
                        enum_type("GstCudaRingReconnect", reconnects), 0, set_when_stopped));
  add_setting(klass, &Settings::timestamp_mode,
              g_param_spec_enum(
                  "timestamp-mode", "Timestamp mode", "Which timestamps the buffers get",
                  enum_type("GstCudaRingTimestampMode", timestamp_modes), 0, set_when_stopped));
  add_setting(klass, &Settings::processing_deadline_ns,
              g_param_spec_uint64("processing-deadline", "Processing deadline",
                                  "The latency that this source reports, in nanoseconds", 0,
                                  G_MAXINT64 / 4, 20 * GST_MSECOND, set_any_time),
              &Source::announce_latency);
  add_setting(klass, &Settings::busy_poll_us,
              g_param_spec_uint("busy-poll", "Busy poll",
                                "Microseconds to spin for a frame before sleeping", 0, G_MAXINT, 0,
                                set_when_stopped));
  add_reading(
      klass,
      [](Source& self, GValue* value) {
        g_value_set_boolean(value, self.stats().get<bool>("connected"));
      },
      g_param_spec_boolean("connected", "Connected", "Whether there is a producer now", FALSE,
                           read_only));
  add_reading(
      klass,
      [](Source& self, GValue* value) {
        g_value_take_boxed(value, to_structure("cudaring-consumer-stats", self.stats()));
      },
      g_param_spec_boxed("ring-stats", "Ring statistics",
                         "Frames delivered, dropped and copied, reconnects and latency",
                         GST_TYPE_STRUCTURE, read_only));
}

}  // namespace

GType source_type() {
  static const GType type = [] {
    const GType registered = Source::register_type(GST_TYPE_PUSH_SRC, "GstCudaRingSrc");
    add_uri_handler(registered);
    return registered;
  }();
  return type;
}

}  // namespace cudaring::gst
