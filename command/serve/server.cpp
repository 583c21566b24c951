#include "serve/server.hpp"

#include <future>

#include "base/fail.hpp"
#include "gst/memory/cuda_context.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;

/// Runs `action` on all cameras in parallel, since each may wait for the GPU or for its source.
void in_parallel(auto& cameras, const auto& action) {
  std::vector<std::future<void>> runs;  // Their destructors wait.
  runs.reserve(cameras.size());
  for (auto& entry : cameras)
    runs.push_back(std::async(std::launch::async, action, std::ref(entry.second)));
}

void destroy(auto& cameras) {
  in_parallel(cameras, [](std::unique_ptr<camera::Camera>& camera) { camera.reset(); });
  cameras.clear();
}

}  // namespace

void Server::change_to(Configuration configuration) {
  std::error_code error;
  fs::create_directories(configuration.folder, error);
  if (error) {
    fail(ErrorCode::address, "Cannot make the folder {}: {}", configuration.folder.string(),
         error.message());
  }
  const bool keeps_folder = fs::equivalent(folder_, configuration.folder, error);

  // First do everything that can fail.
  Cameras next;
  for (auto& [name, settings] : configuration.cameras) {
    try {
      if (keeps_folder && cameras_.contains(name)) {
        settings.address = cameras_[name]->settings().address;  // Keep the old spelling.
        cameras_[name]->check_change(settings);
      } else {
        next[name] = std::make_unique<camera::Camera>(settings, hooks_for(name));
      }
    } catch (const Error& cause) {
      fail(cause.code(), "{}: {}", name, cause.what());
    }
  }

  for (const auto& [name, settings] : configuration.cameras) {
    if (next.contains(name)) {
      next[name]->connect();
    } else {
      camera::Camera& kept = *next.insert(cameras_.extract(name)).position->second;
      if (kept.settings() != settings) kept.change(settings);
    }
  }
  folder_ = configuration.folder;
  std::swap(cameras_, next);
  destroy(next);
}

void Server::end_rings() {
  in_parallel(cameras_, [](const std::unique_ptr<camera::Camera>& camera) { camera->close(); });
}

void Server::remove_all() {
  destroy(cameras_);
}

std::string Server::summary() const {
  return fmt::format("{} camera{} in {}", cameras_.size(), cameras_.size() == 1 ? "" : "s",
                     folder_.string());
}

camera::Hooks Server::hooks_for(const std::string& name) {
  return {.cuda_context = [this](int device) { return cuda_context(device); },
          .on_status =
              [name](const camera::CameraStatus& status) {
                say(fmt::format("{}: {}{}{}", name, name_of(status.state),
                                status.error.empty() ? "" : ": ", status.error));
              },
          .on_warning = [name](const std::string& text) { say(name + ": " + text); },
          // Exit without closing the rings, so that consumers see a loss and wait for a restart.
          .on_failure =
              [name](const Error& error) {
                say(fmt::format("cudaring: The server has to be restarted. {}: {}", name,
                                error.what()));
                std::_Exit(1);
              }};
}

gst::Ref<GstCudaContext> Server::cuda_context(int device) {
  gst::Ref<GstCudaContext>& context = contexts_[std::max(device, 0)];
  if (context) return context;
  gst::load_cuda(device);
  context = gst::Ref(gst_cuda_context_new(std::max(device, 0)));
  if (!context) fail(ErrorCode::cuda, "GStreamer could not create a CUDA context");
  return context;
}

}  // namespace cudaring::command
