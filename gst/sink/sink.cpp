// cudaipcsink and cudaringsink.
//
//   gst-launch-1.0 filesrc location=clip.h264 ! h264parse ! nvh264dec !
//       cudaipcsink address=/tmp/camera
#include <gst/base/gstbasesink.h>

#include <algorithm>
#include <atomic>

#include "base/mutex.hpp"
#include "cudaring/gpu.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/sink/buffer_publisher.hpp"
#include "gst/sink/eos_listener.hpp"
#include "gst/sink/schedule.hpp"

namespace cudaring::gst {
namespace {

GST_DEBUG_CATEGORY_STATIC(sink_debug);
#define GST_CAT_DEFAULT sink_debug

constexpr std::chrono::milliseconds eos_poll_time{100};

enum class IpcMode : uint8_t { legacy, mmap };
enum class MemoryChoice : uint8_t { automatic, cuda, host };

constexpr GEnumValue ipc_modes[] = {
    {0, "CUDA virtual memory", "legacy"}, {1, "CUDA virtual memory", "mmap"}, {}};
constexpr GEnumValue memory_choices[] = {{0, "CUDA memory where there is a GPU, else host", "auto"},
                                         {1, "CUDA memory", "cuda"},
                                         {2, "Host memory", "host"},
                                         {}};
constexpr GEnumValue sync_modes[] = {
    {0, "The GPU writes, and waits for, a number in shared memory", "timeline"},
    {1, "CUDA IPC events: needs two processes and a shared /dev/shm", "event"},
    {2, "The producer waits for its stream before it publishes", "stream"},
    {}};

struct Settings {
  std::string address;
  gint device;
  IpcMode ipc_mode;
  MemoryChoice memory;
  SyncMode sync_mode;
  guint max_slots;
  guint wait_for_consumers;
  bool allow_lossless;
  guint permissions;
};

class Sink final : public Element<Sink, Settings, GstBaseSink, GstBaseSinkClass> {
 public:
  explicit Sink(GstBaseSink* sink) : Element(sink), context_(element()), schedule_(sink) {
    gst_base_sink_set_last_sample_enabled(sink, FALSE);  // It would tie up a slot.
    gst_base_sink_set_processing_deadline(sink, 0);      // It would delay every live frame.
  }

  static void describe(GstBaseSinkClass* klass);

 private:
  static void add_properties(GstBaseSinkClass* klass);

  void open() {
    const Settings given = settings();
    const bool on_gpu =
        given.memory == MemoryChoice::automatic ? have_gpu() : given.memory == MemoryChoice::cuda;
    if (!on_gpu && given.memory == MemoryChoice::automatic) {
      post(element(), GST_MESSAGE_INFO, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND,
           "Sharing frames in host memory: " + survey_gpus().problem);
    }
    const Ref<GstCudaContext> cuda = on_gpu ? context_.ensure(given.device) : Ref<GstCudaContext>();
    // Locked first: the control thread may report a consumer before `producer_` is assigned.
    Lock lock(mutex_);
    publisher_.emplace(element(),
                       ProducerOptions{.address = given.address,
                                       .sync_mode = given.sync_mode,
                                       .max_slots = given.max_slots,
                                       .allow_lossless = given.allow_lossless,
                                       .permissions = given.permissions,
                                       .on_event = [this](const auto& event) { report(event); }},
                       cuda);
    producer_ = publisher_->producer();
    lock.unlock();
    awaited_consumers_ = given.wait_for_consumers;
    if (awaited_consumers_ > 0) eos_listener_.emplace(element());
  }

  void close() {
    eos_listener_.reset();
    const ProducerStats last = publisher_->producer()->stats();
    Fields last_fields = publisher_->producer()->all_stats();
    last_fields.set("consumers", std::vector<Fields>());
    publisher_->producer()->close();
    GST_INFO_OBJECT(object(),
                    "Published %" G_GUINT64_FORMAT " frames, with %" G_GUINT64_FORMAT
                    " copies, in %s memory",
                    last.frames, last.copies, std::string(to_string(last.memory)).c_str());
    {
      const Lock lock(mutex_);
      producer_.reset();
      last_stats_ = std::move(last_fields);
    }
    publisher_.reset();
    schedule_.reset();
  }

  /// The ring exists in PAUSED and PLAYING. The base class's start() is not used to open it,
  /// because that runs before READY, in which properties may still change.
  GstStateChangeReturn change_state(GstStateChange transition) {
    const bool starting = transition == GST_STATE_CHANGE_READY_TO_PAUSED;
    if (starting) open();
    const GstStateChangeReturn result = parent_element()->change_state(element(), transition);
    if (starting ? result == GST_STATE_CHANGE_FAILURE
                 : transition == GST_STATE_CHANGE_PAUSED_TO_READY)
      close();
    if (transition == GST_STATE_CHANGE_READY_TO_NULL) context_.clear();
    return result;
  }

  gboolean unlock() {
    unlocked_ = true;
    if (const auto ring = producer()) ring->interrupt();
    return TRUE;
  }

