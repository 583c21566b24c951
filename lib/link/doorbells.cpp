#include "link/doorbells.hpp"

#include "base/fail.hpp"
#include "os/wait.hpp"

namespace cudaring::link {

void ProducerDoorbell::alert_consumer() const {
  uint32_t expected = Nap::napping;
  std::atomic<uint32_t>& nap = header().consumer_napping;
  header().producer_core.store(os::current_core(), std::memory_order_relaxed);
  if (nap.compare_exchange_strong(expected, Nap::alerted)) os::futex_wake(nap);
  std::atomic<uint32_t>& asleep = header().consumer_asleep;
  if (asleep == Sleep::until_alert && claim_wakeup(asleep)) socket_.ring();
}

void ProducerDoorbell::wake_consumer() const {
  std::atomic<uint32_t>& nap = header().consumer_napping;
  if (nap.exchange(Nap::awake) == Nap::napping) os::futex_wake(nap);
  if (claim_wakeup(header().consumer_asleep)) socket_.ring();
}

void ConsumerDoorbell::arm(Sleep sleep) {
  if (header().consumer_asleep.exchange(sleep) == 0) ++rings_asked_;
}

void ConsumerDoorbell::close() {
  const Lock lock(mutex_);
  socket_ = {};
}

bool ConsumerDoorbell::clear() {
  const Lock lock(mutex_);
  const std::optional<size_t> rings = socket_.answer();
  rings_heard_ += rings.value_or(0);
  if (rings_heard_ > rings_asked_) violation("it rings its doorbell unasked");
  return rings.has_value();
}

}  // namespace cudaring::link
