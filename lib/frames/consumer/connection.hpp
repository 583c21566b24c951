#pragma once

#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "frames/consumer/slot_inbox.hpp"
#include "frames/consumer/stream_freer.hpp"
#include "frames/consumer/timeline_reader.hpp"
#include "frames/consumer/write_watchdog.hpp"
#include "frames/entries.hpp"
#include "frames/offer_queue.hpp"
#include "link/link.hpp"

namespace cudaring::frames {

/// A connection to one producer's ring of slots. It decides which of the offered frames may still
/// be taken, and lasts until the last of them is released. It makes no CUDA call. Thread-safe.
///
/// A WaitGroup may have hundreds of connections. To save descriptors, those leave slots unread in
/// the socket until the reader can map them, and close on hang-up unless they are lossless.
class FrameConnection {
 public:
  /// Throws a violation if the welcome makes no sense.
  FrameConnection(link::Admission admission, const link::Terms& terms,
                  std::shared_ptr<const link::Wakeups> wakeups,
                  std::shared_ptr<link::Counters> counters);

  [[nodiscard]] const link::Welcome& welcome() const { return welcome_; }
  [[nodiscard]] const std::shared_ptr<const os::Mapping>& page() const {
    return link.doorbell.page();
  }
  [[nodiscard]] const std::shared_ptr<TimelineReader>& timeline() const { return timeline_; }

  enum class State : uint8_t {
    empty,  ///< No frame is on offer.
    full,   ///< A frame is on offer, but `max_held` frames are held.
    ready,  ///< A frame can be taken.
    ended,  ///< The stream has ended, and nothing is left to take.
    over,   ///< The connection has ended, and nothing is left to take.
  };
  [[nodiscard]] State state();

  struct Taken {
    OfferQueue::Ticket ticket;
    Entry entry;
    uint64_t dropped_before = 0;
    SlotInbox::Slot slot;
  };
  /// Takes the oldest frame on offer. Returns nothing if the producer revoked the offer first, or
  /// has marked the frame as torn. A WaitGroup's reader gets torn frames, and drops them itself.
  [[nodiscard]] std::optional<Taken> take();

  /// In a WaitGroup, returns a slot that has been received and is not mapped yet.
  [[nodiscard]] std::optional<NewSlot> take_new_slot();

  /// Caches a newly mapped slot, for later frames in that slot.
  void set_mapped(uint64_t slot_id, const std::shared_ptr<MappedSlot>& mapped);

  void release(const OfferQueue::Ticket& ticket);

  /// Releases a frame that was taken but cannot be delivered, and counts it as dropped.
  void reject(const OfferQueue::Ticket& ticket);

  [[nodiscard]] bool holds(uint64_t sequence) const;
  [[nodiscard]] std::vector<uint64_t> held() const;
  [[nodiscard]] uint32_t count_held() const { return static_cast<uint32_t>(held().size()); }
  [[nodiscard]] std::vector<std::byte> final_stream_data() const;

  /// Starts the watchdog. Call it before a CUDA stream waits for the timeline.
  void note_wait();

  /// Unmaps the slots that will not be used again, except those that a frame still refers to.
  void unmap_discarded_slots();

  [[nodiscard]] std::string source_state() const {
    const Lock lock(link.mutex);
    return entries_.header().get_source_state();
  }

  // For the ConnectionTask.

  void read_messages();
  /// False while unread messages are left for the reader. The task then watches only for a hang-up.
  [[nodiscard]] bool wants_messages() const { return !has_unread_messages_; }

  /// Called in each of the task's turns. Gives the deadline for the next call.
  Deadline do_chores();

  /// How many frames the reader could still take.
  [[nodiscard]] size_t queued() const;

  /// Whether the producer's GPU is still writing a frame that the reader has taken.
  [[nodiscard]] bool has_pending_frame() const;

  /// Returns the delivered frames that have turned out torn while the producer kept running.
  [[nodiscard]] std::vector<uint64_t> take_torn_frames();

  /// Ends the link, and unblocks every CUDA stream that waits for the producer. A second call only
  /// returns the outcome again.
  link::Outcome disconnect();

  link::Link link;

 private:
  [[nodiscard]] std::optional<OfferQueue::Ticket> next_offer() const REQUIRES(link.mutex);
  void drop_the_rest();
  [[nodiscard]] Deadline beat() const;
  void drop(const OfferQueue::Ticket& ticket) REQUIRES(link.mutex);
  void receive_slots() REQUIRES(link.mutex);
  void close_descriptors() REQUIRES(link.mutex);
  [[nodiscard]] bool is_in_group() const {
    return static_cast<bool>(link.wakeups->reader.member());
  }

  const link::Welcome welcome_;
  const link::Terms terms_;
  const std::shared_ptr<TimelineReader> timeline_;
  std::atomic<bool> has_unread_messages_ = false;

  OfferQueue queue_ GUARDED_BY(link.mutex);
  EntryReader entries_ GUARDED_BY(link.mutex);
  std::optional<Entry> last_entry_ GUARDED_BY(link.mutex);  // Read by close_descriptors().
  SlotInbox slots_ GUARDED_BY(link.mutex);
  WriteWatchdog watchdog_ GUARDED_BY(link.mutex);
  uint64_t left_out_ GUARDED_BY(link.mutex) = 0;  // Torn frames, and the gaps before them.
  /// Torn frames that were delivered and released, and have not been reported yet.
  std::vector<uint64_t> torn_ GUARDED_BY(link.mutex);
  bool reader_wants_release_ GUARDED_BY(link.mutex) = false;
  /// Last, since its task uses the other members.
  std::optional<StreamFreer> stream_freer_ GUARDED_BY(link.mutex);
};

}  // namespace cudaring::frames
