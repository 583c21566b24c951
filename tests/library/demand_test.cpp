// Consumers that want only some frames, and producers that make only those.
#include <random>

#include "frames/producer/frame_filter.hpp"
#include "frames/producer/steady_demand.hpp"
#include "library/rig.hpp"

namespace cudaring::test {
namespace {

using Numbers = std::vector<uint64_t>;

constexpr int64_t one_second = 1'000'000'000;

/// The numbers of the frames that pass in ten seconds, whose times are up to 2 ms off.
Numbers passed_at(int source_fps, int max_fps) {
  frames::FrameFilter filter({.least_interval_ns = one_second / max_fps});
  std::mt19937 random(1);
  Numbers passed;
  for (int number = 0; number < 10 * source_fps; ++number) {
    if (filter.passes({(number * one_second / source_fps) + int64_t(random() % 2'000'000)}))
      passed.push_back(number);
  }
  return passed;
}

/// Publishes frame `number` of a camera with 10 frames a second, of which every fifth is a
/// keyframe.
void publish_picture(Rig& rig, uint64_t number, int64_t start_ns) {
  const std::optional<Slot> slot = rig.producer->acquire(rig.layout, rig.producer->stream());
  REQUIRE(slot);
  rig.pattern->fill(slot->data(), rig.layout, number, rig.producer->stream());
  const FrameInfo info{.capture_time_ns = start_ns + (int64_t(number) * one_second / 10),
                       .offset = number,
                       .keyframe = number % 5 == 0};
  REQUIRE(rig.producer->publish(*slot, info, rig.producer->stream(), patience) == Status::ok);
}

std::unique_ptr<Consumer> join_with(Rig& rig, Join join, bool keyframes_only, double max_fps = 0) {
  ConsumerOptions options = rig.consumer_options();
  options.join = join;
  options.keyframes_only = keyframes_only;
  options.max_fps = max_fps;
  return rig.join(options);
}

}  // namespace

TEST_CASE("max_fps gives that rate, as evenly as the source's rate allows") {
  for (const auto& [source_fps, max_fps] :
       {std::pair(30, 30), {30, 10}, {25, 10}, {30, 25}, {30, 1}, {5, 60}}) {
    CAPTURE(source_fps);
    CAPTURE(max_fps);
    const Numbers passed = passed_at(source_fps, max_fps);
    CHECK(passed.size() == 10 * std::min(source_fps, max_fps));
    for (size_t i = 1; i < passed.size(); ++i)
      CHECK(std::abs(double(passed[i] - passed[i - 1]) - (double(source_fps) / max_fps)) < 1);
  }
}

TEST_CASE("max_fps starts over after a pause or a step back, and gives no burst") {
  frames::FrameFilter filter({.least_interval_ns = one_second});
  for (const int64_t start : {50, 90, 10}) {
    CHECK(filter.passes({start * one_second}));
    CHECK(!filter.passes({(start * one_second) + (one_second / 2)}));
  }
}

TEST_CASE("demand rises at once, and falls only once it has not been needed for a while") {
  frames::SteadyDemand demand;
  const auto at = [&](int64_t seconds, Demand wanted) {
    demand.update(wanted, seconds * one_second);
    return demand.level();
  };
  CHECK(at(10, Demand::nothing) == Demand::nothing);
  CHECK(at(11, Demand::all) == Demand::all);
  CHECK(at(60, Demand::nothing) == Demand::all);
  CHECK(at(62, Demand::all) == Demand::all);
  CHECK(at(63, Demand::keyframes) == Demand::all);
  CHECK(demand.time_to_fall(64 * one_second) == 2s);
  CHECK(at(66, Demand::keyframes) == Demand::keyframes);
  CHECK(demand.time_to_fall(66 * one_second) == forever);
  CHECK(at(67, Demand::nothing) == Demand::keyframes);
  CHECK(at(70, Demand::nothing) == Demand::nothing);
}

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "each consumer queues the newest of the frames that it wants") {
  const auto all = join_with(*this, Join::next, false);
  const auto slow = join_with(*this, Join::next, false, 2.5);
  const auto keyframes = join_with(*this, Join::next, true);
  const auto both = join_with(*this, Join::next, true, 1);
  for (uint64_t number = 0; number < 20; ++number) publish_picture(*this, number, one_second);
  CHECK(drain(*all) == Numbers{17, 18, 19});
  CHECK(drain(*slow) == Numbers{8, 12, 16});
  CHECK(drain(*keyframes) == Numbers{5, 10, 15});
  CHECK(drain(*both) == Numbers{0, 10});

  const ProducerStats stats = producer->stats();
  CHECK((stats.consumers[1].skipped == 15 && stats.consumers[1].dropped == 17));
  CHECK((stats.consumers[3].skipped == 18 && stats.consumers[3].dropped == 18));
  CHECK(stats.reserved_slots == (4 * 4) + 3 + (3 * 3) + 8);
}

TEST_CASE_FIXTURE(Rig, "join=last with keyframes_only gives the last frame only if it is one") {
  publish_picture(*this, 5, one_second);
  const auto first = join_with(*this, Join::last, true);
  CHECK(take(*first).info().keyframe);
  publish_picture(*this, 6, one_second);
  const auto all = join_with(*this, Join::last, false);
  CHECK(!take(*all).info().keyframe);
  const auto consumer = join_with(*this, Join::last, true);
  publish_picture(*this, 10, one_second);
  CHECK(take(*consumer).info().offset == 10);
}

TEST_CASE_FIXTURE(Rig,
                  "after demand rises, each consumer gets the present picture, and only once") {
  CHECK(producer->demand() == Demand::all);
  producer.reset();
  producer.emplace(producer_options(), Fields{{"on_demand", true}});
  CHECK(producer->demand() == Demand::nothing);
  const int64_t start_ns = now_ns();

  const auto keyframes = join_with(*this, Join::next, true);
  CHECK(producer->demand() == Demand::keyframes);
  producer->count_undemanded(start_ns);
  publish_picture(*this, 0, start_ns);
  producer->count_undemanded(start_ns + (one_second / 10));
  const auto later = join_with(*this, Join::last, true);
  CHECK(take(*later).info().offset == 0);

  const auto last = join_with(*this, Join::last, false);
  CHECK(producer->demand() == Demand::all);
  for (const uint64_t number : {1, 1, 600}) publish_picture(*this, number, start_ns);
  CHECK(drain(*last) == Numbers{1, 600});
  CHECK(drain(*keyframes) == Numbers{0, 600});
  CHECK((producer->stats().frames == 3 && producer->stats().undemanded == 2));

  for (uint64_t number = 601; number < 605; ++number) publish_picture(*this, number, start_ns);
  CHECK(drain(*join_with(*this, Join::last, true)) == Numbers{600});
}

TEST_SUITE_END();

}  // namespace cudaring::test
