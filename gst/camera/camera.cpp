// cudaringcamera.
//
//   gst-launch-1.0 cudaringcamera uri=rtsp://10.0.0.5/stream address=/run/cameras/door history=30
#include <gst/base/gstbasesink.h>

#include <array>
#include <memory>

#include "gst/camera/supervisor.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/element.hpp"
#include "gst/gobject/properties.hpp"

namespace cudaring::gst {
namespace {

constexpr GEnumValue transports[] = {
    {0, "Within the RTSP connection, so that nothing is lost", "tcp"},
    {1, "In datagrams of their own", "udp"},
    {}};

struct CameraSettings : CameraSource {
  std::string address;
};

class Camera final : public Element<Camera, CameraSettings, GstBin, GstBinClass> {
 public:
  explicit Camera(GstBin* bin)
      : Element(bin),
        sinks_{add_sink(sink_type(), "pictures"), add_sink(packet_sink_type(), "video"),
               add_sink(packet_sink_type(), "audio")} {
    GST_OBJECT_FLAG_SET(bin, GST_ELEMENT_FLAG_SOURCE);  // So that a pipeline's EOS comes here.
  }

  static void describe(GstBinClass* klass);

 private:
  static void add_properties(GstBinClass* klass);
  static void add_sinks_property(GstBinClass* klass, GType sink, const char* name);

  Ref<GstElement> add_sink(GType type, const char* name) {
    auto* const sink =
        GST_ELEMENT_CAST(g_object_new(type, "name", name, "sync", FALSE, "async", FALSE, nullptr));
    gst_bin_add(object(), sink);
    return Ref<GstElement>::share(sink);
  }

  [[nodiscard]] std::array<GstElement*, 3> each_sink() const {
    return {sinks_.pictures.get(), sinks_.video.get(), sinks_.audio.get()};
  }

  GstStateChangeReturn change_state(GstStateChange transition) {
    if (transition == GST_STATE_CHANGE_READY_TO_PAUSED) prepare();
    if (transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED) disconnect();
    const GstStateChangeReturn result = parent_element()->change_state(element(), transition);
    if (result == GST_STATE_CHANGE_FAILURE) return result;
    if (transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING) connect();
    if (transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED) report("stopped", "");
    if (GST_STATE_TRANSITION_NEXT(transition) != GST_STATE_PAUSED) return result;
    return GST_STATE_CHANGE_NO_PREROLL;
  }

  void prepare() {
    const CameraSettings given = settings();
    if (given.uri.empty())
      fail(ErrorCode::invalid_argument, "The camera has no uri. Give it one, or a file's path");
    check_scheme(given.uri);
    g_object_set(sinks_.pictures.get(), "address", given.address.c_str(), nullptr);
    g_object_set(sinks_.video.get(), "address", (given.address + ".video").c_str(), nullptr);
    g_object_set(sinks_.audio.get(), "address", (given.address + ".audio").c_str(), nullptr);
  }

  void connect() {
    report("connecting", "");
    const Lock lock(mutex_);
    supervisor_ = std::make_unique<CameraSupervisor>(
        element(), sinks_, settings(),
        [this](std::string_view state, const std::string& error) { report(state, error); });
  }

  void disconnect() {
    std::unique_ptr<CameraSupervisor> ending;  // Its thread may need the lock.
    const Lock lock(mutex_);
    ending = std::move(supervisor_);
  }

  void reconnect() {
    const Lock lock(mutex_);
    if (supervisor_) supervisor_->switch_to(settings());
  }

  gboolean send_event(GstEvent* event) {
    if (GST_EVENT_TYPE(event) != GST_EVENT_EOS)
      return parent_element()->send_event(element(), event);
    const Ref end(event);
    disconnect();
    for (GstElement* const sink : each_sink())
      gst_pad_send_event(GST_BASE_SINK_PAD(sink), Ref(end).release());
    return TRUE;
  }

