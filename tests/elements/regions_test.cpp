// cudaringregions. tests/cameras/test_boxes.py runs it on a served camera.
#include <gst/analytics/analytics.h>

#include "base/deadline.hpp"
#include "cudaring/cudaring.hpp"
#include "elements/check.hpp"

namespace cudaring::test {
namespace {

/// A model that saw the frames of `ring` at twice their size.
class Model {
 public:
  Model(const Ring& ring, const std::string& name)
      : camera_(ring.address), address_(camera_ + "." + name), producer_({.name = name}) {}

  /// Unless the options say otherwise, a frame waits for longer than a test does.
  [[nodiscard]] std::string element(const std::string& options = "") const {
    return " cudaringregions latency=60000 address=" + address_ + " " + options;
  }

  void publish(int64_t capture_time_ns, const std::vector<Region>& regions) {
    const FrameId frame{camera_, {}, capture_time_ns, 128, 96};
    producer_.publish({&frame, 1}, {&regions, 1});
  }

 private:
  std::string camera_;
  std::string address_;
  RegionProducer producer_;
};

std::string through(const std::string& elements) {
  return "appsrc name=in is-live=true min-latency=0 max-latency=0 format=time caps=\"video/x-raw," +
         Ring::small + "\" !" + elements + " ! appsink name=out sync=false";
}

int64_t captured_at(uint64_t number) {
  static const int64_t first_ns = now_ns() - 500 * GST_MSECOND;
  return first_ns + static_cast<int64_t>(number * frame_ns);
}

Ref<GstBuffer> captured_frame(uint64_t number) {
  Ref<GstBuffer> buffer = pattern_buffer(number);
  gst_buffer_add_reference_timestamp_meta(
      buffer.get(), Ref(gst_caps_new_empty_simple("timestamp/x-cudaring-capture")).get(),
      captured_at(number), GST_CLOCK_TIME_NONE);
  return buffer;
}

/// Each region of interest as "label@x", and then each detection as "label:x".
std::string boxes_on(const Ref<GstSample>& sample) {
  std::string text;
  GstBuffer* const buffer = buffer_in(sample);
  for (gpointer state = nullptr; GstMeta* const meta = gst_buffer_iterate_meta_filtered(
                                     buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);) {
    const auto& region = *reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta);
    text += g_quark_to_string(region.roi_type) + ("@" + std::to_string(region.x)) + " ";
  }
  GstAnalyticsRelationMeta* const meta = gst_buffer_get_analytics_relation_meta(buffer);
  GstAnalyticsMtd part;
  for (gpointer state = nullptr;
       meta && gst_analytics_relation_meta_iterate(meta, &state,
                                                   gst_analytics_od_mtd_get_mtd_type(), &part);) {
    gint x = 0;
    gint other = 0;
    gfloat confidence = 0;
    gst_analytics_od_mtd_get_location(&part, &x, &other, &other, &other, &confidence);
    text += g_quark_to_string(gst_analytics_od_mtd_get_obj_type(&part)) +
            (":" + std::to_string(x)) + " ";
  }
  return text;
}

void expect_boxes(const Ref<GstSample>& sample, const char* wanted) {
  const std::string found = boxes_on(sample);
  fail_unless_equals_string(found.c_str(), wanted);
}

/// Waits until the element has taken a frame, and has `queued` more behind it.
void wait_until_waiting(const Pipeline& pipeline, guint queued) {
  EXPECT(eventually([&] {
    guint level = 0;
    guint64 unsent = 0;
    g_object_get(pipeline["waiting-frames"], "current-level-buffers", &level, nullptr);
    g_object_get(pipeline["in"], "current-level-buffers", &unsent, nullptr);
    return level == queued && unsent == 0;
  }));
}

}  // namespace

ELEMENT_TEST(host_frames_wait_for_a_model_at_a_fifth_of_the_rate_and_its_tracks_move) {
  const Ring ring;
  Model model(ring, "people");
  const Pipeline pipeline(through(model.element()));
  const Ref<GstBuffer> first = captured_frame(0);
  pipeline.push(first);
  for (uint64_t number = 1; number <= 5; ++number) pipeline.push(captured_frame(number));
  pipeline.end();
  wait_until_waiting(pipeline, 5);

  model.publish(captured_at(0), {{"man", 0, 0, 8, 8, 0.5, 1}, {"bag", 20, 0, 8, 8}});
  const Ref<GstSample> sample = pipeline.pull();
  expect_boxes(sample, "man@0 bag@10 man:0 bag:10 ");
  EXPECT(gst_buffer_peek_memory(buffer_in(sample), 0) == gst_buffer_peek_memory(first.get(), 0));
  EXPECT_EQ(gst_buffer_get_n_meta(first.get(), GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), 0);

  model.publish(captured_at(5), {{"man", 80, 0, 8, 8, 0.5, 1}});
  const std::vector<Ref<GstSample>> rest = pipeline.pull_all();
  EXPECT_EQ(rest.size(), 5);
  expect_boxes(rest[1], "man@16 bag@10 man:16 bag:10 ");
  expect_boxes(rest[4], "man@40 man:40 ");
}

