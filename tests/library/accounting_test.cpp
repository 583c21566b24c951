// Every frame that was meant for a consumer is delivered or counted as dropped.
#include <numeric>
#include <random>

#include "base/scope_exit.hpp"
#include "library/rig.hpp"

namespace cudaring::test {
namespace {

std::vector<uint64_t> numbers(uint64_t first, uint64_t last) {
  std::vector<uint64_t> result(last - first + 1);
  std::iota(result.begin(), result.end(), first);
  return result;
}

/// Takes frames until `count` have come.
std::vector<uint64_t> take_many(Rig& rig, Consumer& consumer, size_t count) {
  std::vector<uint64_t> result;
  while (result.size() < count) {
    Frame frame = Rig::take(consumer);
    CHECK(rig.intact(frame));
    result.push_back(frame.info().offset);
  }
  return result;
}

/// Replaces the producer, and waits until the consumer has joined the new one.
void restart(Rig& rig, const Consumer& consumer) {
  const uint64_t before = consumer.stats().reconnects;
  rig.producer.emplace(rig.producer_options());
  REQUIRE(eventually([&] { return consumer.stats().reconnects > before; }));
  REQUIRE(rig.producer->wait_for_consumers(1, patience) == Status::ok);
}

}  // namespace

TEST_CASE_FIXTURE(Rig, "offered is delivered plus dropped, whatever happens in between") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    producer.emplace(producer_options());
    ConsumerOptions options = consumer_options(static_cast<Delivery>(seed % 3));
    options.buffer_size = 1 + (random() % 6);
    options.reconnect = Reconnect::always;
    const auto consumer = join(options);

    uint64_t offered = 0;
    uint64_t taken = 0;
    uint64_t last = 0;
    for (int step = 0; step < 80; ++step) {
      const auto choice = random() % 20;
      if (choice < 11) {
        offered += publish(offered + 1, 0s) == Status::ok ? 1 : 0;
      } else if (choice < 12) {
        producer->skip();
        ++offered;
      } else if (Frame frame; choice < 19) {
        if (consumer->next(frame, 0s) != Status::ok) continue;
        ++taken;
        CHECK(std::exchange(last, frame.info().offset) < frame.info().offset);
      } else {
        random() % 2 == 0 ? producer->close() : producer->abort();
        // A lossless consumer looks for the next producer only once it has turned to this one.
        if (options.delivery == Delivery::lossless) taken += drain(*consumer).size();
        restart(*this, *consumer);
      }
    }
    if (seed % 2 == 0) taken += drain(*consumer).size();
    consumer->close();
    CHECK(consumer->stats().delivered == taken);
    CHECK(taken + consumer->stats().dropped == offered);
  }
}

TEST_CASE_FIXTURE(Rig, "the queue of a consumer that always reconnects goes on across producers") {
  ConsumerOptions options = consumer_options();
  options.buffer_size = 10;
  options.reconnect = Reconnect::always;
  const auto consumer = join(options);
  for (uint64_t number = 1; number <= 9; ++number) {
    publish(number);
    if (number % 3 == 0) restart(*this, *consumer);
  }
  CHECK(take_many(*this, *consumer, 9) == numbers(1, 9));
  CHECK(consumer->stats().dropped == 0);
}

TEST_CASE_FIXTURE(Rig, "a consumer that leaves stops pacing, and keeps its frames") {
  const auto consumer = join(consumer_options(Delivery::lossless));
  for (uint64_t number = 1; number <= 3; ++number) publish(number);
  Frame held = take(*consumer);
  consumer->leave();
  for (uint64_t number = 4; number <= 20; ++number) REQUIRE(publish(number) == Status::ok);
  Frame none;
  CHECK(consumer->next(none, 0s) == Status::ended);
  CHECK(intact(held));
}

TEST_CASE_FIXTURE(Rig, "an aborted producer's reason reaches its consumers, after its frames") {
  const auto consumer = join(consumer_options(Delivery::lossless));
  publish(1);
  producer->abort("the lens fell off");
  CHECK(take(*consumer).info().offset == 1);
  const Error error = error_of([&] { take(*consumer); });
  CHECK(error.code() == ErrorCode::producer_lost);
  CHECK(mentions(error, "it failed: the lens fell off"));
}

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "a producer that an exception destroys is lost, and does not end") {
  const auto consumer = join(consumer_options(Delivery::lossless));
  (void)error_of([&] {
    const ScopeExit unwind([&] { producer.reset(); });
    throw Error(ErrorCode::system, "the application's own");
  });
  CHECK(mentions(error_of([&] { (void)take(*consumer); }), "an exception destroyed it"));
}

TEST_CASE_FIXTURE(Rig, "a deep queue holds as many frames as it says") {
  ConsumerOptions options = consumer_options();
  options.buffer_size = 100;
  const auto consumer = join(options);
  for (uint64_t number = 1; number <= 130; ++number) publish(number);
  CHECK(take_many(*this, *consumer, 100) == numbers(31, 130));
  CHECK(consumer->stats().dropped == 30);
}

TEST_SUITE_END();

}  // namespace cudaring::test
