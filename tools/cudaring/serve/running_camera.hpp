#pragma once

#include <memory>

#include "gst/gobject/factories.hpp"
#include "serve/configuration.hpp"

namespace cudaring::command {

/// The CUDA context that the cameras of each GPU share, by the GPU's index.
using CudaContexts = std::map<int, gst::Ref<GstContext>>;

/// A cudaringcamera, in a pipeline of its own so that it starts, stops and fails alone. It logs how
/// it fares.
///
/// Its source can be stuck, as in a file on a dead mount or in a busy GPU's driver. The pipeline is
/// then left behind with a thread that goes on waiting for it.
class RunningCamera {
 public:
  /// @throws Error If its rings cannot start.
  RunningCamera(std::string name, Properties properties, CudaContexts& contexts);
  RunningCamera(const RunningCamera&) = delete;
  RunningCamera& operator=(const RunningCamera&) = delete;
  ~RunningCamera();

  [[nodiscard]] const Properties& properties() const { return properties_; }

  /// Takes on those properties, and keeps its rings. False if it needs new ones.
  bool change_to(const Properties& properties);

  /// Whether one of its rings has failed. What the camera itself does wrong never counts.
  [[nodiscard]] bool has_failed() const;

  /// Ends its rings at once, whatever its source is doing. It logs nothing more.
  void end_rings();

 private:
  struct Log;

  bool reach(GstState state);

  const std::shared_ptr<Log> log_;  // The pipeline has a share, since it may outlive this object.
  Properties properties_;
  const gst::Ref<GstElement> pipeline_;
  const gst::Ref<GstElement> camera_;
  bool is_stuck_ = false;
};

}  // namespace cudaring::command
