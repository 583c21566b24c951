// Who gets the ring's slots, and when they are given back.
#include <list>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

size_t open_descriptors() {
  const std::filesystem::directory_iterator files("/proc/self/fd");
  return std::distance(begin(files), end(files));
}

void limit_slots(Rig& rig, uint32_t max_slots) {
  ProducerOptions options = rig.producer_options();
  options.max_slots = max_slots;
  rig.producer.emplace(options);
}

}  // namespace

TEST_CASE_FIXTURE(Rig, "the defaults admit 77 consumers") {
  std::list<Consumer> consumers;
  for (int i = 0; i < 77; ++i) consumers.emplace_back(consumer_options());
  REQUIRE(producer->wait_for_consumers(77, patience) == Status::ok);
  Consumer extra(consumer_options());
  CHECK(mentions(error_of([&] { take(extra); }), "and 72 more"));
}

TEST_CASE_FIXTURE(Rig, "a consumer that fits is admitted, however many slots the writer has") {
  limit_slots(*this, 40);
  std::vector<Slot> upstream_queue;
  while (auto slot = producer->acquire(layout)) upstream_queue.push_back(std::move(*slot));
  REQUIRE(upstream_queue.size() == 20);

  ConsumerOptions options = consumer_options(Delivery::lossless);
  options.buffer_size = 28;  // With max_held and the writer's share, that is all 40.
  const auto consumer = join(options);
  for (uint64_t number = 0; number < 20; ++number) {
    pattern->fill(upstream_queue[number].data(), layout, number, nullptr);
    REQUIRE(producer->publish(upstream_queue[number], {.offset = number}) == Status::ok);
  }
  upstream_queue.clear();
  for (uint64_t number = 20; number < 28; ++number) publish(number);
  CHECK(drain(*consumer).size() == 28);
}

TEST_CASE_FIXTURE(Rig, "a refusal and the stats say who has the room") {
  limit_slots(*this, 30);
  ConsumerOptions options = consumer_options();
  options.name = "greedy";
  options.max_held = 17;
  const auto greedy = join(options);
  Consumer refused(consumer_options());
  CHECK(mentions(error_of([&] { take(refused); }), "\"greedy\" (max-held 17, queue 3)"));

  const std::vector<std::byte> metadata(500'000);
  producer->publish(*producer->acquire(layout), {.metadata = metadata});
  const Fields stats = query_all_stats(address);
  CHECK(stats.get<int>("max_slots") == 30);
  CHECK(stats.get<int>("reserved_slots") == 17 + 3 + 8);
  CHECK(stats.get<size_t>("ring_bytes") > metadata.size());
  CHECK(stats.get<std::vector<Fields>>("consumers").at(0).get<int>("max_held") == 17);
}

TEST_CASE_FIXTURE(Rig, "a closed consumer keeps room only for the frames that it holds") {
  limit_slots(*this, 16);
  const auto first = join(consumer_options());
  publish(1);
  Frame held = take(*first);
  first->close();
  REQUIRE(eventually([&] { return producer->num_consumers() == 0; }));
  const auto second = join(consumer_options());
  CHECK(producer->all_stats().get<int>("reserved_slots") == 16);
  CHECK(intact(held));
}

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "a clone owns only its memory") {
  auto consumer = join(consumer_options());
  publish(0);
  (void)take(*consumer).clone();
  const size_t before = open_descriptors();
  std::vector<Frame> clones;
  for (uint64_t number = 1; number <= 50; ++number) {
    publish(number);
    clones.push_back(take(*consumer).clone());
  }
  CHECK(open_descriptors() < before + 10);

  consumer.reset();
  REQUIRE(eventually([&] { return producer->stats().consumers.empty(); }));
  producer.reset();
  for (Frame& clone : clones) CHECK(intact(clone));
}

TEST_CASE_FIXTURE(Rig, "slots that are released long after the last frame are given back") {
  ConsumerOptions options = consumer_options();
  options.max_held = 12;
  const auto consumer = join(options);
  std::vector<Frame> held;
  for (uint64_t number = 0; number < 12; ++number) {
    publish(number);
    held.push_back(take(*consumer));
  }
  // By then the producer has looked for spare slots, and found none.
  REQUIRE(eventually([&] { return producer->stats().last_frame_age_ns > 2'500'000'000; }));
  held.clear();
  CHECK(eventually([&] { return producer->stats().slots == 4; }));
}

TEST_SUITE_END();

}  // namespace cudaring::test
