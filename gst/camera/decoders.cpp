#include "gst/camera/decoders.hpp"

#include <gst/cuda/gstcuda.h>

#include <algorithm>

#include "gst/gobject/errors.hpp"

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

bool can_write_to_gpu(const Ref<GstElementFactory>& factory) {
  const Ref on_gpu(gst_caps_from_string("video/x-raw(memory:CUDAMemory)"));
  return gst_element_factory_can_src_any_caps(factory.get(), on_gpu.get()) != FALSE;
}

bool is_jpeg(const GstCaps* caps) {
  return gst_structure_has_name(gst_caps_get_structure(caps, 0), "image/jpeg") != FALSE;
}

/// nvjpegdec's caps take any JPEG, and it then fails on 4:2:2, which many cameras send.
bool is_jpeg_for_the_cpu(const GstCaps* caps) {
  const Ref usual(gst_caps_from_string("image/jpeg, sampling=YCbCr-4:2:0, sof-marker=0"));
  return is_jpeg(caps) && !gst_caps_is_subset(caps, usual.get());
}

/// Puts JPEG's colorimetry into the caps that a decoder gets. Without it, nvjpegdec marks its
/// pictures as having video's limited range.
void mark_input_full_range(const Ref<GstElement>& decoder) {
  const auto amend = [](GstPad*, GstPadProbeInfo* info, gpointer) {
    GstEvent* const event = GST_PAD_PROBE_INFO_EVENT(info);
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return GST_PAD_PROBE_OK;
    GstCaps* given = nullptr;
    gst_event_parse_caps(event, &given);
    const Ref caps(gst_caps_copy(given));
    constexpr const char* full_range_bt601 = "1:4:0:0";
    gst_caps_set_simple(caps.get(), "colorimetry", G_TYPE_STRING, full_range_bt601, nullptr);
    info->data = gst_event_new_caps(caps.get());
    gst_event_unref(event);
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(pad_of(decoder, "sink").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, amend,
                    nullptr, nullptr);
}

Ref<GstElement> choose_decoder(const GstCaps* caps, int device) {
  // A parser frames the stream as the decoder likes. The profile and the size do count.
  const Ref wanted(gst_caps_copy(caps));
  GstStructure* const fields = gst_caps_get_structure(wanted.get(), 0);
  gst_structure_remove_fields(fields, "stream-format", "alignment", nullptr);
  gst_structure_set(fields, "codec-alpha", G_TYPE_BOOLEAN, FALSE, nullptr);
  const auto factories = factories_for(GST_ELEMENT_FACTORY_TYPE_DECODER, wanted.get());

  if (device >= 0 && !is_jpeg_for_the_cpu(caps)) {
    for (const auto& factory : factories) {
      if (!can_write_to_gpu(factory)) continue;
      Ref<GstElement> decoder = make_element(GST_OBJECT_NAME(factory.get()));
      if (runs_on(decoder, device)) return decoder;
    }
  }
  // With no ring on its GPU, a decoder of nvcodec's would make a CUDA context for each connection.
  const auto without_cuda = std::ranges::find_if_not(factories, can_write_to_gpu);
  if (without_cuda == factories.end()) {
    fail(ErrorCode::incompatible, "GStreamer has no decoder for this {}. Install gst-libav",
         gst_structure_get_name(fields));
  }
  return make_element(GST_OBJECT_NAME(without_cuda->get()));
}

}  // namespace

Ref<GstElement> make_decoder(const GstCaps* caps, const Ref<GstElement>& sink) {
  Ref<GstElement> decoder = choose_decoder(caps, device_of(sink));
  GST_CAT_INFO_OBJECT(cudaring_debug, GST_OBJECT_PARENT(sink.get()), "%s decodes %" GST_PTR_FORMAT,
                      GST_OBJECT_NAME(gst_element_get_factory(decoder.get())), caps);
  if (is_jpeg(caps)) mark_input_full_range(decoder);
  return decoder;
}

}  // namespace cudaring::gst
