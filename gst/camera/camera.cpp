#include "gst/camera/camera.hpp"

#include "cudaring/gpu.hpp"
#include "gst/camera/connector.hpp"

namespace cudaring::camera {
namespace {

/// Many times what an RTSP TEARDOWN takes, even if the camera does not answer it.
constexpr std::chrono::seconds time_to_disconnect{3};

Settings checked(Settings settings) {
  check_settings(settings);
  return settings;
}

}  // namespace

Camera::Camera(const Settings& settings, const Hooks& hooks)
    : hooks_(hooks),
      settings_(checked(settings)),
      rings_(std::make_unique<CameraRings>(settings, context_for(settings), hooks)) {
  if (settings.memory != gst::MemoryChoice::automatic || gst::have_gpu()) return;
  if (const std::string warning = gpu_fallback_warning(); !warning.empty())
    hooks.on_warning(warning);
}

Camera::~Camera() {
  never_throw([&] {
    close();
    const Deadline deadline(time_to_disconnect);
    for (const auto& connector : retired_) {
      if (!connector->wait_until_ended(deadline))
        hooks_.on_warning("Its source is stuck, and is left behind");
    }
  });
}

Ref<GstCudaContext> Camera::context_for(const Settings& settings) const {
  const bool on_gpu = settings.memory == gst::MemoryChoice::automatic
                          ? gst::have_gpu()
                          : settings.memory == gst::MemoryChoice::cuda;
  return on_gpu ? hooks_.cuda_context(settings.cuda_device_id) : Ref<GstCudaContext>();
}

void Camera::connect() {
  if (is_closed_) return;
  retire_connector();
  rings_->report_source({State::connecting});
  connector_ = std::make_unique<Connector>(settings_, *rings_,
                                           retired_.empty() ? nullptr : retired_.back().get());
}

void Camera::disconnect() {
  if (!connector_) return;
  retire_connector();
  rings_->report_source({State::stopped});
}

void Camera::retire_connector() {
  std::erase_if(retired_,
                [](const auto& old) { return old->wait_until_ended(Deadline(Timeout(0))); });
  if (!connector_) return;
  connector_->stop();
  rings_->end_pictures();
  retired_.push_back(std::move(connector_));
}

void Camera::check_change(const Settings& settings) const {
  (void)context_for(checked(settings));
}

void Camera::change(const Settings& settings) {
  rings_->change(settings, context_for(checked(settings)));
  const ConnectionSettings old = std::exchange(settings_, settings);
  if (connector_ && old != static_cast<const ConnectionSettings&>(settings)) connect();
}

void Camera::close() {
  disconnect();
  is_closed_ = true;
  rings_->close();
}

ProducerStats Camera::stats() const {
  return rings_->stats();
}

}  // namespace cudaring::camera
