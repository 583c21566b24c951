#include "serve/running_camera.hpp"

#include <atomic>
#include <future>
#include <thread>

#include "gst/gobject/messages.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

using gst::Ref;

constexpr const char* cuda_context_type = "gst.cuda.context";

/// Many times what a camera's goodbye takes, even if it goes unanswered.
constexpr std::chrono::seconds time_to_disconnect{3};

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

/// Says what the pipeline's messages say, and remembers an error.
struct RunningCamera::Log {
  void handle(GstMessage* message) {
    if (closed) return;  // Another camera may have the name by now.
    if (gst_message_has_name(message, "cudaring-camera")) {
      const GstStructure* const news = gst_message_get_structure(message);
      const std::string error = gst_structure_get_string(news, "error");
      say(fmt::format("{}: {}{}", name, gst_structure_get_string(news, "state"),
                      error.empty() ? "" : ": " + error));
    } else if (message->type == GST_MESSAGE_WARNING) {
      say(name + ": " + gst::Complaint(message).text);
    } else if (message->type == GST_MESSAGE_ERROR && !failed.exchange(true)) {
      const std::string error = gst::Complaint(message).text;
      if (started) {
        say(name + ": its rings start afresh: " + error);
      } else {
        start_error = error;
      }
    }
  }

  explicit Log(std::string camera) : name(std::move(camera)) {}

  const std::string name;
  std::atomic<bool> started = false;
  std::atomic<bool> failed = false;
  std::atomic<bool> closed = false;
  std::string start_error;
};

RunningCamera::RunningCamera(std::string name, Properties properties, CudaContexts& contexts)
    : log_(std::make_shared<Log>(std::move(name))),
      properties_(std::move(properties)),
      pipeline_(gst::make_element("pipeline", log_->name.c_str())),
      camera_(gst::make_element("cudaringcamera")) {
  for (const auto& [property, value] : properties_) set(camera_, property, properties_);
  gst::add_chain(pipeline_.get(), {camera_});
  gst::on_messages(pipeline_.get(), [log = log_](GstMessage* message) { log->handle(message); });

  gint device = 0;
  g_object_get(camera_.get(), "cuda-device-id", &device, nullptr);
  Ref<GstContext>& context = contexts[std::max(device, 0)];
  if (context) gst_element_set_context(pipeline_.get(), context.get());
  if (gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE) {
    gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
    fail(ErrorCode::address, "{}: {}", log_->name, log_->start_error);
  }
  if (!context) context = Ref(gst_element_get_context(pipeline_.get(), cuda_context_type));
  log_->started = true;
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
}

RunningCamera::~RunningCamera() {
  never_throw([&] {
    if (!reach(GST_STATE_NULL)) end_rings();
  });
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
  if (!reach(GST_STATE_PAUSED)) return false;
  properties_ = properties;
  for (const auto& [property, value] : differing) set(camera_, property, properties_);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
  return true;
}

bool RunningCamera::has_failed() const {
  return log_->failed;
}

void RunningCamera::end_rings() {
  log_->closed = true;
  // The camera's children are its sinks, which can stop without it.
  for (const GList* child = GST_BIN_CHILDREN(camera_.get()); child; child = child->next) {
    gst_element_set_locked_state(GST_ELEMENT_CAST(child->data), TRUE);
    gst_element_set_state(GST_ELEMENT_CAST(child->data), GST_STATE_NULL);
  }
}

/// False if the pipeline takes too long to reach that state, and is left behind.
bool RunningCamera::reach(GstState state) {
  std::packaged_task change(
      [pipeline = pipeline_, state] { gst_element_set_state(pipeline.get(), state); });
  const std::future<void> done = change.get_future();
  std::thread thread(std::move(change));
  if (!is_stuck_ && done.wait_for(time_to_disconnect) == std::future_status::ready) {
    thread.join();
    return true;
  }
  thread.detach();
  if (!std::exchange(is_stuck_, true))
    say(log_->name + ": its source is stuck, and is left behind");
  return false;
}

}  // namespace cudaring::command
