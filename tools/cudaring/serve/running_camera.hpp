#pragma once

#include <atomic>

#include "gst/gobject/factories.hpp"
#include "serve/configuration.hpp"

namespace cudaring::command {

/// The CUDA context that the cameras of each GPU share, by the GPU's index.
using CudaContexts = std::map<int, gst::Ref<GstContext>>;

/// A cudaringcamera, in a pipeline of its own so that it starts, stops and fails alone. It logs how
/// it fares.
class RunningCamera {
 public:
  /// @throws Error If its rings cannot start.
  RunningCamera(std::string name, Properties properties, CudaContexts& contexts);
  RunningCamera(const RunningCamera&) = delete;
  RunningCamera& operator=(const RunningCamera&) = delete;
  ~RunningCamera();

  /// Takes on those properties, and keeps its rings. False if that would need new ones.
  bool change_to(const Properties& properties);

  /// Whether one of its rings has failed. What the camera itself does wrong never counts.
  [[nodiscard]] bool has_failed() const { return failed_; }

  /// Appends the elements that have its rings.
  void append_sinks(gst::Elements& sinks) const;

 private:
  void handle(GstMessage* message);
  void stop();

  const std::string name_;
  Properties properties_;
  const gst::Ref<GstElement> pipeline_;
  const gst::Ref<GstElement> camera_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> failed_ = false;
  std::string start_error_;
};

}  // namespace cudaring::command
