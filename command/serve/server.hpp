#pragma once

#include "gst/camera/camera.hpp"
#include "serve/configuration.hpp"

namespace cudaring::command {

/// Runs the cameras of a configuration, and logs their states. A camera's failure that cannot be
/// mended, such as a fatal fault of the GPU, ends the process with an error. For one thread.
class Server {
 public:
  /// It keeps the rings of every camera that keeps its address.
  /// @throws Error If any camera cannot start, as when another server has its rings. Nothing has
  ///     changed then.
  void change_to(Configuration configuration);

  /// Ends every ring, whatever the sources and the decoders are doing.
  void end_rings();
  void remove_all();

  [[nodiscard]] std::string summary() const;

 private:
  using Cameras = std::map<std::string, std::unique_ptr<camera::Camera>>;

  [[nodiscard]] camera::Hooks hooks_for(const std::string& name);
  [[nodiscard]] gst::Ref<GstCudaContext> cuda_context(int device);

  std::map<int, gst::Ref<GstCudaContext>> contexts_;  // The cameras of one GPU share one.
  std::filesystem::path folder_;
  Cameras cameras_;  // By their names.
};

}  // namespace cudaring::command
