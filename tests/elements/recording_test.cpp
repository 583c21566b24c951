// What real encoders, muxers and rate converters make of the source's timestamps.
#include "elements/check.hpp"

namespace cudaring::test {
namespace {

std::string recorder(const Ring& ring, const std::string& options,
                     const std::string& encoding = "") {
  return ring.source(options) + " ! videoconvert ! x264enc speed-preset=superfast " + encoding +
         " ! mp4mux ! filesink location=" + ring.folder / "out.mp4";
}

/// The file has that many frames, evenly spaced, and each decodes.
void expect_recording(const Ring& ring, size_t frames) {
  const std::string demux = "filesrc location=" + ring.folder / "out.mp4" + " ! qtdemux ! ";
  const auto packets = Pipeline(demux + "appsink name=out sync=false").pull_all();
  EXPECT_EQ(packets.size(), frames);
  for (size_t i = 1; i < frames; ++i) {
    EXPECT_EQ(buffer_in(packets[i])->dts - buffer_in(packets[i - 1])->dts, frame_ns);
  }
  EXPECT_EQ(Pipeline(demux + "avdec_h264 ! appsink name=out sync=false").pull_all().size(), frames);
}

}  // namespace

ELEMENT_TEST(h264_a_continuous_recording_has_no_hole_where_its_producer_restarted) {
  const Ring ring;
  const Pipeline consumer(
      recorder(ring, "timestamp-mode=continuous reconnect=always num-buffers=60"));
  for (int run = 0; run < 3; ++run) {
    let_pass(consumer, 150 * GST_MSECOND);
    Pipeline(ring.from_pattern("num-buffers=20")).finish();
  }
  consumer.finish();
  expect_recording(ring, 60);
}

ELEMENT_TEST(h264_frames_with_no_timestamps_are_all_recorded) {
  for (const auto& [mode, rate] : {std::pair("auto", "50/1"),
                                   {"auto", "0/1"},
                                   {"continuous", "50/1"},
                                   {"continuous", "0/1"}}) {
    const Ring ring;
    // With B-frames at an uneven rate, mp4mux can end the track ahead of its last picture.
    const Pipeline consumer(
        recorder(ring, std::string("timestamp-mode=") + mode, "option-string=bframes=0"));
    const Pipeline producer(
        ring.from_app("", std::string("format=NV12,width=64,height=48,framerate=") + rate));
    for (int number = 0; number < 20; ++number) {
      Ref<GstBuffer> buffer = pattern_buffer(number);
      buffer->pts = buffer->duration = GST_CLOCK_TIME_NONE;
      producer.push(buffer);
    }
    producer.end();
    consumer.finish();
    const Pipeline reader("filesrc location=" + ring.folder / "out.mp4" +
                          " ! qtdemux ! avdec_h264 ! appsink name=out sync=false");
    EXPECT_EQ(reader.pull_all().size(), 20);
  }
}

ELEMENT_TEST(continuous_mode_keeps_one_segment_and_the_spacing_through_jumps) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("timestamp-mode=continuous"));
  const Pipeline producer(ring.from_app());
  for (const int number : {50, 51, 53, 0, 1, 1}) producer.push(pattern_buffer(number));
  const Ref<GstSample> first = consumer.pull();
  EXPECT_EQ(gst_sample_get_segment(first.get())->start, buffer_in(first)->pts);
  for (const int frames_later : {1, 3, 4, 5, 6}) {
    const Ref<GstSample> sample = consumer.pull();
    EXPECT_EQ(buffer_in(sample)->pts - buffer_in(first)->pts, frames_later * frame_ns);
    EXPECT(gst_segment_is_equal(gst_sample_get_segment(sample.get()),
                                gst_sample_get_segment(first.get())));
  }
}

ELEMENT_TEST(a_rate_converter_does_not_fill_the_wait_for_the_producer) {
  for (const std::string mode : {"clock", "original", "continuous"}) {
    const Ring ring;
    const Pipeline consumer(ring.source("timestamp-mode=" + mode) +
                            " ! video/x-raw ! videorate ! appsink name=out sync=false");
    let_pass(consumer, 600 * GST_MSECOND);
    const Pipeline producer(ring.from_pattern("num-buffers=1"));
    EXPECT(consumer.pull_all().size() <= 2);
  }
}

ELEMENT_TEST(frames_queued_before_the_consumer_played_keep_their_spacing) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("timestamp-mode=clock buffer-size=30"), GST_STATE_PAUSED);
  const Pipeline producer(ring.from_pattern("is-live=true num-buffers=30"));
  EXPECT(eventually([&] { return producer.stat("sink", "frames") == 30; }));
  consumer.set_state(GST_STATE_PLAYING);
  const auto samples = consumer.pull_all();
  EXPECT_EQ(samples.size(), 30);
  // Not all of it, since the first frames may have been made in a burst.
  EXPECT(running_time(samples.back()) - running_time(samples.front()) > 5 * frame_ns);
}

}  // namespace cudaring::test
