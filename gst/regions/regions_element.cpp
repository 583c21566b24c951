// cudaringregions. It is a bin around a queue: frames enter the queue at once, so upstream never
// waits for the model, and each waits for its regions as it leaves, on the queue's own thread.
//
//   gst-launch-1.0 cudaringsrc address=/run/cameras/door !
//       cudaringregions address=/run/cameras/door.people ! cudaringoverlay ! fakesink
#include <deque>

#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/factories.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/references.hpp"
#include "gst/metadata/regions.hpp"
#include "gst/regions/region_feed.hpp"

namespace cudaring::gst {
namespace {

using namespace std::chrono_literals;

struct RegionsSettings {
  std::string address;
  std::chrono::milliseconds latency;
  gdouble hold_s;

  /// The frames that come within `latency` at that rate, and one at each end of the queue.
  [[nodiscard]] guint frames_at(int frames_a_second) const {
    return static_cast<guint>(std::chrono::ceil<std::chrono::seconds>(latency * frames_a_second) /
                              1s) +
           2;
  }

  /// What upstream is asked to have spare. Its rate is not known yet when a source has to decide.
  [[nodiscard]] guint frames_held() const { return std::min(frames_at(30), 32U); }

  /// The queue's limits. It is longer than `latency`, to take up jitter and downstream's latency.
  [[nodiscard]] Timeout queue_time() const { return latency + 300ms; }
  [[nodiscard]] guint queue_frames() const { return frames_at(240) + 16; }
};

class RegionsElement final : public Element<RegionsElement, RegionsSettings, GstBin, GstBinClass> {
 public:
  explicit RegionsElement(GstBin* bin);

  static void describe(GstBinClass* klass);

 private:
  struct Arrival {
    const GstBuffer* buffer;
    int64_t time_ns;
  };

  template <auto Method>
  void add_probe(const char* pad, int types) {
    const auto call = [](GstPad*, GstPadProbeInfo* info, gpointer self) {
      Virtual<Method>::call(self, info);
      return GST_PAD_PROBE_OK;
    };
    gst_pad_add_probe(pad_of(queue_, pad).get(), static_cast<GstPadProbeType>(types), call,
                      object(), nullptr);
  }

  [[nodiscard]] std::shared_ptr<RegionFeed> feed() const {
    const Lock lock(mutex_);
    return feed_;
  }

  GstStateChangeReturn change_state(GstStateChange transition) {
    if (transition == GST_STATE_CHANGE_READY_TO_PAUSED) start();
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) set_flushing(true);
    const GstStateChangeReturn result = parent_element()->change_state(element(), transition);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) replace_feed(nullptr);
    return result;
  }

  void start() {
    const RegionsSettings given = settings();
    if (!queue_) make_element("queue");  // Throws the error that says what to install.
    if (given.address.empty()) {
      fail(ErrorCode::invalid_argument,
           "Set address to a ring of regions, such as /run/cameras/door.people");
    }
    g_object_set(queue_.get(), "max-size-time", static_cast<guint64>(given.queue_time().count()),
                 "max-size-buffers", given.queue_frames(), "max-size-bytes", 0U, nullptr);
    warn_ = WarnOnce(element());
    replace_feed(std::make_shared<RegionFeed>(element(), given.address, given.latency,
                                              from_seconds(given.hold_s)));
  }

  void replace_feed(std::shared_ptr<RegionFeed> feed) {
    const Lock lock(mutex_);
    std::swap(feed_, feed);  // The old one is closed after the unlock.
    arrivals_.clear();
  }

  void set_flushing(bool flushing) {
    if (const auto running = feed()) running->set_flushing(flushing);
    const Lock lock(mutex_);
    arrivals_.clear();
  }

  void on_flush(GstPadProbeInfo* info) {
    set_flushing(GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_FLUSH_START);
  }

  void on_overrun() {
    if (const auto running = feed()) running->note_overrun();
  }

