#include "gst/camera/decoders.hpp"

#include <gst/cuda/gstcuda.h>

namespace cudaring::gst {
namespace {

/// The GPU of the sink's ring, or -1 on host memory.
int device_of(const Ref<GstElement>& sink) {
  const Ref query(gst_query_new_context(GST_CUDA_CONTEXT_TYPE));
  GstContext* context = nullptr;
  if (gst_pad_query(pad_of(sink, "sink").get(), query.get()))
    gst_query_parse_context(query.get(), &context);
  guint device = 0;
  return context && gst_structure_get_uint(gst_context_get_structure(context), "cuda-device-id",
                                           &device)
             ? int(device)
             : -1;
}

/// nvcodec has a factory of each decoder for each GPU.
bool runs_on(const Ref<GstElement>& decoder, int device) {
  if (!has_property(decoder.get(), "cuda-device-id")) return true;
  guint its_device = 0;
  g_object_get(decoder.get(), "cuda-device-id", &its_device, nullptr);
  return int(its_device) == device;
}

}  // namespace

Ref<GstElement> make_decoder(const GstCaps* caps, const Ref<GstElement>& sink) {
  // A parser frames the stream as the decoder likes. The profile and the size do count.
  const Ref wanted(gst_caps_copy(caps));
  GstStructure* const fields = gst_caps_get_structure(wanted.get(), 0);
  gst_structure_remove_fields(fields, "stream-format", "alignment", nullptr);
  gst_structure_set(fields, "codec-alpha", G_TYPE_BOOLEAN, FALSE, nullptr);
  const auto factories = factories_for(GST_ELEMENT_FACTORY_TYPE_DECODER, wanted.get());

  if (const int device = device_of(sink); device >= 0) {
    const Ref on_gpu(gst_caps_from_string("video/x-raw(memory:CUDAMemory)"));
    for (const auto& factory : factories) {
      if (!gst_element_factory_can_src_any_caps(factory.get(), on_gpu.get())) continue;
      Ref<GstElement> decoder = make_element(GST_OBJECT_NAME(factory.get()));
      if (runs_on(decoder, device)) return decoder;
    }
  }
  if (factories.empty()) {
    fail(ErrorCode::incompatible, "GStreamer has no decoder for this {}. Install gst-libav",
         gst_structure_get_name(fields));
  }
  return make_element(GST_OBJECT_NAME(factories.front().get()));
}

}  // namespace cudaring::gst
