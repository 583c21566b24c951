#pragma once

#include <gst/cuda/gstcuda.h>
#include <string>
#include "base/enum_names.hpp"

#include <functional>

#include "cudaring/error.hpp"
#include "gst/camera/settings.hpp"

namespace cudaring::camera {

using State = SourceState;

struct CameraStatus {
  State state = State::connecting;
  std::string error;

  bool operator==(const CameraStatus&) const = default;
};

/// A camera's callbacks to its owner. They may run on any thread, and must not call the camera.
struct Hooks {
  /// Gives the CUDA context for frames on that GPU, where -1 is any.
  std::function<Ref<GstCudaContext>(int device)> cuda_context;
  std::function<void(const CameraStatus&)> on_status;  ///< Only when it changes.
  std::function<void(const std::string&)> on_warning;
  /// A fatal error, such as a GPU fault. Errors of the source are never fatal.
  std::function<void(const Error&)> on_failure;
};

}  // namespace cudaring::camera