  void on_arrival(GstPadProbeInfo* info) {
    const size_t most = settings().queue_frames() + 2;  // A queue that is not linked drops frames.
    const Lock lock(mutex_);
    if (arrivals_.size() >= most) arrivals_.pop_front();
    arrivals_.push_back({GST_PAD_PROBE_INFO_BUFFER(info), now_ns()});
  }

  int64_t take_arrival_time(const GstBuffer* buffer) {
    const Lock lock(mutex_);
    const auto found = std::ranges::find(arrivals_, buffer, &Arrival::buffer);
    if (found == arrivals_.end()) return now_ns();
    const int64_t time_ns = found->time_ns;
    arrivals_.erase(arrivals_.begin(), found + 1);
    return time_ns;
  }

  GstFlowReturn add_regions(GstPadProbeInfo* info) {
    GstBuffer* const buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    const int64_t arrival_ns = take_arrival_time(buffer);
    FrameInfo frame{.capture_time_ns = reference_time(buffer, Reference::capture)};
    read_origin(buffer, frame);
    const Ref caps(gst_pad_get_current_caps(pad_of(queue_, "src").get()));
    if (!caps) return GST_FLOW_OK;  // It is stopping.
    if (frame.capture_time_ns < 0) {
      warn_(
          "A frame has no capture time, and so gets no regions. It has to come from a ring, "
          "through elements that keep its timestamp/x-cudaring-capture meta");
      return GST_FLOW_OK;
    }
    const GstVideoInfo video = video_info_of(caps.get());
    const std::vector<Region> regions = feed()->wait_for({frame.capture_time_ns, frame.origin},
                                                         arrival_ns, video.width, video.height);
    if (!regions.empty()) info->data = with_regions_added(Ref(buffer), regions).release();
    return GST_FLOW_OK;
  }

  /// Tells a cudaringsrc, as it starts, how many frames wait here.
  void on_downstream_query(GstPadProbeInfo* info) {
    GstQuery* const query = GST_PAD_PROBE_INFO_QUERY(info);
    if (GST_QUERY_TYPE(query) != GST_QUERY_CUSTOM) return;
    GstStructure* const fields = gst_query_writable_structure(query);
    guint frames = 0;
    if (gst_structure_has_name(fields, held_frames_query) &&
        gst_structure_get_uint(fields, "frames", &frames)) {
      gst_structure_set(fields, "frames", G_TYPE_UINT, frames + settings().frames_held(), nullptr);
    }
  }

  /// Adds the wait to the pipeline's latency, and the waiting frames to downstream's pools.
  void on_answer(GstPadProbeInfo* info) {
    GstQuery* const query = GST_PAD_PROBE_INFO_QUERY(info);
    if (GST_QUERY_TYPE(query) == GST_QUERY_LATENCY) {
      gboolean is_live = FALSE;
      GstClockTime least = 0;
      GstClockTime most = 0;  // The queue has added its length to this.
      gst_query_parse_latency(query, &is_live, &least, &most);
      gst_query_set_latency(query, is_live, least + Timeout(settings().latency).count(), most);
    } else if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
      ask_for_more_buffers(query, settings().frames_held());
    }
  }

  static void ask_for_more_buffers(GstQuery* allocation, guint more) {
    for (guint i = 0; i < gst_query_get_n_allocation_pools(allocation); ++i) {
      GstBufferPool* pool = nullptr;
      guint size = 0;
      guint least = 0;
      guint most = 0;
      gst_query_parse_nth_allocation_pool(allocation, i, &pool, &size, &least, &most);
      gst_query_set_nth_allocation_pool(allocation, i, Ref(pool).get(), size, least + more,
                                        most == 0 ? 0 : most + more);
    }
  }

  const Ref<GstElement> queue_ =
      Ref<GstElement>::share(gst_element_factory_make("queue", "waiting-frames"));
  WarnOnce warn_{element()};  // For the queue's thread.

  mutable Mutex mutex_;  // A leaf lock.
  std::shared_ptr<RegionFeed> feed_ GUARDED_BY(mutex_);
  std::deque<Arrival> arrivals_ GUARDED_BY(mutex_);
};

