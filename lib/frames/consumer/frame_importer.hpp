#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "cudaring/frame.hpp"
#include "frames/consumer/connection.hpp"
#include "frames/consumer/copier.hpp"
#include "frames/sync/waiter.hpp"
#include "os/fork.hpp"
#include "os/fork_snapshot.hpp"

namespace cudaring::frames {

/// The memory and GPU side of a connection: maps its slots, and makes frames of its offers. A frame
/// keeps it alive until its release has completed.
class FrameImporter : public std::enable_shared_from_this<FrameImporter> {
 public:
  /// `context` is null for a ring in host memory.
  FrameImporter(std::shared_ptr<FrameConnection> connection, const Context& context,
                std::shared_ptr<const std::string> address);

  [[nodiscard]] FrameConnection& connection() const { return *connection_; }
  [[nodiscard]] const std::shared_ptr<Copier>& copier() const { return copier_; }
  [[nodiscard]] uint32_t referenced() const { return referenced_; }

  // For the reader.

  /// Whether the producer is still writing the last frame taken. The next frame is not taken until
  /// then, or its stream wait would be enqueued ahead of the application's work on the last frame.
  [[nodiscard]] bool last_frame_pending() const;

  /// Returns an empty frame if the producer revoked the offer first, or the frame is torn.
  [[nodiscard]] Frame take();

  /// In a WaitGroup, maps the slots that have come, which frees their descriptors.
  void import_new_slots();

  /// Completes the releases whose GPU work has ended.
  void complete_releases() const;

  // For frames, on any thread.

  [[nodiscard]] const sync::Waiter& waiter() const { return *waiter_; }
  void note_released() { --referenced_; }

 private:
  std::shared_ptr<MappedSlot> import(const NewSlot& sent);
  std::shared_ptr<MappedSlot> map(FrameConnection::Taken& taken);

  const std::shared_ptr<FrameConnection> connection_;
  const std::shared_ptr<const std::string> address_;
  const std::shared_ptr<link::Counters> counters_;
  const std::shared_ptr<Copier> copier_;
  const std::shared_ptr<sync::Waiter> waiter_;  // Null on host memory.

  uint64_t last_sequence_ = 0;
  std::weak_ptr<MappedSlot> last_slot_;
  std::atomic<uint32_t> referenced_ = 0;
};

/// How far the producer's GPU has come with a frame. `event` is null except in SyncMode::event.
Progress progress_of(const TimelineReader& timeline, uint64_t sequence,
                     const cuda::OwnedEvent* event);

}  // namespace cudaring::frames

struct cudaring::Frame::Impl {
  static Impl& of(const Frame& frame) { return frame.impl(); }
  [[nodiscard]] bool is_clone() const { return importer == nullptr; }
  [[nodiscard]] const std::shared_ptr<frames::Copier>& copier() const {
    return importer ? importer->copier() : clone.copier;
  }

  os::ForkWitness fork;

  // Only for a shared frame, and not a clone.
  std::shared_ptr<frames::FrameImporter> importer;
  frames::OfferQueue::Ticket ticket;

  struct {
    std::shared_ptr<frames::Copier> copier;
    /// Null if the original had been written when it was cloned.
    std::shared_ptr<const frames::TimelineReader> timeline;
  } clone;

  std::shared_ptr<frames::MappedSlot> slot;
  /// Set once a shared host frame's address is given out. Must be destroyed before `slot`.
  mutable std::optional<os::ForkSnapshot> snapshot;
  frames::Entry entry;
  std::shared_ptr<const std::string> address;  ///< Of its ring, as an absolute path.
  uint64_t stream_id = 0;
  bool has_events = false;       ///< Whether the ring is in SyncMode::event.
  bool is_pending_read = false;  ///< Whether PendingReads has it.
  uint64_t dropped_before = 0;
  std::vector<Stream> streams;  ///< They wait for the write, and the release waits for them.
  std::vector<std::shared_ptr<void>> kept;  ///< Until the release has completed.
};
