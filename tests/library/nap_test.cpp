// A reader that naps on its page, and what wakes it. These naps outlast the tests' patience.
#include <doctest/doctest.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

#include "base/fail.hpp"
#include "frames/producer/publisher.hpp"
#include "link/wakeups.hpp"
#include "support/backend.hpp"

namespace cudaring::test {
namespace {

link::ProducerDoorbell make_doorbell() {
  os::SharedMemory page("page", os::page_size(), os::Access::read_write);
  return {std::make_shared<const os::Mapping>(std::move(page.mapping)), os::Doorbell()};
}

class Napper {
 public:
  Napper() = default;
  Napper(const Napper&) = delete;
  Napper& operator=(const Napper&) = delete;
  ~Napper() {
    wakeup.signal();
    thread_.join();
  }

  [[nodiscard]] std::atomic<uint32_t>& word() const { return doorbell.header().consumer_napping; }

  /// The caller has set the word.
  void start() {
    thread_ = std::thread([this] {
      id_ = gettid();
      wakeup.nap(doorbell.header(), Deadline(2 * patience));
      woke_ = true;
    });
  }

  [[nodiscard]] bool falls_asleep() const {
    return eventually([&] {
      std::string stat;
      std::getline(std::ifstream(fmt::format("/proc/self/task/{}/stat", id_.load())), stat);
      return stat.find(") S ") != std::string::npos;
    });
  }

  [[nodiscard]] bool wakes() const {
    return eventually([&] { return woke_.load(); });
  }

  link::ProducerDoorbell doorbell = make_doorbell();
  link::ReaderWakeup wakeup;

 private:
  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> woke_ = false;
  std::thread thread_;
};

TEST_CASE("a nap ends with a wake-up, an alert or a signal") {
  Napper napper;
  napper.word() = link::Nap::napping;
  napper.start();
  REQUIRE(napper.falls_asleep());
  link::Nap after = link::Nap::awake;
  SUBCASE("a wake-up") {
    napper.doorbell.wake_consumer();
  }
  SUBCASE("an alert and its wake-up") {
    napper.doorbell.alert_consumer();
    napper.doorbell.wake_consumer();
  }
  SUBCASE("an alert that no offer follows") {
    napper.doorbell.alert_consumer();
    after = link::Nap::alerted;
  }
  SUBCASE("a signal") {
    napper.wakeup.signal();
  }
  CHECK(napper.wakes());
  CHECK(napper.word() == after);
}

TEST_CASE("what comes just before a nap is not slept through") {
  Napper napper;
  SUBCASE("an alert") {
    napper.word() = link::Nap::napping;
    napper.doorbell.alert_consumer();
  }
  SUBCASE("a signal") {
    napper.wakeup.signal();
    napper.word() = link::Nap::napping;
  }
  napper.start();
  CHECK(napper.wakes());
}

TEST_CASE("an alert rings only a doorbell that has asked for it") {
  const link::ProducerDoorbell doorbell = make_doorbell();
  std::atomic<uint32_t>& asleep = doorbell.header().consumer_asleep;
  asleep = link::Sleep::until_offer;
  doorbell.alert_consumer();
  CHECK(asleep == link::Sleep::until_offer);
  asleep = link::Sleep::until_alert;
  doorbell.alert_consumer();
  CHECK(asleep == 0);
}

TEST_CASE("an alerted napper spins for the offer, but not on the producer's core") {
  std::jthread([] {
    cpu_set_t here{};
    CPU_SET(os::current_core(), &here);
    CHECK(sched_setaffinity(0, sizeof(here), &here) == 0);

    const link::ProducerDoorbell doorbell = make_doorbell();
    const link::ReaderWakeup wakeup;
    const auto spins = [&] {
      const Deadline spin_end(link::ReaderWakeup::alerted_spin);
      wakeup.nap(doorbell.header(), Deadline(patience));
      return spin_end.passed();
    };

    doorbell.header().consumer_napping = link::Nap::napping;
    doorbell.header().producer_core = os::current_core() + 1;
    doorbell.alert_consumer();
    CHECK(eventually([&] { return !spins(); }));
    ++doorbell.header().producer_core;
    for (int i = 0; i < 10; ++i) CHECK(spins());
  }).join();
}

TEST_CASE("lending a slot alerts a napper only after a quick write and a pause") {
  if (std::thread::hardware_concurrency() < 2) skip("an alert needs a second core");
  frames::FrameProducerState state({.memory = Memory::host});
  frames::FramePublisher publisher(state);
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
  os::Socket producer_socket{os::Fd(ends[0])};
  const os::Fd consumer_socket(ends[1]);
  link::Hello hello;
  hello.terms = {.delivery = Delivery::latest, .max_held = 1};
  state.admit(producer_socket, hello);
  const auto peer = state.peers().at(0);

  std::optional<Slot> slot;
  const auto lending_alerts = [&] {
    peer->doorbell.header().consumer_napping = link::Nap::napping;
    slot = publisher.acquire(make_layout("NV12", 64, 48, Memory::host), nullptr,
                             frames::FrameProducerState::Use::lend);
    return peer->doorbell.header().consumer_napping == link::Nap::alerted;
  };
  const auto publish = [&] { publisher.publish(Slot::Impl::of(slot.value()), {}, nullptr, {}); };
  const auto alerts_after = [&](Timeout write, Timeout pause) {
    lending_alerts();
    std::this_thread::sleep_for(write);
    publish();
    std::this_thread::sleep_for(pause);
    return lending_alerts();
  };

  CHECK(!lending_alerts());
  CHECK(!alerts_after(1ms, 1ms));
  CHECK(eventually([&] { return alerts_after(0ms, 1ms); }));
  CHECK(!lending_alerts());  // The last slot was not published.
}

TEST_CASE("a running producer stops alerting once every core is busy") {
  const auto peer = std::make_shared<frames::FramePeer>(1, link::Hello(), make_doorbell());
  const auto alerts = [&] {
    peer->doorbell.header().consumer_napping = link::Nap::napping;
    frames::EarlyWakeup::alert({peer});
    return peer->doorbell.header().consumer_napping == link::Nap::alerted;
  };
  if (std::thread::hardware_concurrency() < 2) skip("an alert needs a second core");
  if (std::string line; !std::getline(std::ifstream("/proc/loadavg"), line) ||
                        line.find(" 0/") != std::string::npos) {
    skip("this kernel does not count runnable threads");
  }
  REQUIRE(alerts());

  std::vector<std::jthread> load(std::thread::hardware_concurrency());
  for (std::jthread& thread : load) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) pause_cpu();
    });
  }
  const Folder folder;
  Producer producer({.address = folder / "ring", .memory = Memory::host});
  CHECK(eventually([&] {
    std::optional<Slot> slot = producer.acquire(make_layout("GRAY8", 4, 4, Memory::host));
    producer.publish(slot.value());
    return !alerts();
  }));
}

TEST_CASE("no alert is due for a frame that follows the last with no pause") {
  for (const int64_t pause_ns : {100'000, 300'000}) {
    frames::EarlyWakeup wakeup;
    wakeup.note_offer(0, 1000);
    CHECK(wakeup.is_due(1000 + pause_ns) == (pause_ns > 200'000));
  }
}

}  // namespace
}  // namespace cudaring::test
