// Starting, stopping, pausing and flushing, and what the elements say about themselves.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "elements/check.hpp"

namespace cudaring::test {
namespace {

size_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

size_t ring_mappings() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("memfd:cudaring") != std::string::npos;
  return count;
}

void wait_until_paced(const Pipeline& producer) {
  EXPECT(eventually([&] { return producer.stat("sink", "paced_ns") > 50 * GST_MSECOND; }));
}

std::string default_of(GstElement* element, const char* property) {
  g_auto(GValue) value = G_VALUE_INIT;
  g_object_get_property(G_OBJECT(element), property, &value);
  if (G_VALUE_HOLDS_ENUM(&value)) {
    auto* const values = static_cast<GEnumClass*>(g_type_class_peek(G_VALUE_TYPE(&value)));
    return g_enum_get_value(values, g_value_get_enum(&value))->value_nick;
  }
  return gst::take_string(gst_value_serialize(&value));
}

}  // namespace

ELEMENT_TEST(host_properties_have_their_documented_defaults) {
  const Pipeline both("cudaipcsrc name=source ! cudaipcsink name=sink", GST_STATE_NULL);
  const char* const defaults[][3] = {{"sink", "address", "/tmp/gst.cuda.ipc"},
                                     {"sink", "cuda-device-id", "-1"},
                                     {"sink", "ipc-mode", "mmap"},
                                     {"sink", "memory", "auto"},
                                     {"sink", "sync-mode", "timeline"},
                                     {"sink", "max-slots", "320"},
                                     {"sink", "wait-for-consumers", "0"},
                                     {"sink", "allow-lossless", "true"},
                                     {"sink", "permissions", "384"},
                                     {"sink", "num-consumers", "0"},
                                     {"source", "address", "/tmp/gst.cuda.ipc"},
                                     {"source", "cuda-device-id", "-1"},
                                     {"source", "delivery", "drop-oldest"},
                                     {"source", "buffer-size", "3"},
                                     {"source", "max-held", "4"},
                                     {"source", "io-mode", "auto"},
                                     {"source", "connection-timeout", "5"},
                                     {"source", "reconnect", "auto"},
                                     {"source", "timestamp-mode", "auto"},
                                     {"source", "processing-deadline", "20000000"},
                                     {"source", "busy-poll", "0"},
                                     {"source", "connected", "false"}};
  for (const auto& [element, property, value] : defaults) {
    fail_unless(default_of(both[element], property) == value, "%s of the %s", property, element);
    GParamSpec* const spec =
        g_object_class_find_property(G_OBJECT_GET_CLASS(both[element]), property);
    EXPECT(strlen(g_param_spec_get_blurb(spec)) > 20);
    EXPECT(!(spec->flags & G_PARAM_WRITABLE) ||
           (spec->flags & (GST_PARAM_MUTABLE_READY | GST_PARAM_MUTABLE_PLAYING)));
  }
}

ELEMENT_TEST(nothing_blocks_while_there_is_no_producer) {
  const Ring ring;
  const Pipeline consumer(ring.to_app(), GST_STATE_NULL);
  for (const GstState state :
       {GST_STATE_PLAYING, GST_STATE_PAUSED, GST_STATE_READY, GST_STATE_PLAYING}) {
    consumer.set_state(state);
    const Ref pad(gst_element_get_static_pad(consumer["source"], "src"));
    EXPECT(!gst_caps_is_empty(Ref(gst_pad_query_caps(pad.get(), nullptr)).get()));
    EXPECT(gst_pad_query(pad.get(), Ref(gst_query_new_latency()).get()));
  }
  const Pipeline producer(ring.from_pattern("num-buffers=3"));
  EXPECT_EQ(consumer.pull_all().size(), 3);
}

ELEMENT_TEST(host_a_missing_producer_is_an_error_that_names_the_address) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("connection-timeout=1"));
  consumer.wait_for(GST_MESSAGE_ERROR, "No producer at " + ring.address);
}

ELEMENT_TEST(host_an_overlong_address_is_an_error_that_names_the_limit) {
  const std::string address = " address=/tmp/" + std::string(103, 'x');
  for (const std::string& line :
       {"fakesrc ! cudaringsink" + address, "cudaringsrc" + address + " ! fakesink"}) {
    const Pipeline pipeline(line, GST_STATE_NULL);
    EXPECT_EQ(gst_element_set_state(pipeline.get(), GST_STATE_PAUSED), GST_STATE_CHANGE_FAILURE);
    pipeline.wait_for(GST_MESSAGE_ERROR, "limit of 107 bytes");
  }
}

