// Timestamps, segments and latency, in each timestamp mode.
#include <atomic>

#include "elements/check.hpp"

namespace cudaring::test {
namespace {

constexpr GstClockTime six_hours = 6 * 3600 * GST_SECOND;
const std::string modes[] = {"timestamp-mode=clock", "timestamp-mode=original"};

GstClockTime original_time(const Ref<GstSample>& sample) {
  const Ref caps(gst_caps_new_empty_simple("timestamp/x-cudaring-original"));
  const auto* const meta = gst_buffer_get_reference_timestamp_meta(buffer_in(sample), caps.get());
  return meta ? meta->timestamp : GST_CLOCK_TIME_NONE;
}

GstClockTime now_in(const Pipeline& pipeline) {
  return gst_element_get_current_running_time(pipeline["source"]);
}

/// Pulls frames, each of which has to be later than the one before and no later than the present.
class Follower {
 public:
  explicit Follower(const Pipeline& consumer) : consumer_(consumer) {}

  Ref<GstSample> pull() {
    Ref<GstSample> sample = consumer_.pull();
    const GstClockTime time = running_time(sample);
    fail_unless(GST_CLOCK_TIME_IS_VALID(time) && static_cast<int64_t>(time) > last_,
                "Running time fell");
    // A sink that syncs would sit on a frame from further ahead.
    EXPECT(time < now_in(consumer_) + (2 * GST_SECOND));
    last_ = static_cast<int64_t>(time);
    return sample;
  }

  void skip(int count) {
    for (int i = 0; i < count; ++i) pull();
  }

 private:
  const Pipeline& consumer_;
  int64_t last_ = -1;
};

/// A producer that is not live, is paced by its sink, and can seek.
std::string player(const Ring& ring, const std::string& source = "", const std::string& sink = "") {
  return "videotestsrc " + source + " ! video/x-raw," + Ring::small + " !" +
         ring.sink("sync=true " + sink);
}

void let_it_wait(const Pipeline& producer) {
  producer.settle();
  EXPECT(eventually(
      [&] { return gst_element_get_current_running_time(producer["sink"]) > 400 * GST_MSECOND; }));
}

}  // namespace

ELEMENT_TEST(a_late_joiner_starts_at_its_own_running_time_with_the_original_at_hand) {
  for (const std::string& mode : modes) {
    const Ring ring;
    const std::string offset = "timestamp-offset=" + std::to_string(six_hours);
    const Pipeline producer(
        player(ring, offset, "wait-for-consumers=0 ts-offset=-" + std::to_string(six_hours)));
    EXPECT(eventually([&] { return producer.stat("sink", "frames") > 5; }));
    const Pipeline consumer(ring.to_app(mode));
    Follower follower(consumer);
    for (int i = 0; i < 5; ++i) {
      const Ref<GstSample> sample = follower.pull();
      EXPECT(buffer_in(sample)->offset > 5);
      EXPECT_EQ(original_time(sample), six_hours + (buffer_in(sample)->offset * frame_ns));
      EXPECT_EQ(buffer_in(sample)->pts == original_time(sample), mode == modes[1]);
    }
  }
}

ELEMENT_TEST(timestamps_follow_this_pipelines_clock_whatever_the_producers) {
  for (const std::string& mode : modes) {
    const Ring ring;
    const Pipeline consumer(ring.to_app(mode), GST_STATE_NULL);
    const Ref clock(GST_CLOCK(gst_object_ref_sink(
        g_object_new(GST_TYPE_SYSTEM_CLOCK, "clock-type", GST_CLOCK_TYPE_REALTIME, nullptr))));
    gst_pipeline_use_clock(GST_PIPELINE(consumer.get()), clock.get());
    consumer.set_state(GST_STATE_PLAYING);
    let_pass(consumer, 200 * GST_MSECOND);
    const Pipeline producer(player(ring));
    EXPECT(running_time(Follower(consumer).pull()) > 180 * GST_MSECOND);
    Follower(consumer).skip(5);
  }
}

ELEMENT_TEST(clock_mode_stamps_the_moment_of_presentation_and_not_of_arrival) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("timestamp-mode=clock buffer-size=30") + " max-buffers=1",
                          GST_STATE_NULL);
  const Pipeline producer(player(ring), GST_STATE_NULL);
  // Made ahead, since the driver may hold up the producer while it makes one for the consumer.
  const Ref<GstContext> context = application_context();
  consumer.play_with(context);
  producer.play_with(context);
  (void)consumer.pull();
  EXPECT(eventually([&] { return producer.stat("sink", "frames") > 28; }));

  // These have been queued, and all arrive at once. A loaded machine presents some of them late.
  int even = 0;
  GstClockTime last = running_time(consumer.pull());
  for (int i = 0; i < 20; ++i) {
    const GstClockTime time = running_time(consumer.pull());
    even +=
        std::abs(GST_CLOCK_DIFF(std::exchange(last, time) + frame_ns, time)) < 200 * GST_USECOND;
  }
  EXPECT(even >= 5);
}

