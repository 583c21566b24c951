#pragma once

#include <thread>

#include "base/mutex.hpp"
#include "view/picture.hpp"

namespace cudaring::command {

/// Encodes a ring's frames as JPEG, on its own thread, for any number of viewers.
class JpegEncoder {
 public:
  /// Larger frames are scaled down to `longest_side`.
  JpegEncoder(std::string address, uint32_t longest_side);
  ~JpegEncoder();

  struct Latest {
    std::shared_ptr<const Picture> picture;  ///< A new object for each frame, and null at first.
    std::string error;                       ///< Why the last attempt gave no picture, or empty.
  };
  [[nodiscard]] Latest latest() const;

 private:
  void run();
  void encode_until_stopped();
  [[nodiscard]] Picture picture_of(Frame& frame) const;
  /// Sleeps for that long. False if it is stopped first.
  bool pause(Timeout time);

  const std::string address_;
  const uint32_t longest_side_;

  mutable Mutex mutex_;
  ConditionVariable stop_requested_;
  bool is_stopping_ GUARDED_BY(mutex_) = false;
  Consumer* consumer_ GUARDED_BY(mutex_) = nullptr;  // For the destructor to interrupt.
  Latest latest_ GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace cudaring::command
