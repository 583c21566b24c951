// Starting with the ring's last frame.
#include <thread>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

Consumer join_at_last(const Rig& rig, Delivery delivery = Delivery::drop_oldest) {
  ConsumerOptions options = rig.consumer_options(delivery);
  options.join = Join::last;
  return Consumer(std::move(options));
}

}  // namespace

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "a newcomer gets the last frame, whole, and then the next ones") {
  for (uint64_t number = 1; number <= 5; ++number) publish(number);
  producer->skip();
  for (int unpublished = 0; unpublished < 3; ++unpublished) {
    const std::optional<Slot> slot = producer->acquire(layout, producer->stream());
    pattern->fill(slot->data(), layout, 99, producer->stream());
  }
  Consumer consumer = join_at_last(*this);
  Frame last = take(consumer);
  CHECK((last.sequence() == 5 && last.dropped_before() == 0));
  CHECK(intact(last));
  publish(6);
  const Frame next = take(consumer);
  CHECK((next.sequence() == 7 && next.dropped_before() == 1));
}

TEST_CASE_FIXTURE(Rig, "a newcomer to a ring with no frame starts with the first") {
  Consumer consumer = join_at_last(*this);
  producer->wait_for_consumers(1);
  Frame frame;
  CHECK(consumer.next(frame, 0s) == Status::timeout);
  publish(1);
  CHECK(take(consumer).sequence() == 1);
}

TEST_CASE_FIXTURE(Rig,
                  "a newcomer to a stream that has ended gets its last frame, and then the end") {
  publish(1);
  publish(2);
  producer->finish();
  for (int round = 0; round < 30; ++round) {
    Consumer consumer = join_at_last(*this, static_cast<Delivery>(round % 3));
    Frame frame = take(consumer);
    CHECK((frame.sequence() == 2 && intact(frame)));
    CHECK(consumer.next(frame, patience) == Status::ended);
  }
}

TEST_CASE_FIXTURE(Rig,
                  "a lossless newcomer to a running stream misses nothing from the last frame on") {
  publish(1);
  const std::jthread stream([&](const std::stop_token& stop) {
    for (uint64_t number = 2; !stop.stop_requested(); ++number) publish(number, forever);
  });
  for (int round = 0; round < 50; ++round) {
    Consumer consumer = join_at_last(*this, Delivery::lossless);
    for (int count = 0; count < 3; ++count) {
      const Frame frame = take(consumer);
      CHECK((frame.dropped_before() == 0 && frame.info().offset == frame.sequence()));
    }
  }
}

TEST_CASE_FIXTURE(Rig, "the last frame takes no slot from the writer") {
  ProducerOptions options = producer_options();
  options.max_slots = 10;
  producer.reset();
  producer.emplace(options);
  publish(1);
  std::vector<Slot> lent;
  while (std::optional<Slot> slot = producer->acquire(layout)) lent.push_back(std::move(*slot));
  CHECK(lent.size() == 7);
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("gpu");

TEST_CASE_FIXTURE(Rig, "a newcomer waits for a last frame that is still being written") {
  publish(1);
  work_before_write = long_work;
  publish(2);
  Consumer consumer = join_at_last(*this);
  Frame frame = take(consumer);
  SUBCASE("while the producer runs") {}
  SUBCASE("and sees the end of a producer that closes") {
    producer->close();
    Frame none;
    CHECK(consumer.next(none, patience) == Status::ended);
  }
  CHECK((frame.sequence() == 2 && intact(frame)));
  CHECK(frame.progress() == Progress::finished);
}

TEST_SUITE_END();

}  // namespace cudaring::test
