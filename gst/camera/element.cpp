// cudaringcamera.
//
//   gst-launch-1.0 cudaringcamera uri=rtsp://10.0.0.5/stream address=/run/cameras/door history=30
#include "gst/gobject/element.hpp"
#include "gst/camera/camera.hpp"
#include "gst/camera/source/location.hpp"
#include "gst/elements.hpp"
#include "gst/memory/cuda_context.hpp"

namespace cudaring::gst {
namespace {

constexpr GEnumValue transports[] = {
    {0, "Within the RTSP connection, so that nothing is lost", "tcp"},
    {1, "In datagrams of their own", "udp"},
    {}};

class CameraElement final : public Element<CameraElement, camera::Settings, GstBin, GstBinClass> {
 public:
  explicit CameraElement(GstBin* bin) : Element(bin), context_(element()) {
    // The flags make a pipeline send its EOS to this element, and wait for this element's EOS.
    GST_OBJECT_FLAG_SET(bin, GST_ELEMENT_FLAG_SOURCE | GST_ELEMENT_FLAG_SINK);
  }

  static void describe(GstBinClass* klass);

 private:
  static void add_properties(GstBinClass* klass);

  GstStateChangeReturn change_state(GstStateChange transition) {
    if (transition == GST_STATE_CHANGE_READY_TO_PAUSED) open();
    if (transition == GST_STATE_CHANGE_PLAYING_TO_PAUSED) control(&camera::Camera::disconnect);
    if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) close();
    if (transition == GST_STATE_CHANGE_READY_TO_NULL) context_.clear();
    const GstStateChangeReturn result = parent_element()->change_state(element(), transition);
    if (result == GST_STATE_CHANGE_FAILURE) return result;
    if (transition == GST_STATE_CHANGE_PAUSED_TO_PLAYING) control(&camera::Camera::connect);
    if (GST_STATE_TRANSITION_NEXT(transition) != GST_STATE_PAUSED) return result;
    return GST_STATE_CHANGE_NO_PREROLL;
  }

  void open() {
    const camera::Settings given = settings();
    auto opened = std::make_shared<camera::Camera>(
        given, camera::Hooks{
                   .cuda_context = [this](int device) { return context_.ensure(device); },
                   .on_status = std::bind_front(&CameraElement::post_status, this, given.address),
                   .on_warning = [this](const std::string& text) { post_warning(element(), text); },
                   .on_failure =
                       [this](const Error& error) {
                         post(element(), GST_MESSAGE_ERROR, GST_RESOURCE_ERROR,
                              GST_RESOURCE_ERROR_FAILED, error.what());
                       }});
    const Lock lock(mutex_);
    camera_ = std::move(opened);
  }

  void close() {
    control(&camera::Camera::close);
    std::shared_ptr<camera::Camera> closed;  // Destroyed after the unlock.
    const Lock lock(mutex_);
    closed = std::move(camera_);
    if (closed) last_stats_ = closed->stats();
  }

  void control(const std::function<void(camera::Camera&)>& action) {
    const Lock controlling(controlling_);
    Lock lock(mutex_);
    const std::shared_ptr<camera::Camera> running = camera_;
    lock.unlock();
    if (running) action(*running);
  }

  void apply_settings() try {
    control([&](camera::Camera& running) {
      camera::Settings wanted = settings();
      wanted.address = running.settings().address;
      running.change(wanted);
    });
  } catch (...) {
    post_current_exception(element());
  }

  void set_context(GstContext* context) {
    context_.offer(context);
    parent_element()->set_context(element(), context);
  }

  gboolean send_event(GstEvent* event) {
    if (GST_EVENT_TYPE(event) != GST_EVENT_EOS)
      return parent_element()->send_event(element(), event);
    const Ref end(event);
    control(&camera::Camera::close);
    GstMessage* const ended = gst_message_new_eos(GST_OBJECT_CAST(object()));
    gst_message_set_seqnum(ended, gst_event_get_seqnum(event));
    return gst_element_post_message(element(), ended);
  }

  void post_status(const std::string& address, const camera::CameraStatus& status) {
    GstStructure* const news =
        to_structure("cudaring-camera", {{"address", printable(address)},
                                         {"state", std::string(name_of(status.state))},
                                         {"error", printable(status.error)}});
    GST_CAT_INFO_OBJECT(cudaring_debug, object(), "%" GST_PTR_FORMAT, news);
    gst_element_post_message(element(), gst_message_new_element(GST_OBJECT_CAST(object()), news));
  }

