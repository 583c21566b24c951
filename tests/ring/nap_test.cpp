// A reader that naps on its page, and what wakes it. These naps outlast the tests' patience.
#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>

#include "base/fail.hpp"
#include "consumer/wakeups.hpp"
#include "producer/peer.hpp"
#include "support/backend.hpp"

namespace cudaring::test {
namespace {

class Napper {
 public:
  Napper() {
    peer.page = std::make_shared<const os::Mapping>(
        os::SharedMemory("page", os::page_size(), os::Access::read_write).mapping);
  }
  Napper(const Napper&) = delete;
  Napper& operator=(const Napper&) = delete;
  ~Napper() {
    wakeup.signal();
    thread_.join();
  }

  [[nodiscard]] std::atomic<uint32_t>& word() const { return peer.header().consumer_napping; }

  /// The caller has set the word.
  void start() {
    thread_ = std::thread([this] {
      id_ = gettid();
      wakeup.nap(word(), Deadline(2 * patience));
      woke_ = true;
    });
  }

  [[nodiscard]] bool falls_asleep() const {
    return eventually([&] {
      std::string stat;
      std::getline(std::ifstream(concat("/proc/self/task/", id_.load(), "/stat")), stat);
      return stat.find(") S ") != std::string::npos;
    });
  }

  [[nodiscard]] bool wakes() const {
    return eventually([&] { return woke_.load(); });
  }

  producer::Peer peer;
  consumer::ReaderWakeup wakeup;

 private:
  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> woke_ = false;
  std::thread thread_;
};

TEST_CASE("a nap ends with a wake-up, an alert or a signal") {
  Napper napper;
  napper.word() = ring::Nap::napping;
  napper.start();
  REQUIRE(napper.falls_asleep());
  ring::Nap after = ring::Nap::awake;
  SUBCASE("a wake-up") {
    napper.peer.wake();
  }
  SUBCASE("an alert and its wake-up") {
    napper.peer.alert();
    napper.peer.wake();
  }
  SUBCASE("an alert that no offer follows") {
    napper.peer.alert();
    after = ring::Nap::alerted;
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
    napper.word() = ring::Nap::napping;
    napper.peer.alert();
  }
  SUBCASE("a signal") {
    napper.wakeup.signal();
    napper.word() = ring::Nap::napping;
  }
  napper.start();
  CHECK(napper.wakes());
}

}  // namespace
}  // namespace cudaring::test
