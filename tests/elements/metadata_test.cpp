// What travels with the frames: their fields, their metas, and the events between them.
#include <atomic>
#include <mutex>

#include "cudaring/producer.hpp"
#include "elements/check.hpp"

namespace cudaring::test {
namespace {

/// Notes the frames, tags and custom events that reach a consumer's sink, in order.
class Diary {
 public:
  explicit Diary(const Pipeline& consumer) {
    watch(
        consumer["out"], "sink", GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM, [this](GstPadProbeInfo* info) {
          const std::scoped_lock lock(mutex_);
          if (GST_IS_BUFFER(info->data)) {
            text_ += std::to_string(GST_PAD_PROBE_INFO_BUFFER(info)->offset) + " ";
            return;
          }
          GstEvent* const event = GST_PAD_PROBE_INFO_EVENT(info);
          if (event->type == GST_EVENT_TAG) {
            GstTagList* tags = nullptr;
            gchar* title = nullptr;
            gst_event_parse_tag(event, &tags);
            gst_tag_list_get_string(tags, GST_TAG_TITLE, &title);
            text_ += gst::take_string(title) +
                     (gst_tag_list_get_scope(tags) == GST_TAG_SCOPE_GLOBAL ? "! " : " ");
          } else if (g_str_has_prefix(GST_EVENT_TYPE_NAME(event), "custom")) {
            text_ +=
                gst_structure_get_string(gst_event_get_structure(event), "word") + std::string(" ");
          }
        });
  }

