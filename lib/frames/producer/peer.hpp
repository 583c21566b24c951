#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "frames/ledger.hpp"
#include "frames/producer/slot_sender.hpp"
#include "frames/sync/signaller.hpp"
#include "link/peer.hpp"

namespace cudaring::frames {

/// A consumer of a ring of slots. Any thread may use the public members, which do not change once
/// it is admitted. The rest is the ConsumerSet's.
class FramePeer : public link::Peer {
 public:
  using link::Peer::Peer;
  FramePeer(const FramePeer&) = delete;
  FramePeer& operator=(const FramePeer&) = delete;
  ~FramePeer() {
    if (timeline) never_throw([&] { signaller->keep_until_written(std::move(timeline)); });
  }

  /// Says on its page that a frame from before it joined is written, unless a later one already is.
  /// The GPU says that only to those that were there when the frame was published.
  static void mark_written(const os::Mapping& page, uint64_t sequence) {
    auto before = static_cast<uint32_t>(sequence - 1);
    reinterpret_cast<link::PageHeader*>(page.data())
        ->timeline.compare_exchange_strong(before, before + 1);
  }

  /// Does that once the GPU has got so far. Call it before that frame is offered.
  void mark_written_later(uint64_t sequence) const {
    if (!timeline) return;
    Stream stream = signaller->stream();
    signaller->completions()->after(
        {&stream, 1}, [page = doorbell.page(), sequence] { mark_written(*page, sequence); });
  }

  /// The word of its page to which the GPU writes frame numbers. Only SyncMode::timeline has one.
  std::shared_ptr<sync::TimelineWord> timeline;
  sync::Signaller* signaller = nullptr;  ///< The one that writes that word.

 private:
  friend class ConsumerSet;

  SlotSender slots_{socket};
  Ledger::Account* account_ = nullptr;  // Null once it is removed.
};

using Peers = std::vector<std::shared_ptr<FramePeer>>;
using link::Obstacle;

}  // namespace cudaring::frames
