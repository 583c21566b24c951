#include "gst/gobject/properties.hpp"

#include "cudaring/packets.hpp"
#include "gst/metadata/caps.hpp"

namespace cudaring::gst {
namespace {

/// Puts each kind of Value in a GValue of the matching type.
struct ToGValue {
  GValue* to;

  void operator()(bool flag) const { g_value_set_boolean(g_value_init(to, G_TYPE_BOOLEAN), flag); }
  void operator()(uint32_t number) const {
    g_value_set_uint(g_value_init(to, G_TYPE_UINT), number);
  }
  void operator()(uint64_t number) const {
    g_value_set_uint64(g_value_init(to, G_TYPE_UINT64), number);
  }
  void operator()(int64_t number) const {
    g_value_set_int64(g_value_init(to, G_TYPE_INT64), number);
  }
  void operator()(double number) const {
    g_value_set_double(g_value_init(to, G_TYPE_DOUBLE), number);
  }
  void operator()(const std::string& text) const {
    g_value_set_string(g_value_init(to, G_TYPE_STRING), text.c_str());
  }
  void operator()(const std::vector<std::byte>& bytes) const {
    g_value_take_boxed(g_value_init(to, G_TYPE_BYTES), g_bytes_new(bytes.data(), bytes.size()));
  }
  // The structures' names are fixed: the stats nest only `copy_reasons` and `consumers`.
  void operator()(const Fields& fields, const char* name = "reasons") const {
    g_value_take_boxed(g_value_init(to, GST_TYPE_STRUCTURE), to_structure(name, fields));
  }
  void operator()(const std::vector<Fields>& list) const {
    gst_value_array_init(to, list.size());
    for (const Fields& fields : list) {
      GValue item = G_VALUE_INIT;
      ToGValue{&item}(fields, "consumer");
      gst_value_array_append_and_take_value(to, &item);
    }
  }
};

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

GParamSpec* device_spec(const char* blurb, GParamFlags flags) {
  return g_param_spec_int("cuda-device-id", "CUDA device ID", blurb, -1, G_MAXINT, -1, flags);
}

GParamSpec* memory_spec(GParamFlags flags) {
  static constexpr GEnumValue choices[] = {
      {0, "CUDA memory where there is a GPU, else host", "auto"},
      {1, "CUDA memory", "cuda"},
      {2, "Host memory", "host"},
      {}};
  static const GType type = enum_type("GstCudaRingMemory", choices);
  return g_param_spec_enum("memory", "Memory", "Where the ring's frames are kept", type, 0, flags);
}

GParamSpec* permissions_spec(GParamFlags flags) {
  return g_param_spec_uint("permissions", "Permissions",
                           "Mode of the socket, in octal with a leading 0: 0600 by default, "
                           "0660 to let the group in",
                           0, 0777, CUDARING_DEFAULT_PERMISSIONS, flags);
}

GParamSpec* allow_lossless_spec(GParamFlags flags) {
  return g_param_spec_boolean("allow-lossless", "Allow lossless",
                              "Admit lossless consumers, which can hold this pipeline up",
                              CUDARING_DEFAULT_ALLOW_LOSSLESS, flags);
}

GParamSpec* history_spec(double by_default, GParamFlags flags) {
  return g_param_spec_double(
      "history", "History",
      "Seconds kept, back to the keyframe before that (0 = from the newest keyframe on)", 0,
      most_seconds, by_default, flags);
}

GParamSpec* max_bytes_spec(GParamFlags flags) {
  return g_param_spec_uint64("max-bytes", "Most bytes",
                             "Bounds the history, and how far a lossless consumer may fall behind",
                             1, limits::history_bytes, CUDARING_DEFAULT_MAX_BYTES, flags);
}

GParamSpec* producer_stats_spec() {
  return g_param_spec_boxed("ring-stats", "Ring statistics",
                            "Frames, copies, slots, time paced, and each consumer's counters",
                            GST_TYPE_STRUCTURE, read_only);
}

GParamSpec* max_delay_spec(GParamFlags flags) {
  return g_param_spec_double("max-delay", "Maximum delay",
                             "Seconds that a lossless consumer may put a live stream behind before "
                             "it is dropped (0 = no limit)",
                             0, most_seconds, default_max_delay_s, flags);
}

GParamSpec* work_spec(const char* blurb) {
  return g_param_spec_uint("work", "Work", blurb, 0, 60'000'000, 0, set_when_stopped);
}

GParamSpec* seconds_spec(const char* name, const char* nick, const char* blurb) {
  return g_param_spec_double(name, nick, blurb, 0, most_seconds, 0, set_when_stopped);
}

Timeout from_seconds(double seconds) {
  return std::chrono::round<Timeout>(std::chrono::duration<double>(seconds));
}

void add_pad(gpointer klass, GstPadDirection direction, const Ref<GstCaps>& caps) {
  GST_MINI_OBJECT_FLAG_SET(caps.get(), GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  gst_element_class_add_pad_template(GST_ELEMENT_CLASS(klass),
                                     gst_pad_template_new(direction == GST_PAD_SRC ? "src" : "sink",
                                                          direction, GST_PAD_ALWAYS, caps.get()));
}

void add_video_pad(gpointer klass, GstPadDirection direction) {
  add_pad(klass, direction, all_caps(Memory::cuda));
}

void add_any_pad(gpointer klass, GstPadDirection direction) {
  add_pad(klass, direction, Ref(gst_caps_new_any()));
}

GstStructure* to_structure(const char* name, const Fields& fields) {
  GstStructure* const structure = gst_structure_new_empty(name);
  for (const Field& field : fields) {
    GValue value = G_VALUE_INIT;
    std::visit(ToGValue{&value}, field.value);
    gst_structure_take_value(structure, field.name.c_str(), &value);
  }
  return structure;
}

}  // namespace cudaring::gst
