#pragma once

#include <deque>
#include <vector>

#include "os/socket.hpp"
#include "producer/slot_pool.hpp"

namespace cudaring::producer {

/// Sends one consumer the slots' descriptors, each once, and tells it when a slot is freed.
///
/// Until a descriptor is read it counts against the sender's `ulimit -n`, unless that is root. So
/// that frozen consumers cannot use the limit up, each is guaranteed only one unread descriptor.
/// More come out of an allowance that the whole process shares. Not thread-safe.
class SlotSender {
 public:
  /// Whether the frame can wait in the producer until the consumer reads again.
  enum class Urgency : uint8_t { can_wait, now };

  explicit SlotSender(const os::Socket& socket) : socket_(socket) {}
  SlotSender(const SlotSender&) = delete;
  SlotSender& operator=(const SlotSender&) = delete;
  ~SlotSender() { set_unread(0); }

  /// Sends the slot, unless the consumer has it. False if that has to be tried again later.
  bool send(const SlotRecord& slot, Urgency urgency) {
    return has(slot) || send_new(slot, urgency);
  }

  /// Tells the consumer to unmap the slot, if it has it.
  void remove(const SlotRecord& slot);

  /// Sends the removals that the socket had no room for, and says whether that was all of them.
  bool send_removals();
  [[nodiscard]] bool has_unsent_removals() const { return !unsent_removals_.empty(); }

  /// Counts descriptors that went over the socket in another message.
  void count_sent(size_t descriptors) { set_unread(unread_ + descriptors); }

  /// Gives the allowance back, if the consumer has caught up.
  void update_unread();

  /// The errno of the last send, if trying again is unlikely to mend it. Else 0.
  [[nodiscard]] int lasting_error() const { return lasting_error_; }

 private:
  [[nodiscard]] bool has(const SlotRecord& slot) const {
    return slot.index < slot_ids_.size() && slot_ids_[slot.index] == slot.id;
  }
  bool send_new(const SlotRecord& slot, Urgency urgency);
  bool send_message(Bytes message, std::span<const int> fds = {});
  [[nodiscard]] bool may_send(Urgency urgency) const;
  void set_unread(size_t descriptors);

  const os::Socket& socket_;
  std::vector<uint64_t> slot_ids_;  // The slots that the consumer has, by index.
  std::deque<uint64_t> unsent_removals_;
  size_t unread_ = 0;  // An upper bound on the descriptors that the consumer has not read.
  int lasting_error_ = 0;
};

}  // namespace cudaring::producer
