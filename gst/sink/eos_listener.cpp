#include "gst/sink/eos_listener.hpp"

namespace cudaring::gst {
namespace {

struct ListenerInstance {
  GstElement parent;
  gint heard;
};

gint* heard_by(GstElement* element) {
  return &reinterpret_cast<ListenerInstance*>(element)->heard;
}

gboolean send_event(GstElement* element, GstEvent* event) noexcept {
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) g_atomic_int_set(heard_by(element), TRUE);
  gst_event_unref(event);
  return TRUE;  // Otherwise the pipeline reports that the event failed.
}

GType listener_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_ELEMENT, "GstCudaRingEosListener", sizeof(GstElementClass),
      [](gpointer klass, gpointer) { GST_ELEMENT_CLASS(klass)->send_event = send_event; },
      sizeof(ListenerInstance), nullptr, GTypeFlags{});
  return type;
}

}  // namespace

EosListener::EosListener(GstElement* sink)
    : element_(GST_ELEMENT_CAST(gst_object_ref_sink(g_object_new(listener_type(), nullptr)))) {
  GST_OBJECT_FLAG_SET(element_.get(), GST_ELEMENT_FLAG_SOURCE);
  gst_element_set_locked_state(element_.get(), TRUE);
  const Ref<GstObject> top = top_level_of(sink);
  if (GST_IS_BIN(top.get())) gst_bin_add(GST_BIN_CAST(top.get()), element_.get());
}

EosListener::~EosListener() {
  if (const Ref bin(gst_element_get_parent(element_.get())); bin) {
    gst_bin_remove(GST_BIN_CAST(bin.get()), element_.get());
  }
}

bool EosListener::heard() const {
  return g_atomic_int_get(heard_by(element_.get())) != FALSE;
}

}  // namespace cudaring::gst