ELEMENT_TEST(running_time_rises_behind_a_sink_that_does_not_sync) {
  for (const std::string& mode : modes) {
    const Ring ring;
    const Pipeline consumer(ring.to_app(mode));
    const Pipeline producer(ring.from_pattern("num-buffers=50"));
    Follower(consumer).skip(50);
  }
}

ELEMENT_TEST(frames_with_no_timestamp_get_one_in_clock_mode_alone) {
  for (const std::string& mode : modes) {
    const Ring ring;
    const Pipeline consumer(ring.to_app(mode));
    const Pipeline producer(ring.from_app("sync=true"));
    for (int number = 0; number < 4; ++number) {
      Ref<GstBuffer> buffer = pattern_buffer(number);
      buffer->pts = buffer->duration = GST_CLOCK_TIME_NONE;
      producer.push(buffer);
    }
    (void)consumer.pull();  // Every source stamps its first buffer.
    for (int number = 1; number < 4; ++number) {
      const Ref<GstSample> sample = consumer.pull();
      EXPECT_EQ(GST_CLOCK_TIME_IS_VALID(running_time(sample)), mode == modes[0]);
      EXPECT(!GST_CLOCK_TIME_IS_VALID(original_time(sample)));
    }
  }
}

ELEMENT_TEST(running_time_rises_through_a_pause_on_either_side) {
  for (const std::string& mode : modes) {
    for (const char* const delivery : {" delivery=lossless", " delivery=drop-oldest"}) {
      const Ring ring;
      const Pipeline consumer(ring.to_app(mode + delivery));
      const Pipeline producer(player(ring));
      Follower follower(consumer);
      follower.skip(3);
      producer.set_state(GST_STATE_PAUSED);
      let_pass(consumer, 60 * GST_MSECOND);
      producer.set_state(GST_STATE_PLAYING);
      follower.skip(5);
      consumer.set_state(GST_STATE_PAUSED);
      const int64_t frames = producer.stat("sink", "frames");
      EXPECT(eventually([&] {
        return producer.stat("sink", "frames") > frames + 5 ||
               producer.stat("sink", "paced_ns") > 0;
      }));
      consumer.set_state(GST_STATE_PLAYING);
      follower.skip(8);
    }
  }
}

ELEMENT_TEST(a_viewer_plays_on_after_the_producer_was_paused) {
  for (const std::string& mode : modes) {
    const Ring ring;
    const Pipeline consumer(ring.to_app(mode) + " sync=true qos=true max-lateness=150000000");
    const Pipeline producer(player(ring));
    Follower follower(consumer);
    follower.skip(5);
    producer.set_state(GST_STATE_PAUSED);
    let_pass(consumer, 400 * GST_MSECOND);
    producer.set_state(GST_STATE_PLAYING);
    // If they came late, the sink would drop all but one a second.
    const uint64_t first = buffer_in(follower.pull())->offset;
    follower.skip(13);
    EXPECT(buffer_in(follower.pull())->offset < first + 40);
  }
}

ELEMENT_TEST(a_flushing_seek_in_the_producer_is_a_discont_with_rising_running_time) {
  for (const std::string& mode : modes) {
    const Ring ring;
    const Pipeline consumer(ring.to_app(mode));
    const Pipeline producer(player(ring));
    Follower follower(consumer);
    follower.skip(3);
    for (const GstClockTime place : {100 * GST_SECOND, 0 * GST_SECOND}) {
      producer.settle();
      EXPECT(gst_element_seek_simple(producer.get(), GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH, place));
      Ref<GstSample> sample = follower.pull();
      while (original_time(sample) != place) sample = follower.pull();
      EXPECT(GST_BUFFER_IS_DISCONT(buffer_in(sample)));
      if (mode == modes[1]) {
        EXPECT_EQ(gst_segment_to_stream_time(gst_sample_get_segment(sample.get()), GST_FORMAT_TIME,
                                             place),
                  place);
      }
      follower.skip(2);
    }
  }
}