  [[nodiscard]] ProducerStats stats() const {
    const Lock lock(mutex_);
    return camera_ ? camera_->stats() : last_stats_;
  }

  SharedContext context_;
  Mutex controlling_;  // Taken before `mutex_`. Reading the statistics needs only `mutex_`.
  mutable Mutex mutex_;
  std::shared_ptr<camera::Camera> camera_ GUARDED_BY(mutex_);  // In PAUSED and PLAYING.
  ProducerStats last_stats_ GUARDED_BY(mutex_);
};

void CameraElement::describe(GstBinClass* klass) {
  GstElementClass* const element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_set_static_metadata(
      element_class, "cudaring camera", "Generic/Bin",
      "Keeps a camera connected, and shares its frames, its video and its audio", authors);
  element_class->change_state = Virtual<&CameraElement::change_state>::call;
  element_class->set_context = Virtual<&CameraElement::set_context>::call;
  element_class->send_event = Virtual<&CameraElement::send_event>::call;
  add_properties(klass);
}

void CameraElement::add_properties(GstBinClass* klass) {
  using camera::Settings;
  const Settings defaults;
  const auto add = [klass](auto member, GParamSpec* spec) {
    add_setting(klass, member, spec, &CameraElement::apply_settings);
  };
  const auto text_spec = [](const char* name, const char* nick, const char* blurb) {
    return g_param_spec_string(name, nick, blurb, nullptr, set_any_time);
  };
  add_secret(
      klass, &Settings::uri, camera::redacted_uri,
      text_spec("uri", "URI", "The camera's URI, or a file's path. Reading it gives no secret"),
      &CameraElement::apply_settings);
  add_secret(
      klass, &Settings::password,
      [](const std::string& password) -> std::string { return password.empty() ? "" : "***"; },
      text_spec("password", "Password",
                "For the URI's user, in place of the URI's own. It cannot be read back"),
      &CameraElement::apply_settings);
  add(&Settings::transport,
      g_param_spec_enum("transport", "Transport", "How the packets of rtsp:// travel",
                        enum_type("GstCudaRingTransport", transports), 0, set_any_time));
  add(&Settings::timeout_s,
      g_param_spec_double("timeout", "Timeout", "Seconds of silence after which it connects afresh",
                          camera::least_timeout_s, camera::most_timeout_s, defaults.timeout_s,
                          set_any_time));
  add(&Settings::tls_ca_file,
      text_spec("tls-ca-file", "TLS authorities", "A PEM file of authorities to trust"));
  add(&Settings::tls_fingerprint,
      text_spec("tls-fingerprint", "TLS fingerprint", "The SHA-256 of a certificate to trust"));
  add(&Settings::caps,
      text_spec("caps", "Caps", "What to ask of a raw source, such as a USB camera"));
  add(&Settings::rotate,
      g_param_spec_uint("rotate", "Rotate", "0, 90, 180 or 270 degrees, clockwise", 0, 270, 0,
                        set_any_time));
  add(&Settings::history_s, history_spec(defaults.history_s, set_any_time));
  add(&Settings::max_bytes, max_bytes_spec(set_any_time));
  add(&Settings::max_delay_s, max_delay_spec(set_any_time));
  add(&Settings::memory, memory_spec(set_any_time));
  add(&Settings::cuda_device_id,
      device_spec("The GPU that the frames are on (-1 = that of the pipeline's CUDA context)",
                  set_any_time));
  add(&Settings::permissions, permissions_spec(set_any_time));
  add(&Settings::allow_lossless, allow_lossless_spec(set_any_time));
  add_setting(klass, &Settings::address, address_spec());
  add_reading(
      klass,
      [](CameraElement& self, GValue* value) {
        g_value_take_boxed(value, to_structure("cudaring-producer-stats", to_fields(self.stats())));
      },
      producer_stats_spec());
}

}  // namespace

GType camera_type() {
  static const GType type = CameraElement::register_type(GST_TYPE_BIN, "GstCudaRingCamera");
  return type;
}

}  // namespace cudaring::gst