ELEMENT_TEST(a_refused_consumer_is_told_the_remedy) {
  const Ring ring;
  const Pipeline producer(ring.from_pattern("", "allow-lossless=false max-slots=16"));
  Pipeline(ring.to_app()).wait_for(GST_MESSAGE_ERROR, "allow-lossless");
  Pipeline(ring.to_app("delivery=latest max-held=8"))
      .wait_for(GST_MESSAGE_ERROR, "Raise max-slots");
}

ELEMENT_TEST(a_sink_that_is_paced_can_flush_and_stop) {
  const Ring ring;
  const Pipeline consumer(ring.to_app(), GST_STATE_PAUSED);
  const Pipeline producer(ring.from_pattern("name=in"));
  wait_until_paced(producer);
  producer.flush("in");
  producer.set_state(GST_STATE_NULL);

  consumer.set_state(GST_STATE_PLAYING);
  EXPECT_EQ(consumer.pull_all().size(), 3);
}

ELEMENT_TEST(a_source_that_waits_can_flush_and_go_on) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_app());
  producer.push(pattern_buffer(0));
  EXPECT(has_pattern(consumer.pull()));
  consumer.flush("source");
  producer.push(pattern_buffer(1));
  EXPECT_EQ(buffer_in(consumer.pull())->offset, 1);
}

ELEMENT_TEST(host_eos_sent_as_the_source_starts_to_play_ends_it) {
  const Ring ring;
  for (int round = 0; round < 300; ++round) {
    const Pipeline consumer(ring.to_app());
    EXPECT(gst_element_send_event(consumer["source"], gst_event_new_eos()));
    consumer.finish();
  }
}

ELEMENT_TEST(a_sink_in_ready_has_no_ring_and_takes_new_properties) {
  const Ring first;
  const Ring second;
  const Pipeline producer(first.from_pattern("num-buffers=2"));
  EXPECT_EQ(Pipeline(first.to_app()).pull_all().size(), 2);
  producer.set_state(GST_STATE_READY);
  EXPECT(!std::filesystem::exists(first.address));

  g_object_set(producer["sink"], "address", second.address.c_str(), nullptr);
  producer.set_state(GST_STATE_PLAYING);
  EXPECT_EQ(Pipeline(second.to_app()).pull_all().size(), 2);
}

ELEMENT_TEST(eos_waits_for_a_lossless_consumer_even_through_a_pause) {
  const Ring ring;
  const Pipeline consumer(ring.to_app(), GST_STATE_PAUSED);
  const Pipeline producer(ring.from_pattern("num-buffers=2"));
  wait_until_paced(producer);
  producer.set_state(GST_STATE_PAUSED);
  producer.set_state(GST_STATE_PLAYING);
  EXPECT(!Ref(gst_bus_pop_filtered(GST_ELEMENT_BUS(producer.get()), GST_MESSAGE_EOS)));
  consumer.set_state(GST_STATE_PLAYING);
  producer.finish();
  EXPECT_EQ(consumer.pull_all().size(), 2);
}

ELEMENT_TEST(pausing_either_side_loses_no_lossless_frame) {
  const Ring ring;
  const Pipeline consumer(ring.to_check() + " async=false");
  const Pipeline producer(ring.from_pattern(""));
  for (int round = 0; round < 200; ++round) {
    const int64_t before = consumer.stat("check", "frames");
    const Pipeline& side = round % 2 ? producer : consumer;
    side.set_state(GST_STATE_PAUSED);
    side.set_state(GST_STATE_PLAYING);
    EXPECT(eventually([&] { return consumer.stat("check", "frames") > before + 8; }));
  }
  EXPECT_EQ(consumer.stat("check", "skipped"), 0);
  EXPECT_EQ(consumer.stat("check", "torn"), 0);
}

ELEMENT_TEST(the_test_sink_settles_its_pending_checks_as_it_stops) {
  const Ring ring;
  const Pipeline consumer(ring.to_check() + " pending-checks=8");
  const Pipeline producer(ring.from_app());
  for (const uint64_t number : {0, 1, 2, 3}) {
    const Ref<GstBuffer> buffer = pattern_buffer(number);
    if (number == 1) GST_BUFFER_FLAG_SET(buffer.get(), GST_BUFFER_FLAG_CORRUPTED);
    if (number == 1 || number == 2) gst_buffer_memset(buffer.get(), 0, 0, 64);
    producer.push(buffer);
  }
  EXPECT(eventually([&] { return consumer.stat("source", "delivered") == 4; }));
  consumer.set_state(GST_STATE_NULL);
  EXPECT_EQ(consumer.stat("check", "unfinished"), 1);
  EXPECT_EQ(consumer.stat("check", "torn"), 1);
}