  /// The rings count each error. The bus gets only those that say something new.
  void report(std::string_view state_name, const std::string& error) {
    const std::string state(state_name);
    for (GstElement* const sink : each_sink())
      g_signal_emit_by_name(sink, "report-source", state.c_str(), error.c_str());
    {
      const Lock lock(mutex_);
      if (std::exchange(last_report_, state + error) == state + error) return;
    }
    GstStructure* const news =
        to_structure("cudaring-camera", {{"address", printable(settings().address)},
                                         {"state", state},
                                         {"error", printable(error)}});
    GST_CAT_INFO_OBJECT(cudaring_debug, object(), "%" GST_PTR_FORMAT, news);
    gst_element_post_message(element(), gst_message_new_element(GST_OBJECT_CAST(object()), news));
  }

  const CameraSinks sinks_;
  Mutex mutex_;
  std::unique_ptr<CameraSupervisor> supervisor_ GUARDED_BY(mutex_);  // In PLAYING.
  std::string last_report_ GUARDED_BY(mutex_);
};

void Camera::describe(GstBinClass* klass) {
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring camera", "Generic/Bin",
      "Keeps a camera connected, and shares its pictures, its video and its sound", authors);
  element_class->change_state = Virtual<&Camera::change_state>::call;
  element_class->send_event = Virtual<&Camera::send_event>::call;
  add_properties(klass);
}

void Camera::add_properties(GstBinClass* klass) {
  const auto show_uri = [](const std::string& uri) {
    return uri.empty() ? uri : hide_passwords(parse_location(uri).uri);
  };
  add_secret(klass, &CameraSettings::uri, show_uri,
             g_param_spec_string("uri", "URI",
                                 "The camera's URI, or a file's path. Reading it gives no password",
                                 nullptr, set_any_time),
             &Camera::reconnect);
  add_secret(
      klass, &CameraSettings::password,
      [](const std::string& password) -> std::string { return password.empty() ? "" : "***"; },
      g_param_spec_string("password", "Password",
                          "For the URI's user, in place of the URI's own. It cannot be read back",
                          nullptr, set_any_time),
      &Camera::reconnect);
  add_setting(klass, &CameraSettings::transport,
              g_param_spec_enum("transport", "Transport", "How the packets of rtsp:// travel",
                                enum_type("GstCudaRingTransport", transports), 0, set_any_time),
              &Camera::reconnect);
  add_setting(
      klass, &CameraSettings::timeout_s,
      g_param_spec_double("timeout", "Timeout", "Seconds of silence after which it connects afresh",
                          0.1, 3600, 3, set_any_time),
      &Camera::reconnect);
  add_setting(klass, &CameraSettings::address, address_spec());
  for (const char* const name : {"history", "max-bytes"})
    add_sinks_property(klass, packet_sink_type(), name);
  for (const char* const name :
       {"memory", "cuda-device-id", "permissions", "allow-lossless", "ring-stats"})
    add_sinks_property(klass, sink_type(), name);
}

/// Adds a property of that type of sink. It is set on each sink that has it, and read from the
/// first.
void Camera::add_sinks_property(GstBinClass* klass, GType sink, const char* name) {
  const auto get = [name](Camera& self, GValue* value) {
    const auto sinks = self.each_sink();
    GstElement* const first =
        *std::ranges::find_if(sinks, [&](GstElement* one) { return has_property(one, name); });
    g_object_get_property(G_OBJECT(first), name, value);
  };
  const auto set = [name](Camera& self, const GValue* value) {
    for (GstElement* const one : self.each_sink()) {
      if (has_property(one, name)) g_object_set_property(G_OBJECT(one), name, value);
    }
  };
  GParamSpec* const spec =
      g_object_class_find_property(G_OBJECT_CLASS(g_type_class_ref(sink)), name);
  add_property(klass, g_param_spec_override(name, spec), get,
               (spec->flags & G_PARAM_WRITABLE) != 0 ? std::function(set) : nullptr);
}

}  // namespace

GType camera_type() {
  static const GType type = Camera::register_type(GST_TYPE_BIN, "GstCudaRingCamera");
  return type;
}

}  // namespace cudaring::gst
