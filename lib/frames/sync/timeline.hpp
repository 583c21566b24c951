// The timeline: a word on a consumer's page, which the producer's stream writes and the consumer's
// stream waits for.
#pragma once

#include <memory>

#include "cuda/handles.hpp"
#include "os/shared_memory.hpp"

namespace cudaring::sync {

/// Makes a consumer's page reachable from the GPU. Keep it until the last write or wait has ended.
class TimelineWord {
 public:
  TimelineWord(Context context, std::shared_ptr<const os::Mapping> page);
  TimelineWord(const TimelineWord&) = delete;
  TimelineWord& operator=(const TimelineWord&) = delete;
  ~TimelineWord();

  [[nodiscard]] CUdeviceptr address() const { return address_; }

 private:
  Context context_;
  std::shared_ptr<const os::Mapping> page_;
  CUdeviceptr address_ = 0;
};

}  // namespace cudaring::sync
