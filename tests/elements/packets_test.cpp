// The packet elements inside an application.
#include "elements/check.hpp"

namespace cudaring::test {
namespace {

std::string packet_producer(const Ring& ring) {
  return "appsrc name=in format=time caps=video/x-vp9 ! taginject tags=title=door ! "
         "cudaringpacketsink name=sink sync=false history=100 address=" +
         ring.address;
}

std::string packet_consumer(const Ring& ring) {
  return "cudaringpacketsrc name=source rewind=100 address=" + ring.address +
         " ! appsink name=out sync=false";
}

/// Every third is a keyframe.
Ref<GstBuffer> numbered_packet(uint64_t number) {
  Ref buffer(gst_buffer_new_memdup(&number, sizeof number));
  buffer->dts = number * frame_ns;
  buffer->pts = buffer->dts + frame_ns;
  buffer->duration = frame_ns;
  buffer->offset = number;
  GST_BUFFER_FLAG_SET(buffer.get(),
                      number % 3 == 0 ? GST_BUFFER_FLAG_MARKER : GST_BUFFER_FLAG_DELTA_UNIT);
  return buffer;
}

}  // namespace

ELEMENT_TEST(host_packets_arrive_with_their_times_flags_and_tags) {
  const Ring ring;
  const Pipeline producer(packet_producer(ring));
  for (uint64_t number = 1; number <= 7; ++number) producer.push(numbered_packet(number));
  producer.end();
  producer.finish();

  const Pipeline consumer(packet_consumer(ring));
  consumer.wait_for(GST_MESSAGE_TAG, "door");
  const std::vector<Ref<GstSample>> samples = consumer.pull_all();
  EXPECT_EQ(samples.size(), 5);
  for (uint64_t number = 3; const Ref<GstSample>& sample : samples) {
    const Ref<GstBuffer> sent = numbered_packet(number);
    GstBuffer* const got = buffer_in(sample);
    EXPECT_EQ(gst_buffer_memcmp(got, 0, &number, sizeof number), 0);
    EXPECT(std::tie(got->pts, got->dts, got->duration, got->offset) ==
           std::tie(sent->pts, sent->dts, sent->duration, sent->offset));
    EXPECT_EQ(GST_BUFFER_FLAGS(got) & ~GST_BUFFER_FLAG_TAG_MEMORY,
              (GST_BUFFER_FLAGS(sent.get()) & ~GST_BUFFER_FLAG_TAG_MEMORY) |
                  (number == 3 ? GST_BUFFER_FLAG_DISCONT : 0));
    ++number;
  }
}

ELEMENT_TEST(host_a_packet_source_resumes_at_a_keyframe_after_a_flush) {
  const Ring ring;
  const Pipeline producer(packet_producer(ring));
  const Pipeline consumer(packet_consumer(ring));
  producer.push(numbered_packet(0));
  EXPECT_EQ(buffer_in(consumer.pull())->offset, 0);
  consumer.flush("source");
  for (uint64_t number = 1; number <= 3; ++number) producer.push(numbered_packet(number));
  EXPECT_EQ(buffer_in(consumer.pull())->offset, 3);
}

ELEMENT_TEST(host_the_packet_elements_start_afresh_after_each_stop) {
  const Ring ring;
  const Pipeline producer(packet_producer(ring), GST_STATE_NULL);
  const Pipeline consumer(packet_consumer(ring), GST_STATE_NULL);
  for (uint64_t number = 0; number < 30; number += 3) {
    producer.set_state(GST_STATE_PLAYING);
    producer.push(numbered_packet(number));
    for (const GstState stop : {GST_STATE_READY, GST_STATE_NULL}) {
      consumer.set_state(GST_STATE_PLAYING);
      EXPECT_EQ(buffer_in(consumer.pull())->offset, number);
      consumer.set_state(stop);
    }
    producer.set_state(GST_STATE_NULL);
  }
}

}  // namespace cudaring::test
