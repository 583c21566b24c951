// A camera's clocks and its backlog. They are told the time, so hours pass at once.
#include <doctest/doctest.h>

#include <random>
#include <set>

#include "gst/camera/decode/backlog.hpp"
#include "gst/camera/ingest/pacer.hpp"
#include "gst/camera/ingest/timeline.hpp"

namespace cudaring::camera {
namespace {

using namespace std::chrono_literals;

constexpr int64_t ms = 1'000'000;
constexpr int64_t period = 40 * ms;
constexpr int64_t boot = 1'000'000 * ms;
constexpr int64_t hour = 3'600'000 * ms;

/// The worst difference between a picture's time and its capture, from `from` on. Each takes 0 to
/// 20 ms to come. It also checks that the times rise, and that none is in the future.
int64_t worst_error(int count, int from,
                    const std::function<std::optional<int64_t>(int)>& timestamp_of,
                    uint64_t* mended = nullptr) {
  std::mt19937 random(count);
  TrackClock clock(0);
  int64_t last = 0;
  int64_t worst = 0;
  bool is_sound = true;
  for (int number = 0; number < count; ++number) {
    const int64_t capture = boot + (number * period);
    const int64_t arrival = capture + int64_t(random() % (20 * ms));
    const int64_t time = clock.time_of(timestamp_of(number), arrival);
    is_sound = is_sound && time > std::exchange(last, time) && time <= arrival;
    if (number >= from) worst = std::max(worst, std::abs(time - capture));
  }
  CHECK(is_sound);
  if (mended) *mended = clock.mended();
  return worst;
}

/// The PTS and the DTS of pictures that come in that order, with counts of twice their numbers.
std::vector<PictureClock::Times> times_in_order(const std::vector<int>& numbers,
                                                uint32_t max_reorder) {
  PictureClock clock(0);
  std::vector<PictureClock::Times> times;
  int latest = 0;
  for (const int number : numbers) {
    latest = std::max(latest, number);
    times.push_back(clock.times_of(
        {{1, int64_t{2} * number}, max_reorder, number * period, boot + (latest * period)}));
  }
  return times;
}

MediaPacket picture(bool keyframe) {
  gst_init(nullptr, nullptr);
  MediaPacket packet{Ref(gst_buffer_new_allocate(nullptr, 1, nullptr))};
  if (!keyframe) GST_BUFFER_FLAG_SET(packet.buffer.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  return packet;
}

Backlog backlog_of(int count, int gop) {
  Backlog backlog;
  for (int number = 0; number < count; ++number)
    backlog.push(picture(number % gop == 0), number * period);
  return backlog;
}

}  // namespace

TEST_CASE("a clock that drifts stays with the host's for hours") {
  for (const double rate : {1.0, 1.0001, 0.9999, 1.01, 0.99}) {
    uint64_t mended = 0;
    CHECK(worst_error(
              200'000, 0, [&](int n) { return int64_t(rate * double(n * period)); }, &mended) <
          45 * ms);
    CHECK(mended == 0);
  }
}

TEST_CASE("one stray, repeat or step is mended and counted once") {
  const std::function<int64_t(int)> faults[] = {
      [](int n) { return n == 100 ? hour : 0; },    [](int n) { return n == 100 ? -hour : 0; },
      [](int n) { return n == 100 ? -period : 0; }, [](int n) { return n >= 100 ? hour : 0; },
      [](int n) { return n >= 100 ? -hour : 0; },   [](int n) { return n >= 100 ? 300 * ms : 0; }};
  for (const auto& fault : faults) {
    uint64_t mended = 0;
    CHECK(worst_error(500, 0, [&](int n) { return (n * period) + fault(n); }, &mended) <= 20 * ms);
    CHECK(mended == 1);
  }
}

TEST_CASE(
    "timestamps that are missing, stand still or run at the wrong rate give way to arrivals") {
  CHECK(worst_error(500, 0, [](int) { return std::nullopt; }) <= 20 * ms);
  for (const double rate : {0.0, 1.0 / 90, 0.5, 2.0, 90.0})
    CHECK(worst_error(500, 80, [&](int n) { return int64_t(rate * double(n * period)); }) <=
          20 * ms);
}

TEST_CASE("a slow clock causes one jump at most") {
  for (int percent = 1; percent <= 50; ++percent) {
    CAPTURE(percent);
    TrackClock clock(0);
    int64_t last = boot;
    int jumps = 0;
    for (int number = 0; number < 2000; ++number) {
      const int64_t time =
          clock.time_of(number * period * (100 - percent) / 100, boot + (number * period));
      jumps += time - std::exchange(last, time) > 2 * period ? 1 : 0;
    }
    CHECK(jumps <= 1);
  }
}

TEST_CASE("B-frames at a low rate keep their spacing, however long their runs are") {
  for (const int64_t spacing : {40 * ms, 200 * ms, 500 * ms, 1000 * ms}) {
    for (const std::vector<int>& runs :
         {std::vector{3, 0}, {2, 0}, {3, 3, 3, 0}, {3, 1, 0, 0, 0, 0, 0, 0, 2}}) {
      CAPTURE(spacing);
      CAPTURE(runs.size());
      std::vector<int> numbers{0};
      for (size_t run = 0; run < 100; ++run) {
        const int first = int(numbers.size());
        numbers.push_back(first + runs[run % runs.size()]);
        for (int number = first; number < numbers[first]; ++number) numbers.push_back(number);
      }
      PictureClock clock(0);
      std::map<int, int64_t> times;
      for (int64_t arrival = boot; const int number : numbers)  // The encoder sends them evenly.
        times[number] =
            clock.times_of({{1, int64_t{2} * number}, 1, number * spacing, arrival += spacing}).pts;
      int wrong = 0;
      for (int number = 10; number < int(numbers.size()); ++number)
        wrong += std::abs(times[number] - times[number - 1] - spacing) > spacing / 10 ? 1 : 0;
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("a stall of the network leaves no mark on the times") {
  TrackClock clock(0);
  for (int number = 0; number < 300; ++number) {
    // Nothing comes for 2.4 s, and the backlog then comes at three times the rate.
    const int64_t capture = boot + (number * period);
    const int64_t catching_up = boot + (160 * period) + ((number - 100) * period / 3);
    CHECK(clock.time_of(number * period, number < 100 ? capture : std::max(capture, catching_up)) ==
          capture);
  }
}

TEST_CASE("after a camera's pause, a stall of the network does not bunch up the pictures") {
  for (int stall_at = 60; stall_at < 160; ++stall_at) {
    CAPTURE(stall_at);
    TrackClock clock(0);
    int64_t last = 0;
    int64_t least_step = period;
    int64_t error = 0;
    for (int number = 0; number < 300; ++number) {
      // The camera and its clock stop for 2 s. Later, 30 pictures come at once.
      const auto capture = [](int of) { return boot + (of * period) + (of < 50 ? 0 : 2000 * ms); };
      const int64_t arrival = capture(number < stall_at ? number : std::max(number, stall_at + 30));
      const int64_t time = clock.time_of(number * period, arrival);
      least_step = std::min(least_step, time - std::exchange(last, time));
      error = time - capture(number);
    }
    CHECK(least_step == period);
    CHECK(error == 0);
  }
}

TEST_CASE("a gap in a file with B-frames is one pause, and leaves no delay behind") {
  for (int gap_at = 20; gap_at < 24; ++gap_at) {
    CAPTURE(gap_at);
    const auto time_of = [&](int number) {
      return (number * period) + (number < gap_at ? 0 : 2 * second);
    };
    Pacer pacer({});
    int pauses = 0;
    int64_t last_due = 0;
    int64_t delay = 0;
    for (int index = 0; index <= 100; ++index) {
      const int number = index == 0 ? 0 : index + (index % 4 == 1 ? 3 : -1);  // 0, 4, 1, 2, 3, 8.
      Sample sample{.packet = picture(index == 0),
                    .timestamp_ns = time_of(number),
                    .decode_timestamp_ns = time_of(index - 1)};
      GST_BUFFER_DURATION(sample.packet.buffer.get()) = period;
      const int64_t shown = pacer.wait(Track::video, sample, 1h).value_or(0);
      const int64_t due = pacer.video_due_ns();
      delay = due - shown;
      CHECK((delay >= 0 && due > last_due));
      pauses += due - std::exchange(last_due, due) > second && index > 0 ? 1 : 0;
    }
    CHECK(pauses == 1);
    CHECK(delay < 5 * period);
  }
}

TEST_CASE(
    "a file's next pass starts one picture later, though its durations are the clock's tick") {
  Pacer pacer({});
  int64_t shown = 0;
  for (int number = 0; number < 10; ++number) {
    Sample sample{.packet = picture(number == 0), .timestamp_ns = number * period};
    GST_BUFFER_DURATION(sample.packet.buffer.get()) = ms;
    shown = pacer.wait(Track::video, sample, 1h).value_or(0);
  }
  CHECK(pacer.video_end().time_ns == shown + period);
}

TEST_CASE("a slow file with B-frames and no DTS keeps its times, and its next pass follows on") {
  Pacer pacer({});
  std::optional<int64_t> start;
  for (const int64_t number : {0, 4, 2, 1, 3, 5, 9, 7, 6, 8}) {
    Sample sample{.packet = picture(number == 0),
                  .timestamp_ns = number * second,
                  .order = {1, 2 * number},
                  .counts_per_picture = 2};
    GST_BUFFER_DURATION(sample.packet.buffer.get()) = second;
    const int64_t shown = pacer.wait(Track::video, sample, 1h).value_or(0);
    if (!start) start = shown;
    CHECK(shown - *start == number * second);
  }
  const Pacer::Seam end = pacer.video_end();
  CHECK(end.time_ns + end.lead_ns == pacer.video_due_ns() + second);
}

TEST_CASE("audio and video are put in step, whichever takes longer to come") {
  int64_t audio_transit = 0;
  SUBCASE("video") {
    audio_transit = 20 * ms;
  }
  SUBCASE("audio") {
    audio_transit = 1500 * ms;
  }
  Timeline timeline({});
  TrackTimes errors{};
  for (int number = 0; number < 500; ++number) {
    for (const auto& [track, transit] :
         {std::pair(Track::video, 300 * ms), std::pair(Track::audio, audio_transit)}) {
      const int64_t arrival = boot + (number * period);
      const int64_t capture = arrival - transit;
      Sample sample{picture(true), arrival, false, capture - hour, {}, capture, {}, {number + 1}};
      for (const MediaPacket& packet : timeline.add(track, std::move(sample), true, arrival))
        errors.at(size_t(track)) = packet.pts_ns() - capture;
    }
  }
  CHECK(std::abs(errors[0] - errors[1]) < 10 * ms);
}

TEST_CASE("runs of B-frames of any length cause no gap, and leave the audio in step") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const int64_t spacing = std::array{100 * ms, 200 * ms, 500 * ms, 1000 * ms}.at(seed % 4);
    // An encoder sends no picture before its capture. A file's relay does.
    const int64_t delay = seed % 3 == 0 ? 0 : 3 * spacing;
    const int64_t percent = seed % 5 == 0 ? 99 : 100;  // The rate of the camera's clock.
    CAPTURE(seed);
    std::mt19937 random(seed);
    std::vector<int> numbers{0};
    while (numbers.size() < 300) {
      const int first = int(numbers.size());
      numbers.push_back(first + (first < 10 || random() % 2 == 0 ? 0 : int(random() % 4)));
      for (int number = first; number < numbers[first]; ++number) numbers.push_back(number);
    }

    Timeline timeline({});
    std::vector<int64_t> times;
    TrackTimes errors{};
    const auto send = [&](Track track, int64_t capture, int64_t arrival, int64_t count) {
      const int64_t timestamp = capture * percent / 100;
      Sample sample{
          picture(true), boot + arrival, false, timestamp, {}, timestamp, {}, {1, count}, 2, 1};
      for (const MediaPacket& packet :
           timeline.add(track, std::move(sample), true, boot + arrival)) {
        errors.at(size_t(track)) = packet.pts_ns() - capture;
        if (track == Track::video) times.push_back(packet.pts_ns());
      }
    };
    for (int64_t now = 0; now - delay < std::ssize(numbers) * spacing; now += 20 * ms) {
      send(Track::audio, now, now, 0);
      if (now < delay || (now - delay) % spacing != 0) continue;
      const int64_t number = numbers[(now - delay) / spacing];
      send(Track::video, number * spacing, now, 2 * number);
    }
    std::ranges::sort(times);
    std::adjacent_difference(times.begin(), times.end(), times.begin());
    CHECK(*std::max_element(times.begin() + 1, times.end()) < 2 * spacing);
    CHECK(std::abs(errors[0] - errors[1]) < 150 * ms);
  }
}

TEST_CASE("with no B-frames the DTS is the PTS, whatever the header allows") {
  std::vector<int> numbers(100);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto times = times_in_order(numbers, 16);
  CHECK(std::all_of(times.begin() + 2, times.end(),
                    [](const auto& one) { return one.dts == one.pts; }));
}

TEST_CASE("no picture comes at or before an earlier DTS, wherever B-frames begin and end") {
  std::mt19937 random(1);
  for (int run = 0; run < 200; ++run) {
    std::vector<int> numbers{0};
    const std::function<void(int, int)> add_pyramid = [&](int after, int before) {
      if (before - after < 2) return;
      const int middle = numbers.emplace_back(run % 2 == 0 ? (after + before) / 2 : after + 1);
      add_pyramid(after, middle);
      add_pyramid(middle, before);
    };
    for (int last = 0; last < 400;) {
      const int next = last + 1 + (last > run && last < 250 ? int(random() % 8) : 0);
      numbers.push_back(next);
      add_pyramid(std::exchange(last, next), next);
    }
    const auto times = times_in_order(numbers, 16);
    bool is_sound = true;
    for (size_t i = 1; i < times.size(); ++i) {
      is_sound = is_sound && !times[i].is_too_late && times[i - 1].dts < times[i].dts &&
                 times[i].dts <= times[i].pts &&
                 std::abs(times[i].pts - boot - (numbers[i] * period)) < 10;
    }
    CHECK(is_sound);
    CHECK(times.back().dts == times.back().pts);
  }
}

TEST_CASE("a header that denies its B-frames costs only the first") {
  const auto times = times_in_order({0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9}, 0);
  CHECK(std::ranges::count(times, true, &PictureClock::Times::is_too_late) == 1);
}

TEST_CASE("a decoder that is behind skips to the newest keyframe, or a second later to the next") {
  Backlog backlog = backlog_of(25, 10);
  CHECK(!backlog.shed(500ms, 490 * ms));
  CHECK(backlog.shed(500ms, 25 * period));
  CHECK(backlog.take_skipped() == 20);
  CHECK(backlog.pop().restarts);

  CHECK(!backlog.shed(500ms, (21 * period) + (1400 * ms)));
  CHECK(backlog.shed(500ms, (21 * period) + (1600 * ms)));
  backlog.push(picture(false), hour);
  CHECK(backlog.empty());
  CHECK(backlog.take_skipped() == 5);
  backlog.push(picture(true), hour);
  CHECK(backlog.pop().restarts);
}

TEST_CASE("an excused delay is no overload, as long as it shrinks") {
  Backlog backlog = backlog_of(50, 10);
  backlog.excuse(50 * period);
  CHECK(!backlog.shed(500ms, (50 * period) + (400 * ms)));
  CHECK(backlog.shed(500ms, (50 * period) + (480 * ms)));
  CHECK(!backlog_of(50, 10).shed(forever, hour));
}

}  // namespace cudaring::camera
