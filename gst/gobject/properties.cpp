#include "gst/gobject/properties.hpp"

#include "gst/gobject/element.hpp"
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

void add_pad(gpointer klass, GstPadDirection direction, const Ref<GstCaps>& caps) {
  GST_MINI_OBJECT_FLAG_SET(caps.get(), GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  gst_element_class_add_pad_template(GST_ELEMENT_CLASS(klass),
                                     gst_pad_template_new(direction == GST_PAD_SRC ? "src" : "sink",
                                                          direction, GST_PAD_ALWAYS, caps.get()));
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

GParamSpec* seconds_spec(const char* name, const char* nick, const char* blurb) {
  return g_param_spec_double(name, nick, blurb, 0, 1e9, 0, set_when_stopped);
}

Timeout from_seconds(double seconds) {
  return std::chrono::round<Timeout>(std::chrono::duration<double>(seconds));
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
