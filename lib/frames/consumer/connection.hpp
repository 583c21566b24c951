#pragma once

#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "frames/consumer/slot_inbox.hpp"
#include "frames/consumer/stream_freer.hpp"
#include "frames/consumer/timeline_reader.hpp"
#include "frames/consumer/write_watchdog.hpp"
#include "link/counters.hpp"
#include "link/dialer.hpp"
#include "link/producer_socket.hpp"
#include "link/wakeups.hpp"
#include "link/watched_connection.hpp"
#include "frames/entries.hpp"
#include "frames/offer_queue.hpp"

namespace cudaring::consumer {

/// A connection to one producer's ring of slots. It decides which of the offered frames may still
/// be taken, and lasts until the last of them is released. It makes no CUDA call. Thread-safe.
///
/// In a WaitGroup there may be hundreds, each with Delivery::latest. So it then leaves the slots'
/// descriptors in the socket until the reader can map them, and frees its own at the hang-up.
class Connection final : public control::WatchedConnection {
 public:
  /// Throws a violation if the welcome makes no sense.
  Connection(control::Admission admission, const ring::Terms& terms,
             std::shared_ptr<const control::Wakeups> wakeups,
             std::shared_ptr<control::Counters> counters);

  [[nodiscard]] const ring::Welcome& welcome() const { return welcome_; }
  [[nodiscard]] const std::shared_ptr<const os::Mapping>& page() const { return doorbell_.page(); }
  [[nodiscard]] const std::shared_ptr<TimelineReader>& timeline() const { return timeline_; }

  enum class State : uint8_t {
    empty,  ///< No frame is on offer.
    full,   ///< One is, but `max_held` frames are out.
    ready,  ///< One can be taken.
    ended,  ///< The stream has ended, and nothing is left to take.
    over,   ///< The connection has ended, and nothing is left to take.
  };
  [[nodiscard]] State state();

  struct Taken {
    ring::OfferQueue::Ticket ticket;
    ring::Entry entry;
    uint64_t dropped_before = 0;
    SlotInbox::Slot slot;
  };
  /// Takes the oldest frame on offer. Gives nothing if the producer took that offer back first, or
  /// says that the frame is torn.
  [[nodiscard]] std::optional<Taken> take();

  /// In a WaitGroup, a slot that has come and is not mapped yet.
  [[nodiscard]] std::optional<NewSlot> take_new_slot();

  /// Keeps the mapping of a slot that came unmapped, for later frames in that slot.
  void set_mapped(uint64_t slot_id, const std::shared_ptr<MappedSlot>& mapped);

  void release(const ring::OfferQueue::Ticket& ticket);

  /// Releases a frame that was taken but cannot be delivered, and counts it as dropped.
  void reject(const ring::OfferQueue::Ticket& ticket);

  [[nodiscard]] bool holds(uint64_t sequence) const;
  [[nodiscard]] std::vector<uint64_t> held() const;
  [[nodiscard]] std::vector<std::byte> final_stream_data() const;

  /// A stream is about to wait for the timeline, so the watchdog has to see that it moves.
  void note_wait();

  /// Unmaps the slots that will not be used again, except those that a frame still refers to.
  void unmap_discarded_slots();

  /// Nothing until disconnect().
  [[nodiscard]] std::optional<Outcome> outcome() const;

  // See WatchedConnection.
  [[nodiscard]] uint64_t stream_id() const override { return welcome_.stream_id; }
  [[nodiscard]] control::ConsumerDoorbell& doorbell() override { return doorbell_; }
  [[nodiscard]] int socket_fd() const override;
  void read_messages() override;
  [[nodiscard]] bool wants_messages() const override { return !has_unread_messages_; }
  Deadline do_chores() override;
  [[nodiscard]] size_t queued() const override;
  [[nodiscard]] std::string source_state() const override {
    const Lock lock(mutex_);
    return entries_.header().get_source_state();
  }
  [[nodiscard]] bool has_pending_frame() const override;
  [[nodiscard]] std::vector<uint64_t> take_torn_frames() override;
  void mark_faulty(const std::string& reason) override;
  [[nodiscard]] bool is_faulty() const override;
  void leave() override;
  [[nodiscard]] bool has_left() const override;
  Outcome disconnect() override;

 private:
  [[nodiscard]] std::optional<ring::OfferQueue::Ticket> next_offer() const REQUIRES(mutex_);
  void stop_taking() REQUIRES(mutex_);
  void drop(const ring::OfferQueue::Ticket& ticket) REQUIRES(mutex_);
  void receive_slots() REQUIRES(mutex_);
  void close_descriptors() REQUIRES(mutex_);
  [[nodiscard]] bool is_in_group() const { return static_cast<bool>(wakeups_->reader.member()); }

  const ring::Welcome welcome_;
  const ring::Terms terms_;
  const std::shared_ptr<const control::Wakeups> wakeups_;
  const std::shared_ptr<control::Counters> counters_;
  control::ConsumerDoorbell doorbell_;
  const std::shared_ptr<TimelineReader> timeline_;
  std::atomic<bool> has_unread_messages_ = false;

  mutable Mutex mutex_;  // Nothing waits while it is held.
  control::ProducerSocket socket_ GUARDED_BY(mutex_);
  ring::OfferQueue queue_ GUARDED_BY(mutex_);
  ring::EntryReader entries_ GUARDED_BY(mutex_);
  std::optional<ring::Entry> last_entry_ GUARDED_BY(mutex_);  // Read by close_descriptors().
  SlotInbox slots_ GUARDED_BY(mutex_);
  WriteWatchdog watchdog_ GUARDED_BY(mutex_);
  uint64_t left_out_ GUARDED_BY(mutex_) = 0;       // Torn frames, and the gaps before those.
  std::vector<uint64_t> torn_ GUARDED_BY(mutex_);  // Delivered and released, and not reported yet.
  bool reader_wants_release_ GUARDED_BY(mutex_) = false;
  bool taking_ GUARDED_BY(mutex_) = true;
  bool left_ GUARDED_BY(mutex_) = false;
  std::string fault_ GUARDED_BY(mutex_);
  std::optional<Outcome> outcome_ GUARDED_BY(mutex_);
  /// Last, since its thread uses the other members.
  std::optional<StreamFreer> stream_freer_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::consumer