ELEMENT_TEST(buffers_outlive_their_elements) {
  const Ring ring;
  Ref<GstSample> delivered;
  Ref<GstBuffer> published;
  {
    const Pipeline producer(ring.from_pattern(""), GST_STATE_NULL);
    watch(producer["sink"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo* info) {
      if (!published) published = Ref<GstBuffer>::share(GST_PAD_PROBE_INFO_BUFFER(info));
    });
    producer.set_state(GST_STATE_PLAYING);
    {
      const Pipeline consumer(ring.to_app() + " max-buffers=1");
      (void)consumer.pull();
      delivered = consumer.pull();
    }
    const int64_t frames = producer.stat("sink", "frames");
    EXPECT(eventually([&] { return producer.stat("sink", "frames") > frames + 50; }));
  }
  EXPECT(has_pattern(delivered));
  EXPECT(has_pattern(Ref(
      gst_sample_new(published.get(), gst_sample_get_caps(delivered.get()), nullptr, nullptr))));
}

ELEMENT_TEST(both_sides_tell_of_each_other) {
  const Ring ring;
  const Pipeline producer(ring.from_app());
  const Ref<GstElement> sink = Ref<GstElement>::share(producer["sink"]);
  static std::atomic<int> signals;
  const auto count = +[](GstElement*, const char* name, gpointer step) {
    if (g_str_equal(name, "rec\\x1b[2J")) signals += GPOINTER_TO_INT(step);
  };
  g_signal_connect(sink.get(), "consumer-connected", G_CALLBACK(count), GINT_TO_POINTER(1));
  g_signal_connect(sink.get(), "consumer-disconnected", G_CALLBACK(count), GINT_TO_POINTER(10));

  const Pipeline consumer(ring.to_app(), GST_STATE_NULL);
  g_object_set(consumer["source"], "consumer-name", "rec\x1b[2J", nullptr);
  consumer.set_state(GST_STATE_PLAYING);
  consumer.wait_for(GST_MESSAGE_ELEMENT, "cudaring-connected");
  producer.push(pattern_buffer(0));
  const Ref<GstSample> held = consumer.pull();
  EXPECT(eventually([] { return signals == 1; }));
  EXPECT(default_of(sink.get(), "num-consumers") == "1");
  EXPECT(default_of(consumer["source"], "connected") == "true");
  EXPECT(producer.stats_text("sink").find(
             "delivered=(guint64)1, dropped=(guint64)0, held=(uint)1") != std::string::npos);
  EXPECT_EQ(consumer.stat("source", "delivered"), 1);

  consumer.set_state(GST_STATE_READY);
  consumer.wait_for(GST_MESSAGE_ELEMENT, "cudaring-disconnected");
  EXPECT(eventually([] { return signals == 11; }));
  EXPECT(default_of(sink.get(), "num-consumers") == "0");
}

ELEMENT_TEST(a_thousand_state_cycles_leak_nothing) {
  const Ring ring;
  const Ref<GstContext> context = application_context();
  const Pipeline producer(ring.from_pattern("num-buffers=2"), GST_STATE_NULL);
  const Pipeline consumer(ring.to_app(), GST_STATE_NULL);
  const auto cycle = [&] {
    producer.play_with(context);
    consumer.play_with(context);
    EXPECT_EQ(consumer.pull_all().size(), 2);
    producer.set_state(GST_STATE_NULL);
    consumer.set_state(GST_STATE_NULL);
  };
  for (int i = 0; i < 10; ++i) cycle();
  const size_t descriptors = open_descriptors();
  for (int i = 0; i < 1000; ++i) cycle();
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT(eventually([] { return library_threads() == 0; }));
  EXPECT_EQ(ring_mappings(), 0);
  EXPECT(access(ring.address.c_str(), F_OK) != 0);
}

ELEMENT_TEST(host_the_source_takes_uris) {
  const Ref source(GST_ELEMENT(gst_object_ref_sink(gst_element_make_from_uri(
      GST_URI_SRC, "cudaring:///tmp/a%20b?delivery=latest&max-held=7", nullptr, nullptr))));
  GstURIHandler* const handler = GST_URI_HANDLER(source.get());
  EXPECT(default_of(source.get(), "delivery") == "latest");
  EXPECT(default_of(source.get(), "max-held") == "7");
  for (const char* const bad : {"cudaring://tmp/x", "cudaring:///x?colour=red",
                                "cudaring:///x?delivery=lossless&max-held=0"}) {
    g_autoptr(GError) error = nullptr;
    EXPECT(!gst_uri_handler_set_uri(handler, bad, &error));
    EXPECT(strstr(error->message, bad));
  }
  EXPECT(gst::take_string(gst_uri_handler_get_uri(handler)) == "cudaring:///tmp/a%20b");
  EXPECT(default_of(source.get(), "delivery") == "latest");
}

}  // namespace cudaring::test
