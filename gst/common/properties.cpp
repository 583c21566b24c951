#include "gst/common/properties.hpp"

#include "gst/common/element.hpp"
#include "gst/common/video.hpp"

namespace cudaring::gst {
namespace {

// Typed, where gst_structure_set() would take a number of the wrong width without a word.
void set(GstStructure* to, const char* field, uint64_t value) {
  gst_structure_set(to, field, G_TYPE_UINT64, value, nullptr);
}
void set(GstStructure* to, const char* field, int64_t value) {
  gst_structure_set(to, field, G_TYPE_INT64, value, nullptr);
}
void set(GstStructure* to, const char* field, uint32_t value) {
  gst_structure_set(to, field, G_TYPE_UINT, value, nullptr);
}
void set(GstStructure* to, const char* field, std::string_view value) {
  gst_structure_set(to, field, G_TYPE_STRING, std::string(value).c_str(), nullptr);
}

GValue holding(GstStructure* owned) {
  GValue value = G_VALUE_INIT;
  g_value_take_boxed(g_value_init(&value, GST_TYPE_STRUCTURE), owned);
  return value;
}

GstStructure* to_structure(const PeerStats& peer) {
  GstStructure* const structure = gst_structure_new_empty("consumer");
  set(structure, "name", peer.name);
  set(structure, "delivery", to_string(peer.delivery));
  set(structure, "delivered", peer.delivered);
  set(structure, "dropped", peer.dropped);
  set(structure, "held", peer.held);
  set(structure, "lag", peer.lag);
  return structure;
}

}  // namespace

GType enum_type(const char* name, const GEnumValue* values) {
  const GType type = g_enum_register_static(name, values);
  gst_type_mark_as_plugin_api(type, GstPluginAPIFlags{});
  return type;
}

GParamSpec* address_spec() {
  return g_param_spec_string("address", "Address",
                             "Path of the ring's Unix socket, at most 107 bytes",
                             std::string(default_address).c_str(), set_when_stopped);
}

GParamSpec* device_spec(const char* blurb) {
  return g_param_spec_int("cuda-device-id", "CUDA device ID", blurb, -1, G_MAXINT, -1,
                          set_when_stopped);
}

GParamSpec* work_spec(const char* blurb) {
  return g_param_spec_uint("work", "Work", blurb, 0, 60'000'000, 0, set_when_stopped);
}

void add_video_pad(gpointer klass, GstPadDirection direction) {
  const Ref<GstCaps> caps = all_caps(Memory::cuda);
  GST_MINI_OBJECT_FLAG_SET(caps.get(), GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  gst_element_class_add_pad_template(GST_ELEMENT_CLASS(klass),
                                     gst_pad_template_new(direction == GST_PAD_SRC ? "src" : "sink",
                                                          direction, GST_PAD_ALWAYS, caps.get()));
}

GstStructure* to_structure(const ProducerStats& stats) {
  GstStructure* const structure = gst_structure_new_empty("cudaring-producer-stats");
  set(structure, "stream_id", stats.stream_id);
  set(structure, "memory", to_string(stats.memory));
  set(structure, "sync_mode", to_string(stats.sync_mode));
  set(structure, "format", stats.format);
  set(structure, "width", stats.width);
  set(structure, "height", stats.height);
  set(structure, "frames", stats.frames);
  set(structure, "last_frame_age_ns", stats.last_frame_age_ns);
  set(structure, "dropped", stats.dropped);
  set(structure, "copies", stats.copies);
  set(structure, "slots", stats.slots);
  set(structure, "bytes", stats.bytes);
  set(structure, "paced_ns", stats.paced_ns);

  GstStructure* const reasons = gst_structure_new_empty("reasons");
  for (const auto& [reason, count] : stats.copy_reasons) set(reasons, reason.c_str(), count);
  GValue value = holding(reasons);
  gst_structure_take_value(structure, "copy_reasons", &value);

  GValue consumers = G_VALUE_INIT;
  gst_value_array_init(&consumers, stats.consumers.size());
  for (const PeerStats& peer : stats.consumers) {
    value = holding(to_structure(peer));
    gst_value_array_append_and_take_value(&consumers, &value);
  }
  gst_structure_take_value(structure, "consumers", &consumers);
  return structure;
}

GstStructure* to_structure(const ConsumerStats& stats) {
  GstStructure* const structure = gst_structure_new(
      "cudaring-consumer-stats", "connected", G_TYPE_BOOLEAN, gboolean{stats.connected}, nullptr);
  set(structure, "delivered", stats.delivered);
  set(structure, "dropped", stats.dropped);
  set(structure, "copied", stats.copied);
  set(structure, "reconnects", stats.reconnects);
  set(structure, "held", stats.held);
  set(structure, "latency_ns", stats.latency_ns);
  return structure;
}

}  // namespace cudaring::gst