  void expect(const char* text) {
    const std::scoped_lock lock(mutex_);
    ck_assert_str_eq(text_.c_str(), text);
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

/// Stands in for upstream, so that frames and events are in a known order.
class Script {
 public:
  explicit Script(const Ring& ring, const std::string& options = "")
      : producer("identity name=first !" + ring.sink("async=false " + options)),
        pad_(gst_element_get_static_pad(producer["first"], "sink")) {
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    send(gst_event_new_stream_start("script"));
    send(gst_event_new_caps(
        Ref(gst_caps_from_string(("video/x-raw," + Ring::small).c_str())).get()));
    send(gst_event_new_segment(&segment));
  }

  void send(GstEvent* event) const { EXPECT(gst_pad_send_event(pad_.get(), event)); }
  void frame(uint64_t number) const {
    EXPECT_EQ(gst_pad_chain(pad_.get(), pattern_buffer(number).release()), GST_FLOW_OK);
  }
  void say(const std::string& word, GstEventType type = GST_EVENT_CUSTOM_DOWNSTREAM) const {
    send(gst_event_new_custom(
        type, gst_structure_new("note", "word", G_TYPE_STRING, word.c_str(), nullptr)));
  }
  void title(const char* word, GstTagScope scope = GST_TAG_SCOPE_STREAM) const {
    GstTagList* const tags = gst_tag_list_new(GST_TAG_TITLE, word, nullptr);
    gst_tag_list_set_scope(tags, scope);
    send(gst_event_new_tag(tags));
  }

  Pipeline producer;

 private:
  Ref<GstPad> pad_;
};

Ref<GstSample> send_across(Ref<GstBuffer> buffer) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  producer.push(pattern_buffer(0));
  producer.push(std::move(buffer));
  (void)consumer.pull();
  return consumer.pull();
}

/// Sends two events and two frames. It flushes the consumer while its source pushes the first query
/// or event that `is_moment` picks. The events must follow a segment all the same.
void flush_while_starting(bool (*is_moment)(gpointer), const char* expected_diary) {
  const Ring ring;
  const Pipeline consumer(ring.to_app() + " async=false", GST_STATE_NULL);
  Diary diary(consumer);
  const Ref pad(gst_element_get_static_pad(consumer["source"], "src"));
  std::atomic<bool> reached = false;
  watch(consumer["out"], "sink",
        GstPadProbeType(GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM),
        [&](GstPadProbeInfo* info) {
          if (GST_IS_EVENT(info->data) && GST_EVENT_TYPE(info->data) == GST_EVENT_CUSTOM_DOWNSTREAM)
            EXPECT(Ref(gst_pad_get_sticky_event(pad.get(), GST_EVENT_SEGMENT, 0)));
          if (!is_moment(info->data) || reached.exchange(true)) return;
          EXPECT(eventually([&] { return GST_PAD_IS_FLUSHING(pad.get()); }));
        });
  consumer.set_state(GST_STATE_PLAYING);
  const Script script(ring);
  script.title("film", GST_TAG_SCOPE_GLOBAL);
  script.say("hello");
  script.frame(0);
  EXPECT(eventually([&] { return reached.load(); }));
  consumer.flush("source");
  script.frame(1);
  script.send(gst_event_new_eos());
  (void)consumer.pull_all();
  diary.expect(expected_diary);
}

}  // namespace

ELEMENT_TEST(duration_offsets_and_flags_arrive) {
  Ref<GstBuffer> sent = pattern_buffer(7);
  sent->dts = 5;
  sent->offset_end = 99;
  const guint flags = guint{GST_BUFFER_FLAG_MARKER} | GST_BUFFER_FLAG_GAP |
                      GST_BUFFER_FLAG_DISCONT | GST_VIDEO_BUFFER_FLAG_INTERLACED |
                      GST_VIDEO_BUFFER_FLAG_TFF;
  GST_BUFFER_FLAG_SET(sent.get(), flags);
  const Ref<GstSample> sample = send_across(sent);
  const GstBuffer* const got = buffer_in(sample);
  EXPECT(std::tie(got->pts, got->dts, got->duration, got->offset, got->offset_end) ==
         std::tie(sent->pts, sent->dts, sent->duration, sent->offset, sent->offset_end));
  EXPECT_EQ(GST_BUFFER_FLAGS(got), flags);
}

ELEMENT_TEST(serializable_metas_arrive_and_custom_ones_too) {
  gst_meta_register_custom_simple("DetectionsMeta");
  const Ref ntp(gst_caps_new_empty_simple("timestamp/x-ntp"));
  Ref<GstBuffer> sent = pattern_buffer(1);
  gst_buffer_add_reference_timestamp_meta(sent.get(), ntp.get(), 123, 45);
  gst_structure_set(
      gst_custom_meta_get_structure(gst_buffer_add_custom_meta(sent.get(), "DetectionsMeta")),
      "label", G_TYPE_STRING, "a \"cat\", <big>", nullptr);

  const Ref<GstSample> sample = send_across(sent);
  EXPECT_EQ(gst_buffer_get_reference_timestamp_meta(buffer_in(sample), ntp.get())->timestamp, 123);
  GstCustomMeta* const custom = gst_buffer_get_custom_meta(buffer_in(sample), "DetectionsMeta");
  EXPECT(custom);
  ck_assert_str_eq(gst_structure_get_string(gst_custom_meta_get_structure(custom), "label"),
                   "a \"cat\", <big>");
}

ELEMENT_TEST(regions_time_codes_and_captions_arrive) {
  Ref<GstBuffer> sent = pattern_buffer(1);
  auto* const face = gst_buffer_add_video_region_of_interest_meta(sent.get(), "face", 1, 2, 30, 40);
  face->id = 5;
  face->parent_id = 4;
  gst_video_region_of_interest_meta_add_param(face,
                                              gst_structure_new_from_string("score,value=0.5"));
  g_autoptr(GDateTime) jam = g_date_time_new_from_iso8601("2020-02-03T04:05:06.5+05:30", nullptr);
  const GstVideoTimeCode& code =
      gst_buffer_add_video_time_code_meta_full(sent.get(), 30000, 1001, jam,
                                               GST_VIDEO_TIME_CODE_FLAGS_DROP_FRAME, 1, 2, 3, 4, 0)
          ->tc;
  const guint8 text[] = {0xfc, 0x94, 0x2c};
  gst_buffer_add_video_caption_meta(sent.get(), GST_VIDEO_CAPTION_TYPE_CEA708_RAW, text,
                                    sizeof text);

  const Ref<GstSample> sample = send_across(sent);
  auto* const region = gst_buffer_get_video_region_of_interest_meta_id(buffer_in(sample), 5);
  EXPECT(region && region->roi_type == face->roi_type && region->parent_id == 4);
  EXPECT(std::tie(region->x, region->y, region->w, region->h) == std::tuple(1U, 2U, 30U, 40U));
  EXPECT(gst_structure_is_equal(gst_video_region_of_interest_meta_get_param(region, "score"),
                                gst_video_region_of_interest_meta_get_param(face, "score")));
  const GstVideoTimeCode& got = gst_buffer_get_video_time_code_meta(buffer_in(sample))->tc;
  EXPECT(gst::take_string(gst_video_time_code_to_string(&got)) == "01:02:03;04");
  EXPECT_EQ(gst_video_time_code_compare(&got, &code), 0);
  EXPECT(gst::take_string(g_date_time_format_iso8601(got.config.latest_daily_jam)) ==
         "2020-02-03T04:05:06.500000+05:30");
  const GstVideoCaptionMeta* const caption = gst_buffer_get_video_caption_meta(buffer_in(sample));
  EXPECT(caption && caption->caption_type == GST_VIDEO_CAPTION_TYPE_CEA708_RAW);
  EXPECT(std::ranges::equal(std::span(caption->data, caption->size), text));
}

ELEMENT_TEST(metadata_past_the_limit_is_an_error_that_names_it) {
  const Ring ring;
  const Pipeline producer(ring.from_app("wait-for-consumers=0"));
  Ref<GstBuffer> buffer = pattern_buffer(0);
  const std::vector<guint8> text(limits::metadata_bytes);
  gst_buffer_add_video_caption_meta(buffer.get(), GST_VIDEO_CAPTION_TYPE_CEA708_RAW, text.data(),
                                    text.size());
  producer.push(buffer);
  producer.wait_for(GST_MESSAGE_ERROR, "limit of 1048576 bytes");
}

ELEMENT_TEST(a_library_producers_own_metadata_arrives_as_bytes) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  Producer producer({.address = ring.address, .memory = memory()});
  EXPECT(producer.wait_for_consumers(1, patience) == Status::ok);
  const std::string note = "{\"gain\": 3}";
  producer.publish(*producer.acquire(make_layout("RGB", 8, 8, memory())),
                   {.metadata = std::as_bytes(std::span(note))});

