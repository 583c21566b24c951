// Drives any pair of GStreamer elements, given as fragments of a launch line.
//
//   driver cuda|host [PLUGIN...]
//
// There is no thread here between the benchmark and the elements: the producer pushes from the
// thread that it times, and the consumer reads in the source's streaming thread.
#include <gst/allocators/gstfdmemory.h>
#include <gst/cuda/gstcuda.h>
#include <gst/video/video.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>
#include <span>

#include "base/fail.hpp"
#include "gst/gobject/ref.hpp"
#include "worker.hpp"

namespace cudaring::bench {
namespace {

using gst::Ref;
using gst::take_string;

void require(bool condition, const char* otherwise) {
  if (!condition) die(otherwise);
}

GstCudaContext* gst_context_of(const Context& context) {
  return static_cast<GstCudaContext*>(context.owner.get());
}

/// A launch line, in which the element named "end" is the one under test.
class Pipeline {
 public:
  Pipeline(const Context& context, const std::string& line, const std::string& type)
      : pipeline_(GST_ELEMENT_CAST(gst_object_ref_sink(gst_pipeline_new(nullptr)))) {
    GError* error = nullptr;
    GstElement* const bin = gst_parse_bin_from_description(line.c_str(), FALSE, &error);
    if (error) die(line + ": " + error->message);
    gst_bin_add(as_bin(), bin);

    // Two plugins have elements named cudaipcsink and cudaipcsrc.
    const std::string found = G_OBJECT_TYPE_NAME(element("end").get());
    if (found != type) die(fmt::format("{} made a {}, not a {}", line, found, type));

    if (context.handle) {
      const Ref shared(gst_context_new_cuda_context(gst_context_of(context)));
      gst_element_set_context(pipeline_.get(), shared.get());
    }
    const Ref bus(gst_element_get_bus(pipeline_.get()));
    gst_bus_set_sync_handler(bus.get(), on_message, this, nullptr);
  }

  [[nodiscard]] GstBin* as_bin() const { return GST_BIN_CAST(pipeline_.get()); }

  [[nodiscard]] Ref<GstElement> element(const char* name) const {
    Ref found(gst_bin_get_by_name(as_bin(), name));
    require(bool(found), "the launch line lacks a named element");
    return found;
  }

  void play() {
    require(gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE,
            "the pipeline does not start");
  }

  void stop() {
    stopping_ = true;
    gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  }

  /// Those fields of ring-stats, where the element has that property.
  [[nodiscard]] std::string stats(std::initializer_list<const char*> names) const {
    const Ref<GstElement> end = element("end");
    if (!g_object_class_find_property(G_OBJECT_GET_CLASS(end.get()), "ring-stats")) return {};
    GstStructure* all = nullptr;
    g_object_get(end.get(), "ring-stats", &all, nullptr);
    std::string reply;
    for (const char* const name : names) {
      reply += fmt::format("\t{}={}", name,
                           take_string(gst_value_serialize(gst_structure_get_value(all, name))));
    }
    gst_structure_free(all);
    return reply;
  }

 private:
  static GstBusSyncReply on_message(GstBus* /*bus*/, GstMessage* message, gpointer self) {
    const GstMessageType type = GST_MESSAGE_TYPE(message);
    if (type == GST_MESSAGE_ERROR || type == GST_MESSAGE_WARNING) {
      GError* error = nullptr;
      gchar* detail = nullptr;
      (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(
          message, &error, &detail);
      const std::string text = fmt::format("{} ({})", error->message, take_string(detail));
      g_error_free(error);
      if (type == GST_MESSAGE_ERROR && !static_cast<Pipeline*>(self)->stopping_) die(text);
      g_printerr("%s\n", text.c_str());
    }
    gst_message_unref(message);
    return GST_BUS_DROP;
  }

  Ref<GstElement> pipeline_;
  std::atomic<bool> stopping_ = false;
};

/// Maps one NV12 buffer or packet after another, where it lives.
class Mapper {
 public:
  Mapper(const Context& context, const Fields& fields)
      : on_gpu_(context.handle != nullptr),
        caps_(gst_caps_from_string(fields.text("caps").c_str())) {
    info_.size = fields.number("packet_bytes");
    if (info_.size > 0) {
      info_.stride[0] = 32;  // The payload takes its words from the starts of rows.
      layout_ = {.planes = {{}}, .size = info_.size};
      return;
    }
    require(caps_ && gst_video_info_from_caps(&info_, caps_.get()), "bad caps");
    const auto width = static_cast<uint32_t>(info_.width);
    const auto height = static_cast<uint32_t>(info_.height);
    layout_ = {
        .format = "NV12",
        .width = width,
        .height = height,
        .planes = {{.row_bytes = width, .rows = height}, {.row_bytes = width, .rows = height / 2}},
        .size = info_.size};
  }