ELEMENT_TEST(a_lossless_consumer_muxes_a_file_of_the_right_duration) {
  const Ring ring;
  const std::string file = ring.folder / "out.mov";
  const Pipeline consumer(ring.source() +
                          " ! videoconvert ! jpegenc ! qtmux ! filesink location=" + file);
  let_pass(consumer, 100 * GST_MSECOND);
  const Pipeline producer(player(ring,
                                 "num-buffers=25 timestamp-offset=" + std::to_string(six_hours),
                                 "ts-offset=-" + std::to_string(six_hours)));
  EXPECT(eventually([&] { return producer.stat("sink", "frames") > 5; }));
  producer.set_state(GST_STATE_PAUSED);
  let_pass(consumer, 200 * GST_MSECOND);
  producer.set_state(GST_STATE_PLAYING);
  consumer.finish();
  consumer.set_state(GST_STATE_NULL);

  const Pipeline reader("filesrc location=" + file + " ! qtdemux ! appsink name=out sync=false");
  EXPECT_EQ(reader.pull_all().size(), 25);
  gint64 duration = 0;
  EXPECT(gst_element_query_duration(reader.get(), GST_FORMAT_TIME, &duration));
  EXPECT_EQ(duration, 25 * frame_ns);
}

ELEMENT_TEST(the_latency_query_tells_the_deadline_and_the_queue) {
  const Ring ring;
  const Pipeline lossy(
      ring.to_app("delivery=drop-oldest buffer-size=5 processing-deadline=7000000"));
  const Pipeline lossless(ring.to_app());
  const Pipeline producer(ring.from_pattern("num-buffers=1", "wait-for-consumers=2"));
  const auto latency_of = [](const Pipeline& consumer) {
    (void)consumer.pull();
    const Ref query(gst_query_new_latency());
    EXPECT(gst_element_query(consumer["source"], query.get()));
    std::tuple<gboolean, GstClockTime, GstClockTime> answer;
    gst_query_parse_latency(query.get(), &std::get<0>(answer), &std::get<1>(answer),
                            &std::get<2>(answer));
    return answer;
  };
  EXPECT(latency_of(lossy) == std::tuple(TRUE, 7'000'000UL, 7'000'000 + (5 * frame_ns)));
  EXPECT(latency_of(lossless) == std::tuple(TRUE, 20'000'000UL, GST_CLOCK_TIME_NONE));
}

ELEMENT_TEST(a_drop_sets_discont_and_posts_qos) {
  const Ring ring;
  std::atomic<bool> stalled = false;
  std::atomic<bool> go_on = false;
  const Pipeline consumer(ring.to_app("delivery=drop-oldest"));
  // The streaming thread is held in its first push, so it takes nothing while the queue overflows.
  watch(consumer["out"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo*) {
    stalled = true;
    EXPECT(eventually([&] { return go_on.load(); }));
  });
  const Pipeline producer(ring.from_app());
  producer.push(pattern_buffer(0));
  EXPECT(eventually([&] { return stalled.load(); }));
  for (int number = 1; number < 11; ++number) producer.push(pattern_buffer(number));
  EXPECT(eventually([&] { return producer.stat("sink", "frames") == 11; }));
  go_on = true;

  EXPECT_EQ(buffer_in(consumer.pull())->offset, 0);
  const Ref<GstSample> after_gap = consumer.pull();
  EXPECT_EQ(buffer_in(after_gap)->offset, 8);
  EXPECT(GST_BUFFER_IS_DISCONT(buffer_in(after_gap)));
  EXPECT(!GST_BUFFER_IS_DISCONT(buffer_in(consumer.pull())));
  guint64 dropped = 0;
  gst_message_parse_qos_stats(consumer.wait_for(GST_MESSAGE_QOS).get(), nullptr, nullptr, &dropped);
  EXPECT_EQ(dropped, 7);
}

ELEMENT_TEST(a_lossless_consumer_that_was_waited_for_gets_a_live_sources_backlog) {
  const Ring ring;
  const Pipeline producer(player(ring, "is-live=true num-buffers=25"));
  let_it_wait(producer);
  EXPECT_EQ(Pipeline(ring.to_app()).pull_all().size(), 25);
}

ELEMENT_TEST(timestamps_that_step_back_are_a_discont_with_rising_running_time) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  Follower follower(consumer);
  for (const int number : {50, 51, 0, 1}) {
    producer.push(pattern_buffer(number));
    EXPECT_EQ(GST_BUFFER_IS_DISCONT(buffer_in(follower.pull())), number % 2 == 0);
  }
}

ELEMENT_TEST(no_burst_follows_the_wait_for_consumers) {
  for (const bool live : {false, true}) {
    const Ring ring;
    const Pipeline producer(player(ring, live ? "is-live=true" : ""));
    let_it_wait(producer);
    const Pipeline consumer(ring.to_app("delivery=drop-oldest buffer-size=250"));
    const Ref<GstSample> first = consumer.pull();
    Follower(consumer).skip(9);
    const Ref<GstSample> eleventh = consumer.pull();
    EXPECT_EQ(buffer_in(first)->offset, 0);
    EXPECT_EQ(buffer_in(eleventh)->offset > 20, live);
    EXPECT(running_time(eleventh) > running_time(first) + (5 * frame_ns));
  }
}

}  // namespace cudaring::test
