#include "link/pacer.hpp"

#include "base/probe.hpp"
#include "base/scope_exit.hpp"

namespace cudaring::control {
namespace {

using namespace std::chrono_literals;

/// A consumer that keeps up makes room sooner than the producer could fall asleep and be woken.
constexpr auto spin_time = 50us;

/// How often to try again in the rare waits that no doorbell ends.
constexpr auto poll_time = 5ms;

/// Sleeps until the obstacle may have gone. The peer's doorbell has been armed.
void sleep_on(const Obstacle& obstacle, const os::Wakeup& wakeup, Deadline deadline) {
  const ProducerDoorbell& doorbell = obstacle.peer->doorbell;
  const Deadline soon = std::min(deadline, Deadline(poll_time));
  probe::step("producer.paced");
  const bool rang =
      wakeup.sleep(obstacle.kind == Obstacle::Kind::socket ? soon : deadline, doorbell.fd()) != 0;
  // A closed doorbell stays readable. The consumer is dying, and the control thread will remove it.
  if (rang && !doorbell.clear()) wakeup.sleep(std::min(deadline, Deadline(poll_time)));
}

}  // namespace

Status wait_out(ProducerBase& state, Obstacle obstacle, Deadline deadline,
                const std::function<Obstacle()>& attempt) {
  if (obstacle.kind == Obstacle::Kind::stopped) state.check_running();
  state.begin_pacing();
  const ScopeExit count_time([&] { state.end_pacing(obstacle.peer); });

  const Deadline spin_end = std::min(deadline, Deadline(spin_time));
  const Peer* armed = nullptr;
  for (; obstacle; obstacle = attempt()) {
    if (obstacle.kind == Obstacle::Kind::interrupted || obstacle.kind == Obstacle::Kind::stopped) {
      return Status::interrupted;
    }
    if (deadline.passed()) return Status::timeout;
    if (!spin_end.passed()) {
      spin_until(Deadline(1us), [] { return false; });
    } else if (armed != obstacle.peer.get()) {
      // One more attempt follows before the sleep, in case the consumer has just made room.
      armed = obstacle.peer.get();
      armed->doorbell.arm();
    } else {
      sleep_on(obstacle, state.pacer_wakeup(), deadline);
      armed = nullptr;
    }
  }
  return Status::ok;
}

}  // namespace cudaring::control
