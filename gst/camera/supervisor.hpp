#pragma once

#include <thread>

#include "gst/camera/connection.hpp"

namespace cudaring::gst {

/// A thread that keeps a camera connected for as long as this object lives. It notices silence,
/// tries again after any trouble, and plays a file in a loop.
class CameraSupervisor {
 public:
  /// It is given the state and, unless that is "live", the error.
  using Report = std::function<void(std::string_view state, const std::string& error)>;

  CameraSupervisor(GstElement* camera, CameraSinks sinks, CameraSource source, Report report);
  CameraSupervisor(const CameraSupervisor&) = delete;
  CameraSupervisor& operator=(const CameraSupervisor&) = delete;
  ~CameraSupervisor();

  /// Connects afresh, unless that is the source that it has.
  void switch_to(const CameraSource& source);

 private:
  void run();
  std::optional<Trouble> attend(const CameraSource& source);
  std::optional<Trouble> watch(const CameraConnection& connection, const CameraSource& source);
  [[nodiscard]] bool is_paced() const;
  bool wait(const CameraSource& source, Deadline deadline);
  void wake();

  GstElement* const camera_;
  const CameraSinks sinks_;
  const Report report_;

  // For the thread.
  int64_t file_end_ns_ = 0;  // In running time.
  bool is_live_ = false;

  Mutex mutex_;
  ConditionVariable changed_;
  std::optional<CameraSource> source_ GUARDED_BY(mutex_);  // None tells the thread to end.
  bool has_news_ GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace cudaring::gst
