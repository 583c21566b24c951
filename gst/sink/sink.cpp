// cudaipcsink and cudaringsink.
//
//   gst-launch-1.0 filesrc location=clip.h264 ! h264parse ! nvh264dec !
//       cudaipcsink address=/tmp/camera
#include <algorithm>

#include "cudaring/gpu.hpp"
#include "gst/elements.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/sink/buffer_publisher.hpp"
#include "gst/sink/ring_sink.hpp"

namespace cudaring::gst {
namespace {

GST_DEBUG_CATEGORY_STATIC(sink_debug);

enum class IpcMode : uint8_t { legacy, mmap };

constexpr GEnumValue ipc_modes[] = {
    {0, "CUDA virtual memory", "legacy"}, {1, "CUDA virtual memory", "mmap"}, {}};
constexpr GEnumValue sync_modes[] = {
    {0, "The GPU writes, and waits for, a number in shared memory", "timeline"},
    {1, "CUDA IPC events: needs two processes and a shared /dev/shm", "event"},
    {2, "The producer waits for its stream before it publishes", "stream"},
    {}};

struct SinkSettings : RingSinkSettings {
  gint device;
  IpcMode ipc_mode;
  MemoryChoice memory;
  SyncMode sync_mode;
  guint max_slots;
};

class Sink final : public RingSink<Sink, SinkSettings, Producer> {
 public:
  explicit Sink(GstBaseSink* sink) : RingSink(sink), context_(element()) {}

  static void describe(GstBaseSinkClass* klass);

 private:
  friend RingSink;
  static void add_properties(GstBaseSinkClass* klass);

  std::shared_ptr<Producer> open(const SinkSettings& given, OnEvent on_event) {
    const bool on_gpu =
        given.memory == MemoryChoice::automatic ? have_gpu() : given.memory == MemoryChoice::cuda;
    if (!on_gpu && given.memory == MemoryChoice::automatic) report_fallback();
    publisher_.emplace(element(),
                       ProducerOptions{.address = given.address,
                                       .sync_mode = given.sync_mode,
                                       .max_slots = given.max_slots,
                                       .allow_lossless = given.allow_lossless,
                                       .permissions = given.permissions,
                                       .on_event = std::move(on_event)},
                       on_gpu ? context_.ensure(given.device) : Ref<GstCudaContext>(), describer());
    return publisher_->producer();
  }

  void report_fallback() {
    if (const std::string warning = gpu_fallback_warning(); !warning.empty())
      return post_warning(element(), warning);
    post(element(), GST_MESSAGE_INFO, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND,
         "Sharing frames in host memory: " + survey_gpus().problem);
  }

  void close(const ProducerStats& last) {
    GST_CAT_INFO_OBJECT(sink_debug, object(),
                        "Published %" G_GUINT64_FORMAT " frames, with %" G_GUINT64_FORMAT
                        " copies, in %s memory",
                        last.frames, last.copies, std::string(to_string(last.memory)).c_str());
    publisher_.reset();
  }

  GstStateChangeReturn change_state(GstStateChange transition) {
    const GstStateChangeReturn result = RingSink::change_state(transition);
    if (transition == GST_STATE_CHANGE_READY_TO_NULL) context_.clear();
    return result;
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

  GstFlowReturn render(GstBuffer* buffer) {
    if (!publisher_->has_caps()) return refuse_without_caps();
    if (awaits_consumers()) {
      if (const GstFlowReturn flow = wait_for_consumers(); flow != GST_FLOW_OK) return flow;
      const auto consumers = publisher_->producer()->stats().consumers;
      schedule().make_up_for_wait(
          buffer, std::ranges::count(consumers, Delivery::lossless, &PeerStats::delivery) > 0);
    } else if (schedule().is_backlog(buffer)) {
      publisher_->skip();
      return GST_FLOW_OK;
    }
    return publish_in_time(*publisher_->producer(), buffer, [&](Timeout timeout) {
      return publisher_->publish(buffer, schedule().times_of(buffer), timeout);
    });
  }

  GstFlowReturn refuse_without_caps() {
    const std::string text =
        "Not negotiated: a buffer came with no caps ahead of it. Set caps upstream, as with "
        "appsrc's caps property";
    publisher_->producer()->abort(text);
    post(element(), GST_MESSAGE_ERROR, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION, text);
    return GST_FLOW_NOT_NEGOTIATED;
  }

  SharedContext context_;
  std::optional<BufferPublisher>
      publisher_;  // For the streaming thread, between open() and close().
};

void Sink::describe(GstBaseSinkClass* klass) {
  GST_DEBUG_CATEGORY_INIT(sink_debug, "cudaringsink", 0, "cudaring's sink");
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring sink", "Sink/Video",
      "Shares video frames with other processes, on the GPU and with no copy", authors);
  add_video_pad(klass, GST_PAD_SINK);
  describe_ring(klass);
  add_properties(klass);

  element_class->change_state = Virtual<&Sink::change_state>::call;
  element_class->set_context = Virtual<&Sink::set_context>::call;
  klass->query = Virtual<&Sink::query>::call;
  klass->get_caps = Virtual<&Sink::get_caps>::call;
  klass->set_caps = Virtual<&Sink::set_caps>::call;
  klass->propose_allocation = Virtual<&Sink::propose_allocation>::call;
  klass->render = Virtual<&Sink::render>::call;
}

void Sink::add_properties(GstBaseSinkClass* klass) {
  const ProducerOptions defaults;
  add_setting(
      klass, &SinkSettings::device,
      device_spec("The GPU that the ring is on (-1 = that of the pipeline's CUDA context)"));
  add_setting(klass, &SinkSettings::ipc_mode,
              g_param_spec_enum("ipc-mode", "IPC mode",
                                "Has no effect. It lets launch lines for nvcodec's element run",
                                enum_type("GstCudaRingIpcMode", ipc_modes), 1, set_when_stopped));
  add_setting(klass, &SinkSettings::memory, memory_spec(set_when_stopped));
  add_setting(klass, &SinkSettings::sync_mode,
              g_param_spec_enum("sync-mode", "Sync mode",
                                "How consumers learn that the GPU has finished writing a frame",
                                enum_type("GstCudaRingSyncMode", sync_modes), 0, set_when_stopped));
  add_setting(klass, &SinkSettings::max_slots,
              g_param_spec_uint("max-slots", "Most slots",
                                "Most frames alive at once. It has to cover every consumer's "
                                "max-held, the largest buffer-size, and 8. Only those in use are "
                                "allocated",
                                10, limits::slots, defaults.max_slots, set_when_stopped));
}

}  // namespace

GType sink_type() {
  static const GType type = Sink::register_type(GST_TYPE_BASE_SINK, "GstCudaRingSink");
  return type;
}

}  // namespace cudaring::gst