ELEMENT_TEST(host_each_model_adds_its_regions_to_the_metas_that_a_shared_frame_has) {
  const Ring ring;
  Model people(ring, "people");
  Model cars(ring, "cars");
  const Pipeline pipeline(through(people.element() + " !" + cars.element()));
  // A label that looks like a stand-in gets one, as do all labels once there are too many.
  people.publish(captured_at(0), {{"cudaring-label-a", 2, 0, 8, 8}});
  cars.publish(captured_at(0), {{"cudaring-label-b", 4, 0, 8, 8}});
  const Ref<GstBuffer> shared = captured_frame(0);
  gst_buffer_add_video_region_of_interest_meta(shared.get(), "face", 7, 0, 1, 1);
  GstAnalyticsMtd part;
  gst_analytics_relation_meta_add_od_mtd(gst_buffer_add_analytics_relation_meta(shared.get()),
                                         g_quark_from_string("dog"), 9, 0, 1, 1, 1, &part);
  pipeline.push(pattern_buffer(0));  // appsrc copies its first buffer, if that is shared.
  EXPECT(pipeline.pull());
  pipeline.push(shared);
  const Ref<GstSample> sample = pipeline.pull();
  expect_boxes(sample,
               "face@7 cudaring-label-0@1 cudaring-label-1@2 "
               "dog:9 cudaring-label-0:1 cudaring-label-1:2 ");
  const GValue* const labels = gst_structure_get_value(
      gst_buffer_get_custom_meta(buffer_in(sample), "CudaRingLabelsMeta")->structure, "labels");
  fail_unless_equals_string(g_value_get_string(gst_value_array_get_value(labels, 1)),
                            "cudaring-label-b");
}

ELEMENT_TEST(host_old_boxes_go_away_and_a_model_may_restart) {
  const Ring ring;
  std::optional<Model> model(std::in_place, ring, "people");
  const Pipeline pipeline(through(model->element("latency=50 hold=0.1")));
  const auto publish = [&](uint64_t number, const char* label) {
    model->publish(captured_at(number), {{label, 0, 0, 8, 8}});
    pipeline.wait_for(GST_MESSAGE_ELEMENT, "cudaring-connected");
  };
  const auto pass = [&](uint64_t number) {
    pipeline.push(captured_frame(number));
    return pipeline.pull();
  };
  expect_boxes(pass(0), "");
  publish(1, "old");
  expect_boxes(pass(6), "old@0 old:0 ");
  expect_boxes(pass(7), "");

  model.emplace(ring, "people");
  pipeline.wait_for(GST_MESSAGE_ELEMENT, "cudaring-disconnected");
  expect_boxes(pass(8), "");
  publish(9, "new");
  expect_boxes(pass(9), "new@0 new:0 ");
}

ELEMENT_TEST(host_a_flush_or_a_stop_ends_the_wait_for_regions_and_earlier_frames_find_theirs) {
  const Ring ring;
  Model model(ring, "people");
  model.publish(captured_at(0), {{"early", 0, 0, 8, 8}});
  model.publish(captured_at(500), {{"late", 0, 0, 8, 8}});
  const Pipeline pipeline(through(model.element()));
  const auto leave_frames_waiting = [&] {
    for (const uint64_t number : {500, 501, 502}) pipeline.push(captured_frame(number));
    expect_boxes(pipeline.pull(), "late@0 late:0 ");
    wait_until_waiting(pipeline, 1);
  };
  const Deadline hang(patience);
  leave_frames_waiting();
  pipeline.flush("in");
  EXPECT(!hang.passed());
  pipeline.push(captured_frame(0));
  expect_boxes(pipeline.pull(), "early@0 early:0 ");

  leave_frames_waiting();
  pipeline.set_state(GST_STATE_READY);
  EXPECT(!hang.passed());
  pipeline.set_state(GST_STATE_PLAYING);
  leave_frames_waiting();
}

