#include "producer/peer.hpp"

#include "base/fail.hpp"
#include "os/wait.hpp"

namespace cudaring::producer {

Peer::~Peer() {
  if (timeline) never_throw([&] { signaller->keep_until_written(std::move(timeline)); });
}

void Peer::alert() const {
  uint32_t expected = ring::Nap::napping;
  std::atomic<uint32_t>& nap = header().consumer_napping;
  header().producer_core.store(os::current_core(), std::memory_order_relaxed);
  if (nap.compare_exchange_strong(expected, ring::Nap::alerted)) os::futex_wake(nap);
}

void Peer::wake() const {
  std::atomic<uint32_t>& nap = header().consumer_napping;
  if (nap.exchange(ring::Nap::awake) == ring::Nap::napping) os::futex_wake(nap);
  if (ring::claim_wakeup(header().consumer_asleep)) doorbell.ring();
}

}  // namespace cudaring::producer
