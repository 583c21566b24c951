// Which regions a frame gets, and how they are shown.
#include "base/region_timeline.hpp"

#include <doctest/doctest.h>

#include <cfloat>
#include <set>

#include "base/region_style.hpp"

namespace cudaring::test {
namespace {

using Regions = std::vector<Region>;

RegionTimeline::Key at_ms(int64_t time_ms, Origin origin = {}) {
  return {time_ms * 1'000'000, origin};
}

/// For a frame of 100x50.
RegionResult result_for(RegionTimeline::Key frame, Regions regions = {}) {
  return {frame.capture_time_ns, frame.origin, 100, 50, std::move(regions)};
}

}  // namespace

TEST_CASE("a frame gets its own regions or else the last within the hold") {
  const Regions cat{{"cat", 10, 10, 20, 20}};
  RegionTimeline timeline;
  timeline.add(result_for(at_ms(1000), cat));
  CHECK(timeline.regions_of(at_ms(998), 100, 50).empty());
  CHECK(timeline.regions_of(at_ms(999), 100, 50) == cat);  // As from another sink.
  CHECK(timeline.regions_of(at_ms(1000), 100, 50) == cat);
  CHECK(timeline.regions_of(at_ms(1000), 50, 100) == Regions{{"cat", 5, 20, 10, 40}});
  timeline.forget_before(at_ms(2000).capture_time_ns);
  CHECK(timeline.regions_of(at_ms(2000), 100, 50) == cat);
  CHECK(timeline.regions_of(at_ms(2001), 100, 50).empty());

  timeline.add(result_for(at_ms(1500)));
  CHECK(timeline.regions_of(at_ms(1498), 100, 50) == cat);
  CHECK(timeline.regions_of(at_ms(1600), 100, 50).empty());
}

TEST_CASE("only a tracked region moves towards its next place") {
  const Region untracked{"cat", 0, 0, 8, 8};
  const Region lost{"dog", 0, 0, 8, 8, 0.5, 1};
  RegionTimeline timeline;
  timeline.add(result_for(at_ms(0), {untracked, lost, {"cat", 0, 0, 8, 8, 0.5, 1}}));
  // The camera has doubled its size meanwhile.
  timeline.add({400'000'000, {}, 200, 100, {{"cat", 80, 40, 32, 16, 0.9, 1}, {"cat", 9, 9, 9, 9}}});
  CHECK(timeline.regions_of(at_ms(100), 100, 50) ==
        Regions{untracked, lost, {"cat", 10, 5, 10, 8, 0.5, 1}});
}

TEST_CASE("regions that share a track id stay where they are") {
  const Regions both{{"car", 0, 0, 8, 8, 0.5, 0}, {"car", 80, 40, 8, 8, 0.5, 0}};
  const Regions one{both[1]};
  for (const auto& [last, next] : {std::pair(both, both), {both, one}, {one, both}}) {
    RegionTimeline timeline;
    timeline.add(result_for(at_ms(0), last));
    timeline.add(result_for(at_ms(400), next));
    CHECK(timeline.regions_of(at_ms(100), 100, 50) == last);
  }
}

TEST_CASE("a track whose label changes moves only to a box that overlaps it") {
  for (const auto& [next_x, x] : {std::pair(14.0, 11.0), {50.0, 10.0}}) {
    RegionTimeline timeline;
    timeline.add(result_for(at_ms(0), {{"truck", 10, 0, 8, 8, 0.5, 1}}));
    timeline.add(result_for(at_ms(400), {{"car", next_x, 0, 8, 8, 0.5, 1}}));
    CHECK(timeline.regions_of(at_ms(100), 100, 50) == Regions{{"truck", x, 0, 8, 8, 0.5, 1}});
  }
}

TEST_CASE("a frame is settled by its own result or a later one") {
  RegionTimeline timeline;
  CHECK(!timeline.is_settled(at_ms(0)));
  timeline.add(result_for(at_ms(100)));
  CHECK(timeline.is_settled(at_ms(90)));
  CHECK(timeline.is_settled(at_ms(100)));
  CHECK(!timeline.is_settled(at_ms(110)));

  // Once results have come out of order, one that is as far behind may still come.
  timeline.add(result_for(at_ms(60)));
  timeline.add(result_for(at_ms(200)));
  CHECK(timeline.is_settled(at_ms(150)));
  CHECK(!timeline.is_settled(at_ms(170)));
}

TEST_CASE("a frame with another capture time finds its result by origin") {
  const Regions cat{{"cat", 10, 10, 20, 20}};
  RegionTimeline timeline;
  timeline.add(result_for(at_ms(150, {7, 1}), cat));
  CHECK(timeline.is_settled(at_ms(100, {7, 1})));
  CHECK(timeline.regions_of(at_ms(100, {7, 1}), 100, 50) == cat);
  CHECK(!timeline.is_settled(at_ms(133, {7, 2})));
  CHECK(timeline.regions_of(at_ms(100, {8, 1}), 100, 50).empty());
}

TEST_CASE("a timeline stays bounded and finite whatever it is given") {
  RegionTimeline timeline(forever);
  const Regions huge{{"", -DBL_MAX, DBL_MAX, DBL_MAX, DBL_MAX, {}, 1}};
  timeline.add(result_for({INT64_MIN}, huge));
  timeline.add(result_for({INT64_MAX}, huge));
  const Region found = timeline.regions_of(at_ms(0), 4000, 4000).at(0);
  CHECK(std::isfinite(found.x + found.y + found.width + found.height));

  for (int64_t time_ms = 0; time_ms < 5000; ++time_ms)
    timeline.add(result_for(at_ms(time_ms), huge));
  CHECK(timeline.is_full());
  CHECK(timeline.regions_of(at_ms(0), 100, 50).empty());
  timeline.forget_before(INT64_MAX);
  CHECK(timeline.regions_of(at_ms(4999), 100, 50).size() == 1);
}

TEST_CASE("a region's colour follows its track or else its label") {
  std::set<size_t> colours;
  for (const char* const label : {"person", "car", "truck", "bicycle", "dog", "cat"})
    colours.insert(colour_index_of({label}));
  CHECK(colours.size() == 6);
  CHECK(colour_index_of({"car", 1, 2, 3, 4, 0.5}) == colour_index_of({"car"}));
  CHECK(colour_index_of({.label = "car", .track_id = 3}) == colour_index_of({.track_id = 3}));
  CHECK(colour_index_of({.track_id = 3}) != colour_index_of({.track_id = 4}));
}

TEST_CASE("a caption has the label and the track and the confidence") {
  CHECK(caption_of({"person", 0, 0, 0, 0, 0.868, 12}) == "person #12 87%");
  CHECK(caption_of({"person"}) == "person");
  CHECK(caption_of({.confidence = 12.34}) == "12.3");
  CHECK(caption_of({.confidence = NAN}).empty());
}

}  // namespace cudaring::test
