#include "producer/slot_sender.hpp"

#include <sys/resource.h>

#include <atomic>
#include <cerrno>

#include "base/probe.hpp"
#include "ring/messages.hpp"

namespace cudaring::producer {
namespace {

/// Enough for a burst of new slots to reach a healthy consumer with no delay.
constexpr size_t most_unread_in_a_burst = 16;

std::atomic<size_t> unread_in_process = 0;

}  // namespace

bool SlotSender::may_send(Urgency urgency) const {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  // Each consumer may always have one descriptor unread. Since each also keeps two open in this
  // process, those guaranteed descriptors fit in half of the limit. The rest is the allowance.
  if (unread_ == 0) return true;
  if (urgency == Urgency::now) return unread_in_process < limit.rlim_cur / 2;
  return unread_ < most_unread_in_a_burst && unread_in_process < limit.rlim_cur / 4;
}

void SlotSender::set_unread(size_t descriptors) {
  unread_in_process += descriptors - std::exchange(unread_, descriptors);
}

void SlotSender::update_unread() {
  if (unread_ > 0 && socket_.all_read()) set_unread(0);
}

bool SlotSender::send_message(Bytes message, std::span<const int> fds) {
  const bool sent = socket_.send(message, fds);
  lasting_error_ = sent || errno == EAGAIN ? 0 : errno;
  if (sent) count_sent(fds.size());
  return sent;
}

bool SlotSender::send_new(const SlotRecord& slot, Urgency urgency) {
  update_unread();
  // Removals go first, so that the consumer never has more than max-slots.
  if (!may_send(urgency) || !send_removals()) return false;
  const int fd = slot.block->fd();
  if (!send_message(ring::encode(ring::AddSlot{slot.id, slot.size, slot.write.shared_handle}),
                    {&fd, 1})) {
    return false;
  }
  if (slot_ids_.size() <= slot.index) slot_ids_.resize(slot.index + 1);
  slot_ids_[slot.index] = slot.id;
  probe::step("producer.sent-slot");
  return true;
}

void SlotSender::remove(const SlotRecord& slot) {
  if (!has(slot)) return;
  unsent_removals_.push_back(std::exchange(slot_ids_[slot.index], 0));
  send_removals();
}

bool SlotSender::send_removals() {
  while (!unsent_removals_.empty() &&
         send_message(ring::encode(ring::RemoveSlot{unsent_removals_.front()}))) {
    unsent_removals_.pop_front();
  }
  return unsent_removals_.empty();
}

}  // namespace cudaring::producer