  gboolean unlock_stop() {
    if (const auto ring = producer()) ring->resume();
    unlocked_ = false;
    return TRUE;
  }

  void set_context(GstContext* context) {
    context_.offer(context);
    parent_element()->set_context(element(), context);
  }

  gboolean query(GstQuery* query) {
    return context_.answer(query) || parent()->query(object(), query);
  }

  GstCaps* get_caps(GstCaps* filter) {
    const bool host = settings().memory == MemoryChoice::host;
    return filtered(all_caps(host ? Memory::host : Memory::cuda), filter);
  }

  gboolean set_caps(GstCaps* caps) {
    abort_on_error([&] { publisher_->set_caps(caps); });
    return TRUE;
  }

  gboolean propose_allocation(GstQuery* query) {
    return publisher_ && publisher_->propose_allocation(query);
  }

  gboolean event(GstEvent* event) {
    Ref owned(event);
    if (GST_EVENT_IS_SERIALIZED(event) && publisher_) publisher_->handle_event(event);
    if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP) schedule_.reset();
    return parent()->event(object(), owned.release());
  }

  GstFlowReturn wait_event(GstEvent* event) {
    const GstFlowReturn flow = parent()->wait_event(object(), event);
    if (flow != GST_FLOW_OK || GST_EVENT_TYPE(event) != GST_EVENT_EOS) return flow;
    return persist([&] { return publisher_->finish(); });
  }

  GstFlowReturn render(GstBuffer* buffer) {
    if (!publisher_->has_caps()) return refuse_without_caps();
    if (awaited_consumers_ > 0) {
      if (const GstFlowReturn flow = wait_for_consumers(buffer); flow != GST_FLOW_OK) return flow;
    } else if (schedule_.is_backlog(buffer)) {
      publisher_->skip();
      return GST_FLOW_OK;
    }
    return abort_on_error([&] {
      return persist([&] { return publisher_->publish(buffer, schedule_.times_of(buffer)); });
    });
  }

  /// Aborts the ring if `action` throws. Upstream answers an error with EOS, which consumers would
  /// otherwise take for a clean end.
  template <class Action>
  std::invoke_result_t<Action> abort_on_error(Action action) {
    try {
      return action();
    } catch (const std::exception& error) {
      publisher_->producer()->abort(error.what());
      throw;
    }
  }

  GstFlowReturn refuse_without_caps() {
    const std::string text =
        "Not negotiated: a buffer came with no caps ahead of it. Set caps upstream, as with "
        "appsrc's caps property";
    publisher_->producer()->abort(text);
    post(element(), GST_MESSAGE_ERROR, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, text);
    return GST_FLOW_NOT_NEGOTIATED;
  }

  GstFlowReturn wait_for_consumers(GstBuffer* first) {
    const GstFlowReturn flow = persist([&] {
      Status status = Status::timeout;
      while (status == Status::timeout && !eos_listener_->heard()) {
        status = publisher_->producer()->wait_for_consumers(awaited_consumers_, eos_poll_time);
      }
      return status;
    });
    if (flow != GST_FLOW_OK) return flow;
    awaited_consumers_ = 0;
    const auto consumers = publisher_->producer()->stats().consumers;
    schedule_.make_up_for_wait(
        first, std::ranges::count(consumers, Delivery::lossless, &PeerStats::delivery) > 0);
    return GST_FLOW_OK;
  }

  /// Repeats `attempt` when a pause has interrupted it, and gives up on a flush.
  template <class Attempt>
  GstFlowReturn persist(Attempt attempt) {
    while (attempt() == Status::interrupted) {
      if (!unlocked_) return GST_FLOW_ERROR;  // The producer failed, and report() posts why.
      const GstFlowReturn flow = gst_base_sink_wait_preroll(object());
      if (flow != GST_FLOW_OK) return flow;
    }
    return GST_FLOW_OK;
  }

  /// Turns a producer's event into signals and bus messages. Runs on the control thread.
  void report(const ProducerEvent& event) {
    const auto alive = Ref<GstElement>::share(element());
    switch (event.kind) {
      case ProducerEvent::Kind::consumer_connected:
      case ProducerEvent::Kind::consumer_disconnected: {
        const bool came = event.kind == ProducerEvent::Kind::consumer_connected;
        GST_INFO_OBJECT(object(), "Consumer %s %s %s", event.consumer.c_str(),
                        came ? "connected" : "disconnected:", event.message.c_str());
        g_signal_emit_by_name(object(), came ? "consumer-connected" : "consumer-disconnected",
                              event.consumer.c_str());
        g_object_notify(G_OBJECT(object()), "num-consumers");
        break;
      }
      case ProducerEvent::Kind::warning: post_warning(element(), event.message); break;
      case ProducerEvent::Kind::failed:
        post(element(), GST_MESSAGE_ERROR, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_FAILED,
             event.message);
        break;
    }
  }

  [[nodiscard]] std::shared_ptr<Producer> producer() const {
    const Lock lock(mutex_);
    return producer_;
  }

  [[nodiscard]] Fields stats() const {
    const Lock lock(mutex_);
    return producer_ ? producer_->all_stats() : last_stats_;
  }