ELEMENT_TEST(host_each_wait_for_regions_adds_to_the_latency) {
  const Ring ring;
  const std::string element = " cudaringregions address=" + ring.address;
  const Pipeline pipeline(through(element + " !" + element + " latency=50 name=last"));
  const Ref query(gst_query_new_latency());
  EXPECT(
      gst_pad_query(Ref(gst_element_get_static_pad(pipeline["last"], "src")).get(), query.get()));
  gboolean is_live = FALSE;
  GstClockTime least = 0;
  GstClockTime most = 0;
  gst_query_parse_latency(query.get(), &is_live, &least, &most);
  EXPECT(is_live && most > least);
  EXPECT_EQ(least, 250 * GST_MSECOND);
}

ELEMENT_TEST(host_an_absent_model_does_not_slow_a_stream_that_is_faster_than_real_time) {
  const Ring ring;
  const Pipeline pipeline(through(Model(ring, "people").element("latency=300")));
  // If each queue-full of these waited for `latency`, they would take a minute.
  for (uint64_t number = 0; number < 400; ++number) pipeline.push(captured_frame(number * 50));
  pipeline.end();
  const Deadline hang(patience);
  EXPECT_EQ(pipeline.pull_all().size(), 400);
  EXPECT(!hang.passed());
}

ELEMENT_TEST(host_a_model_whose_results_keep_coming_too_late_gets_a_warning) {
  const Ring ring;
  Model model(ring, "people");
  const Pipeline pipeline(through(model.element("name=regions latency=1")));
  uint64_t number = 0;
  const auto publish_late = [&] {
    pipeline.push(captured_frame(number));
    EXPECT(pipeline.pull());
    model.publish(captured_at(number++), {});
    std::this_thread::sleep_for(std::chrono::nanoseconds(frame_ns));
  };
  for (gboolean is_connected = FALSE; !is_connected; publish_late())
    g_object_get(pipeline["regions"], "connected", &is_connected, nullptr);
  for (uint64_t count = 0; count < 3 * GST_SECOND / frame_ns; ++count) publish_late();
  pipeline.wait_for(GST_MESSAGE_WARNING, "Raise latency, which is 1 ms");
}

ELEMENT_TEST(frames_that_wait_for_regions_are_not_copied_and_keep_their_caps) {
  const Ring ring;
  Model model(ring, "people");
  const Pipeline consumer(ring.source() + " !" + model.element() +
                          " ! appsink name=out sync=false");
  const Pipeline producer(ring.from_app());
  for (uint64_t number = 0; number < 10; ++number) producer.push(captured_frame(number));
  EXPECT(eventually([&] { return consumer.stat("source", "delivered") == 10; }));
  model.publish(captured_at(0), {{"man", 20, 0, 8, 8}});
  model.publish(captured_at(9), {});
  for (uint64_t number = 0; number < 10; ++number) {
    const Ref<GstSample> sample = consumer.pull();
    EXPECT(has_pattern(sample));
    expect_boxes(sample, number < 9 ? "man@10 man:10 " : "");
    const GstCapsFeatures* const features =
        gst_caps_get_features(gst_sample_get_caps(sample.get()), 0);
    EXPECT_EQ(gst_caps_features_contains(features, "memory:CUDAMemory"), on_gpu());
  }
  EXPECT_EQ(consumer.stat("source", "copied"), 0);
}

ELEMENT_TEST(host_regions_need_a_ring_of_regions_and_frames_from_a_ring) {
  const Ring ring;
  {
    const Pipeline pipeline(through(" cudaringregions"), GST_STATE_READY);
    EXPECT_EQ(gst_element_set_state(pipeline.get(), GST_STATE_PAUSED), GST_STATE_CHANGE_FAILURE);
    pipeline.wait_for(GST_MESSAGE_ERROR, "Set address");
  }
  PacketProducer packets({.address = ring.address, .caps = "audio/x-opus"});
  packets.publish({});
  const Pipeline pipeline(through(" cudaringregions latency=60000 address=" + ring.address));
  pipeline.push(pattern_buffer(0));
  expect_boxes(pipeline.pull(), "");
  pipeline.wait_for(GST_MESSAGE_WARNING, "no capture time");
  pipeline.push(captured_frame(1));
  pipeline.wait_for(GST_MESSAGE_ERROR, "has no regions, but audio/x-opus");
}

}  // namespace cudaring::test
