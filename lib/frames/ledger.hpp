#pragma once

#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "frames/shared.hpp"

namespace cudaring::frames {

/// Slots that always stay free for whoever writes the frames.
inline constexpr uint32_t writer_share = 8;

/// The producer's private record of which consumer holds which frame. A consumer's page may only
/// make legal state transitions, and anything else is a protocol violation. Not thread-safe.
class Ledger {
 public:
  struct Account {
    link::Terms terms;
    CellPage page;
    std::vector<Cell> cells;   ///< What each of the page's cells was when last seen.
    std::deque<Cell> backlog;  ///< The newest frames of its queue, which are not on the page yet.
    bool leaving = false;      ///< It takes no more frames.
    uint32_t queued = 0;       ///< On the page and in the backlog.
    uint32_t held = 0;
    uint64_t delivered = 0;
    uint64_t dropped = 0;
    uint64_t left_out = 0;     ///< The part of `dropped` that the producer could not give it.
    uint64_t passed_over = 0;  ///< The part of `dropped` that its filter left out.

    [[nodiscard]] bool has_room() const { return queued < terms.queue_length(); }
  };

  explicit Ledger(uint32_t max_slots);

  /// The most slots that consumers can occupy at once, including `newcomer`. Queues hold the newest
  /// frames, so they overlap and only the longest counts. The queue of a consumer that skips
  /// frames has older ones, and counts in full.
  [[nodiscard]] uint32_t promised(const link::Terms& newcomer = {}) const;

  /// Opens an account. The caller has checked that the ring has room for promised(terms).
  Account& admit(const link::Terms& terms, const CellPage& page);

  /// Forgets a consumer, with all that it queued and held.
  void remove(Account& account);

  /// Revokes all of the consumer's offers. From now on it reserves only the slots that it holds.
  void leave(Account& account);

  /// Notes what the consumer has taken and released.
  void collect(Account& account);

  /// Takes back the offers of frames up to `sequence`, except those that the consumer takes first.
  void revoke_through(Account& account, uint64_t sequence);

  /// Takes back the offers that frame `sequence` pushes out of a lossy consumer's queue.
  void make_room(Account& account, uint64_t sequence);

  /// An entry that no cell refers to. There is one once room is made in every queue.
  [[nodiscard]] uint32_t free_entry() const;

  /// Offers the frame described in `entry`, whose pixels are in `slot`. The queue must have room.
  void offer(Account& account, uint64_t sequence, uint32_t entry, uint32_t slot);

  /// Like offer(), for a consumer that cannot be sent the slot yet, or has a backlog already. The
  /// frame takes its place in the queue, but stays off the page.
  void add_to_backlog(Account& account, uint64_t sequence, uint32_t entry, uint32_t slot);

  /// The slot of the backlog's oldest frame.
  [[nodiscard]] std::optional<uint32_t> next_in_backlog(const Account& account) const;

  /// Moves the backlog's oldest frame onto the page.
  static void offer_from_backlog(Account& account);

  void drop_backlog_through(Account& account, uint64_t sequence);

  /// Counts a frame that the producer dropped for all consumers.
  static void skip(Account& account, uint64_t sequence);

  /// Counts a frame that this consumer does not want.
  static void pass_over(Account& account, uint64_t sequence);

  /// Keeps the frame's entry and slot for future Join::last consumers, replacing the previous
  /// frame. This costs none of the writer's share: the frame is in every non-empty queue, or else
  /// it uses a slot that is reserved for a queue.
  void keep_as_last(uint64_t sequence, uint32_t entry, uint32_t slot);

  /// Releases the frame that keep_as_last() kept. False if there was none.
  bool forget_last();

  struct LastFrame {
    uint64_t sequence;
    uint32_t entry, slot;
  };
  [[nodiscard]] const std::optional<LastFrame>& last() const { return last_; }

  /// Keeps that frame in place of the previous keyframe, or with nothing only releases that one.
  /// Its slot comes out of the writer's share.
  void keep_as_last_keyframe(std::optional<LastFrame> frame);
  [[nodiscard]] const std::optional<LastFrame>& last_keyframe() const { return last_keyframe_; }

  /// Whether any consumer may read the slot, now or later.
  [[nodiscard]] bool in_use(uint32_t slot) const { return slot_references_[slot] != 0; }

  /// The slots that this consumer may be reading.
  [[nodiscard]] std::vector<uint32_t> slots_of(const Account& account) const;

 private:
  struct EntryUse {
    uint32_t references = 0;
    uint32_t slot = 0;
  };

  void add_reference(uint32_t entry, uint32_t slot);
  void drop_reference(uint32_t entry);
  void reserve(Account& account, uint32_t entry, uint32_t slot);
  static void put_on_page(Account& account, const Cell& offer);
  void observe(Account& account, size_t index);
  void forget(Account& account, Cell& cell);

  std::list<Account> accounts_;
  std::vector<EntryUse> entries_;
  std::vector<uint32_t> slot_references_;
  std::optional<LastFrame> last_;
  std::optional<LastFrame> last_keyframe_;
};

}  // namespace cudaring::frames
