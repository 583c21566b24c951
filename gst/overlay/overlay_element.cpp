// cudaringoverlay. It draws on a copy, since a frame may be a ring's slot or a decoder's reference
// picture. A frame with nothing to draw passes as it is.
//
//   gst-launch-1.0 cudaringsrc address=/tmp/results ! cudaringoverlay ! videoconvert !
//   autovideosink
#include <gst/base/gstbasetransform.h>

#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/regions.hpp"
#include "gst/overlay/canvas.hpp"
#include "gst/overlay/renderer.hpp"

namespace cudaring::gst {
namespace {

struct OverlaySettings : OverlayStyle {
  std::string font;
};

/// The first pool of an allocation query, which may be null, and how many buffers it should have.
struct OfferedPool {
  explicit OfferedPool(GstQuery* query) {
    if (gst_query_get_n_allocation_pools(query) == 0) return;
    GstBufferPool* first = nullptr;
    gst_query_parse_nth_allocation_pool(query, 0, &first, nullptr, &least, &most);
    pool = Ref(first);
  }

  Ref<GstBufferPool> pool;
  guint least = 0;
  guint most = 0;
};

class Overlay final
    : public Element<Overlay, OverlaySettings, GstBaseTransform, GstBaseTransformClass> {
 public:
  explicit Overlay(GstBaseTransform* transform) : Element(transform), context_(element()) {}

  static void describe(GstBaseTransformClass* klass);

 private:
  gboolean start() {
    font_.emplace(settings().font);
    return TRUE;
  }

  gboolean stop() {
    renderer_.reset();
    font_.reset();
    stream_ = {};
    context_.clear();
    return TRUE;
  }

  void set_context(GstContext* context) {
    context_.offer(context);
    parent_element()->set_context(element(), context);
  }

  gboolean query(GstPadDirection direction, GstQuery* query) {
    return context_.answer(query) || parent()->query(object(), direction, query);
  }

  gboolean set_caps(GstCaps* caps, GstCaps* /*same*/) {
    renderer_.reset();
    video_ = video_info_of(caps);
    memory_ = memory_of(caps);
    font_->fit_to(video_.width, video_.height);
    if (memory_ == Memory::cuda) context_.ensure(-1);
    return TRUE;
  }

  /// Follows the frames to their CUDA context, as when a ring is on another GPU than the pipeline.
  void before_transform(GstBuffer* buffer) {
    const GstCudaMemory* const memory = memory_ == Memory::cuda ? cuda_memory_of(buffer) : nullptr;
    if (!memory || memory->context == context_.get().get()) return;
    context_.adopt(Ref<GstCudaContext>::share(memory->context));
    gst_base_transform_reconfigure_src(object());
  }

  /// Null for system memory.
  [[nodiscard]] Ref<GstCudaContext> cuda_context() const {
    return memory_ == Memory::cuda ? context_.get() : Ref<GstCudaContext>();
  }

  [[nodiscard]] Ref<GstBufferPool> make_pool() const {
    const Ref<GstCudaContext> context = cuda_context();
    return Ref(context ? gst_cuda_buffer_pool_new(context.get()) : gst_video_buffer_pool_new());
  }

  /// Works on downstream's stream if it has one, so that neither has to wait for the other.
  void choose_stream(GstBufferPool* offered) {
    const Ref<GstCudaContext> context = cuda_context();
    Ref<GstCudaStream> stream = stream_of(offered, context.get());
    if (context && !stream)
      stream = stream_ && stream_->context == context.get() ? stream_ : make_stream(context);
    if (stream.get() != stream_.get()) renderer_.reset();
    stream_ = std::move(stream);
  }

  gboolean decide_allocation(GstQuery* query) {
    GstCaps* caps = nullptr;
    gst_query_parse_allocation(query, &caps, nullptr);
    OfferedPool offered(query);
    Ref<GstBufferPool> pool = offered.pool;
    choose_stream(pool.get());
    if (!renderer_) renderer_.emplace(video_, settings(), *font_, cuda_context(), stream_);

    const bool is_cuda = pool && GST_IS_CUDA_BUFFER_POOL(pool.get());
    const bool suits = pool && (is_cuda ? GST_CUDA_BUFFER_POOL(pool.get())->context : nullptr) ==
                                   cuda_context().get();
    std::optional<guint> size;
    if (suits) size = try_configure_pool(pool.get(), caps, stream_, offered.least, offered.most);
    if (!size) {
      pool = make_pool();
      size = configure_pool(pool.get(), caps, stream_);
    }
    while (gst_query_get_n_allocation_pools(query) > 0)
      gst_query_remove_nth_allocation_pool(query, 0);
    gst_query_add_allocation_pool(query, pool.get(), *size, offered.least, offered.most);
    return TRUE;
  }

  /// Upstream's buffers may go on downstream, so they have to meet its needs too. A CUDA pool also
  /// tells upstream which stream to work on.
  gboolean propose_allocation(GstQuery* downstream, GstQuery* query) {
    GstCaps* caps = nullptr;
    gboolean needs_pool = FALSE;
    gst_query_parse_allocation(query, &caps, &needs_pool);
    if (!downstream || !caps || memory_of(caps) != memory_) return FALSE;
    if (memory_ == Memory::cuda ||
        gst_query_find_allocation_meta(downstream, GST_VIDEO_META_API_TYPE, nullptr)) {
      gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    }
    const Ref<GstBufferPool> pool = needs_pool ? make_pool() : Ref<GstBufferPool>();
    const guint size = pool ? configure_pool(pool.get(), caps, stream_) : video_info_of(caps).size;
    gst_query_add_allocation_pool(query, pool.get(), size, OfferedPool(downstream).least, 0);
    return TRUE;
  }

  GstFlowReturn prepare_output_buffer(GstBuffer* input, GstBuffer** output) {
    if (!renderer_) return GST_FLOW_NOT_NEGOTIATED;
    if (renderer_->arrange(regions_on(input)))
      return parent()->prepare_output_buffer(object(), input, output);
    *output = input;
    return GST_FLOW_OK;
  }

  GstFlowReturn transform(GstBuffer* input, GstBuffer* output) {
    if (output == input) return GST_FLOW_OK;
    copy_analytics(input, output);
    renderer_->draw(input, output);
    return GST_FLOW_OK;
  }

  SharedContext context_;

  // For the streaming thread.
  std::optional<Font> font_;
  GstVideoInfo video_{};
  Memory memory_ = Memory::host;
  Ref<GstCudaStream> stream_;
  std::optional<Renderer> renderer_;
};

void Overlay::describe(GstBaseTransformClass* klass) {
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring overlay", "Filter/Editor/Video",
      "Draws the boxes and labels of regions of interest and of detections, on the GPU or the CPU",
      authors);
  for (const GstPadDirection direction : {GST_PAD_SINK, GST_PAD_SRC})
    add_pad(klass, direction, drawable_caps());

