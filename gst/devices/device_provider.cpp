// Lists the rings of the folder in CUDARING_DIR as devices.
//
//   CUDARING_DIR=/run/cameras gst-device-monitor-1.0
#include "base/survey.hpp"
#include "cudaring/tensor.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/gobject/properties.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {
namespace {

constexpr std::chrono::milliseconds answer_time{500};

GstElement* create_source(GstDevice* device, const gchar* name) {
  g_autoptr(GstStructure) properties = gst_device_get_properties(device);
  GstElement* const source =
      gst_element_factory_make(gst_structure_get_string(properties, "cudaring.element"), name);
  if (source)
    g_object_set(source, "address", gst_structure_get_string(properties, "cudaring.address"),
                 nullptr);
  return source;
}

GType device_type() {
  const auto init_class = [](gpointer klass, gpointer) {
    GST_DEVICE_CLASS(klass)->create_element = create_source;
  };
  static const GType type =
      g_type_register_static_simple(GST_TYPE_DEVICE, "GstCudaRingDevice", sizeof(GstDeviceClass),
                                    init_class, sizeof(GstDevice), nullptr, GTypeFlags{});
  return type;
}

/// The caps, as far as the statistics describe them.
Ref<GstCaps> caps_from(const ProducerStats& stats, bool has_packets) {
  const std::string& format = stats.format;
  if (has_packets) {
    Ref caps(format.empty() ? nullptr : gst_caps_from_string(format.c_str()));
    return caps ? caps : Ref(gst_caps_new_any());
  }
  Ref caps(gst_caps_new_empty_simple("video/x-raw"));
  if (!format.empty()) {
    gst_caps_set_simple(caps.get(), "format", G_TYPE_STRING, format.c_str(), "width", G_TYPE_INT,
                        stats.width, "height", G_TYPE_INT, stats.height, nullptr);
  }
  return caps;
}

gpointer new_device(const RingAnswer& ring) {
  const bool has_packets = ring.stats->kind == RingKind::packets;
  const bool is_audio = ring.stats->format.starts_with("audio/");
  g_autoptr(GstStructure) properties = to_structure(
      "cudaring-ring", {{"cudaring.address", ring.address},
                        {"cudaring.element", has_packets ? "cudaringpacketsrc" : "cudaringsrc"}});
  const std::string name = printable(std::filesystem::path(ring.address).filename().string());
  return g_object_new(device_type(), "display-name", name.c_str(), "device-class",
                      is_audio ? "Audio/Source" : "Video/Source", "caps",
                      caps_from(*ring.stats, has_packets).get(), "properties", properties, nullptr);
}

GList* probe(GstDeviceProvider* /*provider*/) {
  const char* const folder = g_getenv("CUDARING_DIR");
  GList* devices = nullptr;
  never_throw([&] {
    std::error_code absent;
    std::vector<std::string> addresses = sockets_in(folder ? folder : "", absent);
    for (std::string& name : addresses) name = std::filesystem::path(folder) / name;
    for (const RingAnswer& ring : query_each(addresses, answer_time)) {
      if (!ring.stats) continue;
      // Skip tensors, which no element reads, and empty packet rings, whose class is unknown.
      const std::string& format = ring.stats->format;
      const bool is_unknown = ring.stats->kind == RingKind::packets && ring.stats->frames == 0;
      if (format != tensor_format && !is_unknown)
        devices = g_list_append(devices, new_device(ring));
    }
  });
  return devices;
}

void init_provider_class(gpointer klass, gpointer /*data*/) {
  GST_DEVICE_PROVIDER_CLASS(klass)->probe = probe;
  gst_device_provider_class_set_static_metadata(
      GST_DEVICE_PROVIDER_CLASS(klass), "cudaring device provider", "Source/Video/Audio",
      "Lists the rings of the folder in CUDARING_DIR", authors);
}

}  // namespace

GType device_provider_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_DEVICE_PROVIDER, "GstCudaRingDeviceProvider", sizeof(GstDeviceProviderClass),
      init_provider_class, sizeof(GstDeviceProvider), nullptr, GTypeFlags{});
  return type;
}

}  // namespace cudaring::gst
