#pragma once

#include "base/deadline.hpp"
#include "gst/gobject/element_chain.hpp"
#include "record/coverage.hpp"
#include "record/read_ahead.hpp"

namespace cudaring::command {

/// Some audio in a form that MP4 holds. Its PTS is on the clock of `present_time_ns`.
struct AudioSample {
  gst::Ref<GstBuffer> buffer;
  gst::Ref<GstCaps> caps;

  [[nodiscard]] int64_t time_ns() const { return int64_t(GST_BUFFER_PTS(buffer.get())); }
};

/// Reads an audio ring, and encodes as AAC what MP4 cannot hold. Audio that cannot be converted is
/// dropped, so that it never makes the video fail.
class AudioReader {
 public:
  AudioReader(const std::string& address, Timeout rewind) : packets_(address, rewind) {}

  /// Buffers the packets that have arrived. Only this method may be called before gst_init().
  void catch_up() { packets_.catch_up(); }

  /// The next sample, or null if none comes in time.
  const AudioSample* peek(Deadline deadline);
  AudioSample pop();

  /// Inserts silence up to `time_ns` in place of missing audio. False if the audio is not being
  /// encoded here, which makes that impossible.
  bool fill_until(int64_t time_ns);

  /// Drains the encoder into the queue of samples.
  void drain();

  [[nodiscard]] const Coverage& coverage() const { return coverage_; }

  /// Why audio was dropped. Empty if none was.
  [[nodiscard]] const std::string& error() const { return error_; }

 private:
  void convert(const Packet& packet);
  void add_sample(gst::Ref<GstBuffer> buffer);
  void start_converter(const Packet& packet);

  ReadAhead packets_;
  std::deque<AudioSample> samples_;
  Coverage coverage_;
  std::string error_;
  int64_t retry_ns_ = 0;
  int64_t last_ns_ = 0;  // Of the last packet.
  int64_t next_ns_ = 0;  // When the last sample ends.

  std::string caps_text_;
  gst::Ref<GstCaps> input_caps_;
  gst::Ref<GstCaps> output_caps_;
  int64_t encoder_delay_ns_ = 0;
  std::optional<gst::ElementChain> converter_;
};

}  // namespace cudaring::command