  SharedContext context_;
  std::atomic<bool> unlocked_ = false;

  // For the streaming thread, and for open() and close(), between which it runs.
  std::optional<BufferPublisher> publisher_;
  Schedule schedule_;
  guint awaited_consumers_ = 0;
  std::optional<EosListener> eos_listener_;

  mutable Mutex mutex_;  // Taken before the producer's.
  std::shared_ptr<Producer> producer_ GUARDED_BY(mutex_);
  Fields last_stats_ GUARDED_BY(mutex_) = to_fields(ProducerStats());
};

void Sink::describe(GstBaseSinkClass* klass) {
  GST_DEBUG_CATEGORY_INIT(sink_debug, "cudaringsink", 0, "cudaring's sink");
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring sink", "Sink/Video",
      "Shares video frames with other processes, on the GPU and with no copy", authors);
  add_video_pad(klass, GST_PAD_SINK);
  add_properties(klass);
  for (const char* const name : {"consumer-connected", "consumer-disconnected"}) {
    g_signal_new(name, G_TYPE_FROM_CLASS(klass), G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
                 G_TYPE_NONE, 1, G_TYPE_STRING);
  }

  element_class->change_state = Virtual<&Sink::change_state>::call;
  element_class->set_context = Virtual<&Sink::set_context>::call;
  klass->unlock = Virtual<&Sink::unlock>::call;
  klass->unlock_stop = Virtual<&Sink::unlock_stop>::call;
  klass->query = Virtual<&Sink::query>::call;
  klass->get_caps = Virtual<&Sink::get_caps>::call;
  klass->set_caps = Virtual<&Sink::set_caps>::call;
  klass->propose_allocation = Virtual<&Sink::propose_allocation>::call;
  klass->event = Virtual<&Sink::event>::call;
  klass->wait_event = Virtual<&Sink::wait_event>::call;
  klass->render = Virtual<&Sink::render>::call;
}

void Sink::add_properties(GstBaseSinkClass* klass) {
  const ProducerOptions defaults;
  add_setting(klass, &Settings::address, address_spec());
  add_setting(
      klass, &Settings::device,
      device_spec("The GPU that the ring is on (-1 = that of the pipeline's CUDA context)"));
  add_setting(klass, &Settings::ipc_mode,
              g_param_spec_enum("ipc-mode", "IPC mode",
                                "Has no effect. It lets launch lines for nvcodec's element run",
                                enum_type("GstCudaRingIpcMode", ipc_modes), 1, set_when_stopped));
  add_setting(
      klass, &Settings::memory,
      g_param_spec_enum("memory", "Memory", "Where the ring's frames are kept",
                        enum_type("GstCudaRingMemory", memory_choices), 0, set_when_stopped));
  add_setting(klass, &Settings::sync_mode,
              g_param_spec_enum("sync-mode", "Sync mode",
                                "How consumers learn that the GPU has finished writing a frame",
                                enum_type("GstCudaRingSyncMode", sync_modes), 0, set_when_stopped));
  add_setting(klass, &Settings::max_slots,
              g_param_spec_uint("max-slots", "Most slots",
                                "Most frames alive at once. It has to cover every consumer's "
                                "max-held, the largest buffer-size, and 8. Only those in use are "
                                "allocated",
                                10, limits::slots, defaults.max_slots, set_when_stopped));
  add_setting(klass, &Settings::wait_for_consumers,
              g_param_spec_uint("wait-for-consumers", "Wait for consumers",
                                "Hold the first frame until this many consumers are connected", 0,
                                limits::consumers, 0, set_when_stopped));
  add_setting(klass, &Settings::allow_lossless,
              g_param_spec_boolean("allow-lossless", "Allow lossless",
                                   "Admit lossless consumers, which can hold this pipeline up",
                                   defaults.allow_lossless, set_when_stopped));
  add_setting(klass, &Settings::permissions,
              g_param_spec_uint("permissions", "Permissions",
                                "Mode of the socket, in octal with a leading 0: 0600 by default, "
                                "0660 to let the group in",
                                0, 0777, defaults.permissions, set_when_stopped));
  add_reading(
      klass,
      [](Sink& self, GValue* value) {
        const auto ring = self.producer();
        g_value_set_uint(value, ring ? ring->num_consumers() : 0);
      },
      g_param_spec_uint("num-consumers", "Number of consumers", "Consumers connected now", 0,
                        limits::consumers, 0, read_only));
  add_reading(
      klass,
      [](Sink& self, GValue* value) {
        g_value_take_boxed(value, to_structure("cudaring-producer-stats", self.stats()));
      },
      g_param_spec_boxed("ring-stats", "Ring statistics",
                         "Frames, copies, slots, time paced, and how each consumer fares",
                         GST_TYPE_STRUCTURE, read_only));
}

}  // namespace

GType sink_type() {
  static const GType type = Sink::register_type(GST_TYPE_BASE_SINK, "GstCudaRingSink");
  return type;
}

}  // namespace cudaring::gst
