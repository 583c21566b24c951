// Odd but legal things in one pipeline, which must neither crash it nor stop the others.
#include <atomic>

#include "elements/check.hpp"
#include "gst/gobject/messages.hpp"

namespace cudaring::test {
namespace {

guint num_consumers(GstElement* sink) {
  guint count = 0;
  g_object_get(sink, "num-consumers", &count, nullptr);
  return count;
}

}  // namespace

ELEMENT_TEST(a_lossless_source_that_has_stopped_streaming_paces_nobody) {
  for (const char* const ending :
       {"num-buffers=3", "! identity eos-after=3", "! identity error-after=3"}) {
    const Ring ring;
    const Pipeline finished(ring.source(ending) + " ! fakesink sync=false");
    const Pipeline other(ring.to_check());
    const Pipeline producer(ring.from_pattern("num-buffers=60", "wait-for-consumers=2"));
    other.finish();
    EXPECT_EQ(other.stat("check", "frames"), 60);
  }
}

ELEMENT_TEST(a_source_that_is_sent_eos_leaves_and_joins_again_after_a_flush) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_pattern("is-live=true"));
  (void)consumer.pull();
  EXPECT(gst_element_send_event(consumer.get(), gst_event_new_eos()));
  (void)consumer.pull_all();
  EXPECT(eventually([&] { return num_consumers(producer["sink"]) == 0; }));

  consumer.flush("source");
  EXPECT(eventually([&] { return num_consumers(producer["sink"]) == 1; }));
  EXPECT(has_pattern(consumer.pull()));
}

ELEMENT_TEST(host_only_an_error_upstream_that_still_stands_spoils_the_end_of_the_stream) {
  struct Case {
    const char* failing;
    bool is_restarted;
    GstMessageType result;
  };
  for (const auto [failing, is_restarted, result] : {Case{"in", false, GST_MESSAGE_ERROR},
                                                     {"in", true, GST_MESSAGE_EOS},
                                                     {"other", false, GST_MESSAGE_EOS}}) {
    const Ring ring;
    const Pipeline consumer(ring.source() + " ! fakesink sync=false");
    const Pipeline producer("appsrc name=in format=time caps=video/x-raw," + Ring::small +
                            " ! bin.( queue ! " + ring.sink() +
                            " ) fakesink name=other async=false");
    // As an application does that takes the messages for itself.
    gst::on_messages(producer.get(), [](GstMessage*) {});
    producer.push(pattern_buffer(0));
    EXPECT(eventually([&] { return producer.stat("sink", "frames") == 1; }));

    GST_ELEMENT_ERROR(producer[failing], RESOURCE, READ, ("out of order"), (nullptr));
    if (is_restarted) {
      gst_element_set_state(producer[failing], GST_STATE_READY);
      gst_element_set_state(producer[failing], GST_STATE_PLAYING);
    }
    producer.end();
    consumer.wait_for(result, result == GST_MESSAGE_ERROR ? "in: out of order" : "");
  }
}

ELEMENT_TEST(a_buffer_with_no_caps_is_an_error_that_consumers_hear_of) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer("appsrc name=in format=time !" + ring.sink());
  EXPECT(eventually([&] { return num_consumers(producer["sink"]) == 1; }));
  producer.push(pattern_buffer(0));
  producer.wait_for(GST_MESSAGE_ERROR, "no caps");
  consumer.wait_for(GST_MESSAGE_ERROR, "no caps");
}

ELEMENT_TEST(a_buffer_that_is_too_short_tells_both_ends_the_size_that_was_expected) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  producer.push(Ref(gst_buffer_new_allocate(nullptr, 100, nullptr)));
  const std::string size = std::to_string(info_of(Ring::small).size);
  producer.wait_for(GST_MESSAGE_ERROR, size);
  consumer.wait_for(GST_MESSAGE_ERROR, size);
}

ELEMENT_TEST(an_allocation_query_that_cannot_be_served_is_only_declined) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  producer.push(pattern_buffer(0));
  (void)consumer.pull();
  const Ref pad(gst_element_get_static_pad(producer["sink"], "sink"));
  for (const std::string& text : {video("format=NV12,width=20000,height=8"), video("format=NV12"),
                                  std::string("audio/x-raw")}) {
    const Ref caps(gst_caps_from_string(text.c_str()));
    if (!gst_caps_is_fixed(caps.get())) continue;
    EXPECT(!gst_pad_query(pad.get(), Ref(gst_query_new_allocation(caps.get(), TRUE)).get()));
  }
  producer.push(pattern_buffer(1));
  producer.end();
  producer.finish();
  EXPECT(has_pattern(consumer.pull()));
}

ELEMENT_TEST(host_a_source_with_no_producer_yet_asks_downstream_nothing_without_caps) {
  for (const char* const next : {"videoconvert", "videorate", "queue ! videoscale", "jpegenc"}) {
    const Ring ring;  // A CRITICAL fails the test.
    const Pipeline consumer(ring.source() + " ! " + next + " ! appsink name=out sync=false");
    const Pipeline producer(ring.from_pattern("num-buffers=3"));
    EXPECT(!consumer.pull_all().empty());
  }
}

ELEMENT_TEST(eos_from_the_application_ends_the_wait_for_consumers) {
  for (const char* const upstream : {"videotestsrc", "videotestsrc is-live=true ! queue"}) {
    const Ring ring;
    const Pipeline producer(std::string(upstream) + " !" + ring.sink("wait-for-consumers=3"));
    producer.settle();
    EXPECT(gst_element_send_event(producer.get(), gst_event_new_eos()));
    producer.finish();
  }
}

ELEMENT_TEST(host_a_consumer_is_counted_when_its_signal_comes) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("reconnect=always"));
  const Pipeline producer(ring.from_app(), GST_STATE_NULL);
  static std::atomic<int> seen;
  g_signal_connect(producer["sink"], "consumer-connected",
                   G_CALLBACK(+[](GstElement* sink, const char* /*name*/, gpointer /*data*/) {
                     seen = static_cast<int>(num_consumers(sink));
                   }),
                   nullptr);
  for (int round = 0; round < 10; ++round) {
    seen = -1;
    producer.set_state(GST_STATE_PLAYING);
    EXPECT(eventually([&] { return seen >= 0; }));
    EXPECT_EQ(seen.load(), 1);
    producer.set_state(GST_STATE_NULL);
  }
}

}  // namespace cudaring::test