  const Ref<GstSample> sample = consumer.pull();
  GstCustomMeta* const meta = gst_buffer_get_custom_meta(buffer_in(sample), "CudaRingMeta");
  EXPECT(meta);
  GstBuffer* const bytes =
      gst_value_get_buffer(gst_structure_get_value(gst_custom_meta_get_structure(meta), "bytes"));
  EXPECT(gst_buffer_get_size(bytes) == note.size() &&
         gst_buffer_memcmp(bytes, 0, note.data(), note.size()) == 0);
}

ELEMENT_TEST(tags_and_custom_events_arrive_in_order_with_the_frames) {
  const Ring ring;
  const Pipeline consumer(ring.to_app(), GST_STATE_NULL);
  Diary diary(consumer);
  consumer.set_state(GST_STATE_PLAYING);
  const Script script(ring);
  script.title("film", GST_TAG_SCOPE_GLOBAL);
  script.frame(0);
  script.say("one");
  script.title("scene");
  script.say("two", GST_EVENT_CUSTOM_BOTH);
  script.frame(1);
  script.frame(2);
  script.say("last");
  script.send(gst_event_new_eos());
  consumer.finish();
  diary.expect("film! 0 one scene two 1 2 last ");
}

ELEMENT_TEST(a_late_joiner_gets_the_sticky_events_and_a_slow_one_those_of_dropped_frames) {
  const Ring ring;
  const Script script(ring, "wait-for-consumers=0");
  script.title("old");
  script.say("stale", GST_EVENT_CUSTOM_DOWNSTREAM_STICKY);
  script.say("missed");
  script.frame(0);
  script.title("new");
  script.say("sticky", GST_EVENT_CUSTOM_DOWNSTREAM_STICKY);
  script.frame(1);

  const Pipeline consumer(ring.to_app("delivery=latest"), GST_STATE_PAUSED);
  Diary diary(consumer);
  consumer.wait_for(GST_MESSAGE_ELEMENT, "cudaring-connected");
  script.say("kept");
  script.frame(2);
  script.frame(3);
  script.send(gst_event_new_eos());
  consumer.set_state(GST_STATE_PLAYING);
  consumer.finish();
  diary.expect("new sticky kept 3 ");
}

ELEMENT_TEST(host_the_log_of_events_stays_bounded_and_tells_of_one_that_cannot_go) {
  const Ring ring;
  const Script script(ring, "wait-for-consumers=0");
  for (int number = 0; number < 300; ++number) {
    script.say(std::string(10'000, 'x'));  // Three times the limit of the stream data in all.
    script.frame(number);
  }
  script.send(
      gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                           gst_structure_new("note", "where", G_TYPE_POINTER, &ring, nullptr)));
  script.producer.wait_for(GST_MESSAGE_WARNING, "cannot be serialized");
}

ELEMENT_TEST(host_events_that_add_up_past_the_limit_cost_a_warning_and_no_frame) {
  for (const auto type : {GST_EVENT_CUSTOM_DOWNSTREAM, GST_EVENT_CUSTOM_DOWNSTREAM_STICKY}) {
    for (const int events_a_frame : {1, 8}) {
      const Ring ring;
      const Pipeline consumer(ring.to_app());
      const Script script(ring);
      const std::string word(200'000, 'x');
      for (int number = 0; number < 8; ++number) {
        const std::string name = "note" + std::to_string(number);
        script.send(gst_event_new_custom(
            type, gst_structure_new(name.c_str(), "word", G_TYPE_STRING, word.c_str(), nullptr)));
        if ((number + 1) % events_a_frame != 0) continue;
        script.frame(number);
        EXPECT(has_pattern(consumer.pull()));
      }
      if (events_a_frame == 8 || type == GST_EVENT_CUSTOM_DOWNSTREAM_STICKY) {
        script.producer.wait_for(GST_MESSAGE_WARNING, "over 1 MiB together");
      }
    }
  }
}

ELEMENT_TEST(host_each_type_of_meta_that_cannot_cross_is_warned_of_once) {
  gst_meta_register_custom_simple("PointerMeta");
  const Ring ring;
  const Pipeline producer(ring.from_app("wait-for-consumers=0"));
  for (int number = 0; number < 5; ++number) {
    Ref<GstBuffer> buffer = pattern_buffer(number);
    gst_buffer_add_video_affine_transformation_meta(buffer.get());
    gst_structure_set(
        gst_custom_meta_get_structure(gst_buffer_add_custom_meta(buffer.get(), "PointerMeta")),
        "where", G_TYPE_POINTER, &ring, nullptr);
    producer.push(buffer);
  }
  EXPECT(eventually([&] { return producer.stat("sink", "frames") == 5; }));
  producer.wait_for(GST_MESSAGE_WARNING, "GstVideoAffineTransformationMeta");
  producer.wait_for(GST_MESSAGE_WARNING, "PointerMeta");
  EXPECT(!Ref(gst_bus_pop_filtered(GST_ELEMENT_BUS(producer.get()), GST_MESSAGE_WARNING)));
}

ELEMENT_TEST(host_a_flush_during_negotiation_loses_no_event) {
  const auto is_accept_caps = [](gpointer item) {
    return GST_IS_QUERY(item) && GST_QUERY_TYPE(item) == GST_QUERY_ACCEPT_CAPS;
  };
  flush_while_starting(is_accept_caps, "film! hello 0 1 ");
}

ELEMENT_TEST(host_a_flush_that_takes_the_first_frame_leaves_its_events_to_the_next) {
  const auto is_segment = [](gpointer item) {
    return GST_IS_EVENT(item) && GST_EVENT_TYPE(item) == GST_EVENT_SEGMENT;
  };
  flush_while_starting(is_segment, "film! hello 1 ");
}

}  // namespace cudaring::test