  [[nodiscard]] GstCaps* caps() const { return caps_.get(); }
  [[nodiscard]] guint size() const { return info_.size; }

  View map(GstBuffer* buffer, GstMapFlags access) {
    require(gst_buffer_n_memory(buffer) == 1, "a frame is not in one memory");
    GstMemory* const memory = gst_buffer_peek_memory(buffer, 0);
    require(bool(gst_is_cuda_memory(memory)) == on_gpu_, "a frame is in the wrong kind of memory");
    GstCudaMemory* const cuda = on_gpu_ ? GST_CUDA_MEMORY_CAST(memory) : nullptr;
    const auto flags = static_cast<GstMapFlags>(cuda ? access | GST_MAP_CUDA : access);
    require(gst_memory_map(memory, &map_, flags), "a frame cannot be mapped");

    const GstVideoInfo& info = cuda ? cuda->info : info_;
    for (size_t i = 0; i < layout_.planes.size(); ++i) {
      layout_.planes[i].offset = info.offset[i];
      layout_.planes[i].stride = info.stride[i];
    }
    GstCudaStream* const stream = cuda ? gst_cuda_memory_get_stream(cuda) : nullptr;
    return {reinterpret_cast<std::byte*>(map_.data), layout_,
            stream ? gst_cuda_stream_get_handle(stream) : nullptr};
  }

  void unmap() { gst_memory_unmap(map_.memory, &map_); }

 private:
  bool on_gpu_;
  Ref<GstCaps> caps_;
  GstVideoInfo info_{};
  Layout layout_;
  GstMapInfo map_{};
};

class ElementSender final : public Sender {
 public:
  ElementSender(const Context& context, const Fields& fields)
      : Sender(context, fields),
        mapper_(context, fields),
        pipeline_(context, fields.text("line"), fields.text("type")),
        pad_(GST_PAD_CAST(gst_object_ref_sink(gst_pad_new("src", GST_PAD_SRC)))) {
    const Ref peer(gst_bin_find_unlinked_pad(pipeline_.as_bin(), GST_PAD_SINK));
    require(peer && gst_pad_link_full(pad_.get(), peer.get(), GST_PAD_LINK_CHECK_NOTHING) ==
                        GST_PAD_LINK_OK,
            "the launch line takes no input");
    gst_pad_use_fixed_caps(pad_.get());
    gst_pad_set_active(pad_.get(), TRUE);
    pipeline_.play();

    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    gst_pad_push_event(pad_.get(), gst_event_new_stream_start("benchmark"));
    gst_pad_push_event(pad_.get(), gst_event_new_caps(mapper_.caps()));
    gst_pad_push_event(pad_.get(), gst_event_new_segment(&segment));
    if (fields.number("packet_bytes") > 0) {
      // As a parser or a depayloader does, which asks no sink for memory.
      allocator_ = Ref(gst_allocator_find(nullptr));
    } else if (fields.number("memfds") == 0) {
      take_proposal();
    }
  }

  ~ElementSender() override {
    pipeline_.stop();
    if (pool_) gst_buffer_pool_set_active(pool_.get(), FALSE);
    gst_pad_set_active(pad_.get(), FALSE);
  }

  [[nodiscard]] std::string stats() const override { return pipeline_.stats({"slots", "copies"}); }

 private:
  /// Each sink gets the memory that it asks for, so that none has to copy. shmsink offers an
  /// allocator, and the others a pool.
  void take_proposal() {
    const Ref query(gst_query_new_allocation(mapper_.caps(), TRUE));
    require(gst_pad_peer_query(pad_.get(), query.get()), "the allocation query failed");
    if (gst_query_get_n_allocation_pools(query.get()) > 0) {
      GstBufferPool* pool = nullptr;
      gst_query_parse_nth_allocation_pool(query.get(), 0, &pool, nullptr, nullptr, nullptr);
      pool_ = Ref(pool);
    } else if (gst_query_get_n_allocation_params(query.get()) > 0) {
      GstAllocator* allocator = nullptr;
      gst_query_parse_nth_allocation_param(query.get(), 0, &allocator, nullptr);
      allocator_ = Ref(allocator);
    }
    require(pool_ ? gst_buffer_pool_set_active(pool_.get(), TRUE) : bool(allocator_),
            "the sink proposes no memory that can be used");
  }

  /// A buffer that the sink has let go of, or else a new one.
  Ref<GstBuffer> idle_memfd_buffer() {
    for (const Ref<GstBuffer>& buffer : memfd_buffers_) {
      if (gst_buffer_is_writable(buffer.get())) return buffer;
    }
    const int fd = memfd_create("frame", MFD_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, mapper_.size()) == 0, "there is no memfd for a frame");
    Ref buffer(gst_buffer_new());
    gst_buffer_append_memory(
        buffer.get(), gst_fd_allocator_alloc(Ref(gst_fd_allocator_new()).get(), fd, mapper_.size(),
                                             GST_FD_MEMORY_FLAG_KEEP_MAPPED));
    return memfd_buffers_.emplace_back(std::move(buffer));
  }

