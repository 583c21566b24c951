#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "frames/ledger.hpp"
#include "frames/producer/frame_filter.hpp"
#include "frames/producer/slot_sender.hpp"
#include "frames/sync/signaller.hpp"
#include "link/peer.hpp"

namespace cudaring::frames {

/// The producer's record of a frame consumer. Any thread may use the public members, which do not
/// change after admission. The WritingEnd's mutex guards `filter`. The private members are for
/// ConsumerSet.
class FramePeer : public link::Peer {
 public:
  using link::Peer::Peer;
  FramePeer(const FramePeer&) = delete;
  FramePeer& operator=(const FramePeer&) = delete;
  ~FramePeer() {
    if (timeline) never_throw([&] { signaller->keep_until_written(std::move(timeline)); });
  }

  /// Advances the consumer's timeline to a frame published before it joined, unless the timeline is
  /// further. The GPU signals a frame only to consumers that were connected when it was published.
  static void mark_written(const os::Mapping& page, uint64_t sequence) {
    auto before = static_cast<uint32_t>(sequence - 1);
    reinterpret_cast<link::PageHeader*>(page.data())
        ->timeline.compare_exchange_strong(before, before + 1);
  }

  /// Calls mark_written() after the producer's pending GPU work. Call it before offering the frame.
  void mark_written_later(uint64_t sequence) const {
    if (!timeline) return;
    Stream stream = signaller->stream();
    signaller->completions()->after(
        {&stream, 1}, [page = doorbell.page(), sequence] { mark_written(*page, sequence); });
  }

  /// The word on the page where the GPU writes sequence numbers. Only in SyncMode::timeline.
  std::shared_ptr<sync::TimelineWord> timeline;
  sync::Signaller* signaller = nullptr;  ///< Writes `timeline`.

  FrameFilter filter{terms};

 private:
  friend class ConsumerSet;

  /// A lossless consumer may miss nothing, so it counts even while it is frozen.
  [[nodiscard]] bool wants_frames() const {
    return is_receiving && (!is_frozen_ || terms.lossless());
  }

  link::Activity heartbeat_;
  bool is_frozen_ = false;
  SlotSender slots_{socket};
  Ledger::Account* account_ = nullptr;  // Null once it is removed.
};

using Peers = std::vector<std::shared_ptr<FramePeer>>;
using link::Obstacle;

}  // namespace cudaring::frames