RegionsElement::RegionsElement(GstBin* bin) : Element(bin) {
  if (!queue_) return;
  gst_bin_add(bin, queue_.get());
  for (const char* const name : {"sink", "src"}) {
    gst_element_add_pad(
        element(), gst_ghost_pad_new_from_template(name, pad_of(queue_, name).get(),
                                                   gst_element_get_pad_template(element(), name)));
  }
  const auto overrun = +[](gpointer self) { Virtual<&RegionsElement::on_overrun>::call(self); };
  g_signal_connect_swapped(queue_.get(), "overrun", G_CALLBACK(overrun), bin);

  // A query's probe is called with PUSH on the way out, and with PULL once it has been answered.
  constexpr int downstream_query = GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM;
  add_probe<&RegionsElement::on_arrival>("sink", GST_PAD_PROBE_TYPE_BUFFER);
  add_probe<&RegionsElement::on_flush>("sink", GST_PAD_PROBE_TYPE_EVENT_FLUSH);
  add_probe<&RegionsElement::on_downstream_query>("sink",
                                                  downstream_query | GST_PAD_PROBE_TYPE_PUSH);
  add_probe<&RegionsElement::on_answer>("src",
                                        GST_PAD_PROBE_TYPE_QUERY_BOTH | GST_PAD_PROBE_TYPE_PULL);
  const auto departure = [](GstPad*, GstPadProbeInfo* info, gpointer self) {
    if (Virtual<&RegionsElement::add_regions>::call(self, info) == GST_FLOW_OK)
      return GST_PAD_PROBE_OK;
    gst_buffer_unref(GST_PAD_PROBE_INFO_BUFFER(info));
    GST_PAD_PROBE_INFO_FLOW_RETURN(info) = GST_FLOW_ERROR;
    return GST_PAD_PROBE_HANDLED;
  };
  gst_pad_add_probe(pad_of(queue_, "src").get(), GST_PAD_PROBE_TYPE_BUFFER, departure, bin,
                    nullptr);
}

void RegionsElement::describe(GstBinClass* klass) {
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring regions", "Filter/Metadata/Video",
      "Puts the regions that a model publishes on the frames that they were found in", authors);
  for (const GstPadDirection direction : {GST_PAD_SINK, GST_PAD_SRC})
    add_pad(klass, direction, Ref(gst_caps_from_string("video/x-raw(ANY)")));
  element_class->change_state = Virtual<&RegionsElement::change_state>::call;

  add_setting(klass, &RegionsSettings::address,
              g_param_spec_string("address", "Address",
                                  "Path of the ring of regions, such as /run/cameras/door.people",
                                  "", set_when_stopped));
  add_duration(
      klass, &RegionsSettings::latency,
      g_param_spec_uint("latency", "Latency", "Milliseconds that a frame may wait for its regions",
                        0, 60'000, 200, set_when_stopped));
  add_setting(
      klass, &RegionsSettings::hold_s,
      g_param_spec_double("hold", "Hold",
                          "Seconds for which regions stay on later frames that have none "
                          "of their own",
                          0, most_seconds, RegionTimeline::default_hold / 1.0s, set_when_stopped));
  add_reading(
      klass,
      [](RegionsElement& self, GValue* value) {
        const auto running = self.feed();
        g_value_set_boolean(value, running && running->is_connected());
      },
      g_param_spec_boolean("connected", "Connected", "Whether the ring of regions is there now",
                           FALSE, read_only));
}

}  // namespace

GType regions_type() {
  static const GType type = RegionsElement::register_type(GST_TYPE_BIN, "GstCudaRingRegions");
  return type;
}

}  // namespace cudaring::gst