  View acquire(uint32_t /*number*/) override {
    if (pool_) {
      require(gst_buffer_pool_acquire_buffer(pool_.get(), &buffer_, nullptr) == GST_FLOW_OK,
              "the pool gives no buffer");
    } else if (allocator_) {
      buffer_ = gst_buffer_new_allocate(allocator_.get(), mapper_.size(), nullptr);
    } else {
      buffer_ = idle_memfd_buffer().release();
    }
    GST_BUFFER_PTS(buffer_) = stamp_ns() - started_ns_;
    return mapper_.map(buffer_, GST_MAP_WRITE);
  }

  void publish(uint32_t /*number*/) override {
    mapper_.unmap();
    const GstFlowReturn flow = gst_pad_push(pad_.get(), std::exchange(buffer_, nullptr));
    if (flow != GST_FLOW_OK) die(fmt::format("the push gave {}", gst_flow_get_name(flow)));
  }

  Mapper mapper_;
  Pipeline pipeline_;
  Ref<GstPad> pad_;
  Ref<GstBufferPool> pool_;
  Ref<GstAllocator> allocator_;
  std::vector<Ref<GstBuffer>> memfd_buffers_;
  GstBuffer* buffer_ = nullptr;  // From acquire() to publish().
  int64_t started_ns_ = stamp_ns();
};

class ElementReceiver final : public Receiver {
 public:
  ElementReceiver(const Context& context, const Fields& fields)
      : Receiver(context, fields),
        mapper_(context, fields),
        pipeline_(context, fields.text("line") + " ! fakesink name=reader sync=false async=false",
                  fields.text("type")) {
    const Ref pad(gst_element_get_static_pad(pipeline_.element("reader").get(), "sink"));
    gst_pad_add_probe(pad.get(), GST_PAD_PROBE_TYPE_BUFFER, on_buffer, this, nullptr);
    pipeline_.play();
  }

  void keep(size_t frames) override {
    const std::scoped_lock lock(mutex_);
    to_keep_ = frames;
    if (frames == 0) kept_.clear();
  }

  [[nodiscard]] std::string stats() const override { return pipeline_.stats({"copied"}); }

 private:
  void stop() override { pipeline_.stop(); }

  /// It takes the buffer over, so that the release can be timed too.
  static GstPadProbeReturn on_buffer(GstPad* /*pad*/, GstPadProbeInfo* info, gpointer self) {
    try {
      static_cast<ElementReceiver*>(self)->take(Ref(GST_PAD_PROBE_INFO_BUFFER(info)));
    } catch (const std::exception& error) {
      die(error.what());
    }
    GST_PAD_PROBE_INFO_FLOW_RETURN(info) = GST_FLOW_OK;
    return GST_PAD_PROBE_HANDLED;
  }

  void take(Ref<GstBuffer> buffer) {
    const int64_t arrived_ns = stamp_ns();
    read(mapper_.map(buffer.get(), GST_MAP_READ), arrived_ns);
    mapper_.unmap();
    if (const std::scoped_lock lock(mutex_); kept_.size() < to_keep_) kept_.push_back(buffer);
    buffer = {};
    note_released();
  }

  Mapper mapper_;
  Pipeline pipeline_;
  std::mutex mutex_;  // Guards the rest.
  size_t to_keep_ = 0;
  std::vector<Ref<GstBuffer>> kept_;
};

Context make_context() {
  require(gst_cuda_load_library(), "GStreamer cannot load CUDA");
  gst_cuda_memory_init_once();
  GstCudaContext* const context = gst_cuda_context_new(0);
  require(context != nullptr, "GStreamer cannot make a CUDA context");
  return {static_cast<CUcontext>(gst_cuda_context_get_handle(context)),
          std::shared_ptr<void>(context, gst_object_unref)};
}

Program start(std::span<char*> arguments) {
  require(!arguments.empty(), "Usage: driver cuda|host [PLUGIN...]");
  gst_init(nullptr, nullptr);
  std::string versions = "\tgstreamer=" + take_string(gst_version_string());
  // nvcodec takes long to load, which must not look like a trial that hangs.
  for (const char* const name : arguments.subspan(1)) {
    const Ref plugin(gst_plugin_load_by_name(name));
    versions +=
        fmt::format("\t{}={}", name, plugin ? gst_plugin_get_version(plugin.get()) : "missing");
  }
  return {std::string_view(arguments[0]) == "cuda" ? make_context() : Context{}, versions,
          std::make_unique<ElementSender, const Context&, const Fields&>,
          std::make_unique<ElementReceiver, const Context&, const Fields&>};
}

}  // namespace
}  // namespace cudaring::bench

int main(int argc, char** argv) {
  cudaring::bench::serve([&] { return cudaring::bench::start({argv + 1, argv + argc}); });
}
