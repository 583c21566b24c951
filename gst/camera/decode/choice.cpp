#include "gst/camera/decode/choice.hpp"

#include <algorithm>

#include "gst/gobject/buffers.hpp"
#include "gst/gobject/errors.hpp"

namespace cudaring::camera {
namespace {

using gst::factories_for;
using gst::has_property;
using gst::make_element;
using gst::pad_of;

/// nvcodec registers each decoder once per GPU.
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

/// Advice for the error when no decoder handles this media type.
const char* remedy_for(std::string_view type) {
  if (type == "video/x-av1") return "Install dav1ddec or av1dec";
  if (type == "video/x-vp8" || type == "video/x-vp9" || type.starts_with("image/"))
    return "Install gst-plugins-good";
  return gst::Ref(gst_element_factory_find("avdec_h264")) ? "Have the camera send H.264 or H.265"
                                                          : "Install gst-libav";
}

Ref<GstElement> choose_decoder(const GstCaps* caps, int device) {
  const Ref wanted(gst_caps_copy(caps));
  gst_caps_set_simple(wanted.get(), "codec-alpha", G_TYPE_BOOLEAN, FALSE, nullptr);
  const auto factories = factories_for(GST_ELEMENT_FACTORY_TYPE_DECODER, wanted.get());

  if (device >= 0 && !is_jpeg_for_the_cpu(caps)) {
    for (const auto& factory : factories) {
      if (!can_write_to_gpu(factory)) continue;
      Ref<GstElement> decoder = make_element(GST_OBJECT_NAME(factory.get()));
      if (runs_on(decoder, device)) return decoder;
    }
  }
  // nvcodec's decoders would create a CUDA context of their own if the ring is not on their GPU.
  const auto without_cuda = std::ranges::find_if_not(factories, can_write_to_gpu);
  if (without_cuda == factories.end()) {
    const std::string_view type = gst::media_type_in(caps);
    fail(ErrorCode::incompatible, "GStreamer has no decoder for this {}. {}", type,
         remedy_for(type));
  }
  return make_element(GST_OBJECT_NAME(without_cuda->get()));
}

/// Appends the elements that crop and rotate. GStreamer cannot crop on a GPU, so the rare stream
/// that needs cropping goes through system memory.
void append_corrections(DecodingElements& elements, const MediaPacket& keyframe) {
  gst::Elements& chain = elements.chain;
  bool on_gpu = elements.on_gpu && keyframe.crop == Crop();
  if (keyframe.crop != Crop()) {
    chain.push_back(make_element("videoconvert"));
    g_object_set(chain.emplace_back(make_element("videocrop")).get(), "left", keyframe.crop.left,
                 "top", keyframe.crop.top, nullptr);
  }
  if (keyframe.orientation != Orientation()) {
    // cudaconvertscale exists only if GStreamer could load NVRTC.
    on_gpu = on_gpu && Ref(gst_element_factory_find("cudaconvertscale"));
    if (!on_gpu) chain.push_back(make_element("videoconvert"));
    g_object_set(chain.emplace_back(make_element(on_gpu ? "cudaconvertscale" : "videoflip")).get(),
                 "video-direction", keyframe.orientation.method(), nullptr);
  }
  if (!on_gpu) chain.push_back(make_element("videoconvert"));  // For formats the ring refuses.
}

}  // namespace

DecodingElements choose_elements(const MediaPacket& keyframe, int device, Urgency urgency) {
  const GstCaps* const caps = keyframe.caps.get();
  DecodingElements elements;
  if (gst::media_type_in(caps) != "video/x-raw") {
    const Ref<GstElement> decoder = elements.chain.emplace_back(choose_decoder(caps, device));
    const auto factory = Ref<GstElementFactory>::share(gst_element_get_factory(decoder.get()));
    GST_CAT_INFO(cudaring_debug, "%s decodes %" GST_PTR_FORMAT, GST_OBJECT_NAME(factory.get()),
                 caps);
    if (is_jpeg(caps)) mark_input_full_range(decoder);
    if (urgency == Urgency::throughput && has_property(decoder.get(), "max-display-delay"))
      g_object_set(decoder.get(), "max-display-delay", 4, nullptr);
    elements.on_gpu = can_write_to_gpu(factory);
    elements.is_libav_h264 = g_str_equal(GST_OBJECT_NAME(factory.get()), "avdec_h264");
    const GType base = g_type_from_name("GstH264Decoder");
    elements.takes_no_reordering = gst::media_type_in(caps) == "video/x-h265" ||
                                   (base != 0 && G_TYPE_CHECK_INSTANCE_TYPE(decoder.get(), base));
  }
  append_corrections(elements, keyframe);
  return elements;
}

}  // namespace cudaring::camera
