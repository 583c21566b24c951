#include "serve/running_camera.hpp"

#include "gst/gobject/messages.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

using gst::Ref;

constexpr const char* cuda_context_type = "gst.cuda.context";

/// GObject converts a number to the property's own type.
struct ToGValue {
  GValue* to;

  void operator()(bool flag) const { g_value_set_boolean(g_value_init(to, G_TYPE_BOOLEAN), flag); }
  void operator()(int64_t number) const {
    g_value_set_int64(g_value_init(to, G_TYPE_INT64), number);
  }
  void operator()(double number) const {
    g_value_set_double(g_value_init(to, G_TYPE_DOUBLE), number);
  }
  void operator()(const std::string& text) const {
    g_value_set_string(g_value_init(to, G_TYPE_STRING), text.c_str());
  }
};

GParamSpec* spec_of(const Ref<GstElement>& element, const std::string& name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(element.get()), name.c_str());
}

/// To its default, if it is not among `properties`.
void set(const Ref<GstElement>& element, const std::string& name, const Properties& properties) {
  g_auto(GValue) value = G_VALUE_INIT;
  const bool is_given = properties.contains(name);
  if (is_given) std::visit(ToGValue{&value}, properties.at(name));
  g_object_set_property(G_OBJECT(element.get()), name.c_str(),
                        is_given ? &value : g_param_spec_get_default_value(spec_of(element, name)));
}

}  // namespace

RunningCamera::RunningCamera(std::string name, Properties properties, CudaContexts& contexts)
    : name_(std::move(name)),
      properties_(std::move(properties)),
      pipeline_(gst::make_element("pipeline", name_.c_str())),
      camera_(gst::make_element("cudaringcamera")) {
  for (const auto& [property, value] : properties_) set(camera_, property, properties_);
  gst::add_chain(pipeline_.get(), {camera_});
  gst::on_messages(pipeline_.get(), [this](GstMessage* message) { handle(message); });

  gint device = 0;
  g_object_get(camera_.get(), "cuda-device-id", &device, nullptr);
  Ref<GstContext>& context = contexts[std::max(device, 0)];
  if (context) gst_element_set_context(pipeline_.get(), context.get());
  if (gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE) {
    stop();
    fail(ErrorCode::address, "{}: {}", name_, start_error_);
  }
  if (!context) context = Ref(gst_element_get_context(pipeline_.get(), cuda_context_type));
  started_ = true;
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

RunningCamera::~RunningCamera() {
  stop();
}

void RunningCamera::stop() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
}

bool RunningCamera::change_to(const Properties& properties) {
  Properties differing;
  std::ranges::set_symmetric_difference(properties_, properties,
                                        std::inserter(differing, differing.end()));
  const auto is_mutable = [&](const auto& entry) {
    return (spec_of(camera_, entry.first)->flags & GST_PARAM_MUTABLE_PLAYING) != 0;
  };
  if (!std::ranges::all_of(differing, is_mutable)) return false;

  // Were they set one by one while it plays, a new password could be sent to the old host.
  if (!differing.empty()) gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED);
  properties_ = properties;
  for (const auto& [property, value] : differing) set(camera_, property, properties_);
  if (!differing.empty()) gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
  return true;
}

void RunningCamera::append_sinks(gst::Elements& sinks) const {
  for (const GList* child = GST_BIN_CHILDREN(camera_.get()); child; child = child->next)
    sinks.push_back(Ref<GstElement>::share(GST_ELEMENT_CAST(child->data)));
}

void RunningCamera::handle(GstMessage* message) {
  if (gst_message_has_name(message, "cudaring-camera")) {
    const GstStructure* const news = gst_message_get_structure(message);
    const std::string error = gst_structure_get_string(news, "error");
    say(fmt::format("{}: {}{}", name_, gst_structure_get_string(news, "state"),
                    error.empty() ? "" : ": " + error));
  } else if (message->type == GST_MESSAGE_WARNING) {
    say(name_ + ": " + gst::Complaint(message).text);
  } else if (message->type == GST_MESSAGE_ERROR && !failed_.exchange(true)) {
    const std::string error = gst::Complaint(message).text;
    if (started_) {
      say(name_ + ": its rings start afresh: " + error);
    } else {
      start_error_ = error;
    }
  }
}

}  // namespace cudaring::command
