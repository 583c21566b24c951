#pragma once

#include "gst/camera/camera.hpp"
#include "serve/configuration.hpp"

namespace cudaring::command {

/// Runs a configuration's cameras, and logs their states. An unrecoverable failure, such as a fatal
/// GPU fault, exits the process with an error. Not thread-safe.
class Server {
 public:
  /// Applies the configuration. A camera whose address is unchanged keeps its rings.
  /// @throws Error If any camera cannot start, as when another server has its rings. Nothing has
  ///     changed then.
  void change_to(Configuration configuration);

  /// Closes every camera's rings in parallel, whatever the sources and the decoders are doing.
  void end_rings();
  void remove_all();

  [[nodiscard]] std::string summary() const;

 private:
  using Cameras = std::map<std::string, std::unique_ptr<camera::Camera>>;

  [[nodiscard]] camera::Hooks hooks_for(const std::string& name);
  [[nodiscard]] gst::Ref<GstCudaContext> cuda_context(int device);

  std::map<int, gst::Ref<GstCudaContext>> contexts_;  // One per GPU, shared by its cameras.
  std::filesystem::path folder_;
  Cameras cameras_;  // By their names.
};

}  // namespace cudaring::command
