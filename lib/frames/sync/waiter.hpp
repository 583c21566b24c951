#pragma once

#include <optional>

#include "frames/sync/timeline.hpp"

namespace cudaring::sync {

/// The consumer's half of GPU sync: makes its streams wait for the producer's writes.
class Waiter {
 public:
  Waiter(Context context, SyncMode mode, std::shared_ptr<const os::Mapping> page);

  /// A slot's IPC event, in SyncMode::event. Otherwise null.
  [[nodiscard]] cuda::OwnedEvent open_event(Bytes handle) const;

  /// Makes `stream` wait for the timeline to reach that frame.
  void wait(Stream stream, uint64_t sequence) const;

 private:
  Context context_;
  SyncMode mode_;
  std::optional<TimelineWord> timeline_;
};

}  // namespace cudaring::sync