  add_setting(klass, &OverlaySettings::font,
              g_param_spec_string("font", "Font",
                                  "A Pango font description. A size is in pixels, and with none it "
                                  "follows the frame's size",
                                  "Sans Bold", set_when_stopped));
  add_setting(klass, &OverlaySettings::line_width,
              g_param_spec_uint("line-width", "Line width",
                                "Of a box's outline, in pixels (0 = follow the frame's size)", 0,
                                limits::dimension, 0, set_when_stopped));
  add_setting(klass, &OverlaySettings::has_captions,
              g_param_spec_boolean("captions", "Captions",
                                   "Show each region's label, track id and confidence", TRUE,
                                   set_when_stopped));

  element_class->set_context = Virtual<&Overlay::set_context>::call;
  klass->start = Virtual<&Overlay::start>::call;
  klass->stop = Virtual<&Overlay::stop>::call;
  klass->query = Virtual<&Overlay::query>::call;
  klass->set_caps = Virtual<&Overlay::set_caps>::call;
  klass->before_transform = Virtual<&Overlay::before_transform>::call;
  klass->decide_allocation = Virtual<&Overlay::decide_allocation>::call;
  klass->propose_allocation = Virtual<&Overlay::propose_allocation>::call;
  klass->prepare_output_buffer = Virtual<&Overlay::prepare_output_buffer>::call;
  klass->transform = Virtual<&Overlay::transform>::call;
  // Every meta still holds for the copy. transform() copies the analytics.
  klass->transform_meta = [](GstBaseTransform*, GstBuffer*, GstMeta* meta, GstBuffer*) -> gboolean {
    return !is_analytics_meta(meta);
  };
}

}  // namespace

GType overlay_type() {
  static const GType type = Overlay::register_type(GST_TYPE_BASE_TRANSFORM, "GstCudaRingOverlay");
  return type;
}

}  // namespace cudaring::gst
