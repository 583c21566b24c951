#pragma once

#include <optional>

#include "record/audio_reader.hpp"
#include "record/movie_header.hpp"

namespace cudaring::command {

/// Whether `caps` match `wanted`, apart from the stream-format and alignment that a parser changes.
bool fits_once_parsed(const GstCaps* caps, const GstCaps* wanted);

/// An MP4 file with one video track and optional audio, each in a fixed format.
///
/// The index precedes the data and is updated every second. So the file plays however writing ends,
/// even after a full disk or a kill.
class Mp4File {
 public:
  struct Options {
    /// Creates the file and returns its path. Called once MP4 is known to hold the video.
    std::function<std::string()> create;
    MovieHeader header;
    // Space is reserved for the index of this much video.
    Timeout longest;
    double pictures_a_second;
  };

  /// `video` and `audio` set the formats and the start, and are not written. `audio` may be null.
  Mp4File(Options options, const Packet& video, const AudioSample* audio);
  Mp4File(const Mp4File&) = delete;
  Mp4File& operator=(const Mp4File&) = delete;
  ~Mp4File();

  [[nodiscard]] bool takes(const Packet& video) const;
  [[nodiscard]] bool takes(const AudioSample& audio) const;

  /// Whether the space reserved for the index is nearly used up.
  [[nodiscard]] bool is_nearly_full() const { return samples_left_ <= 0; }

  // All three throw Error once the file cannot be written.
  /// Writes `data` as the packet's bytes. Returns the picture's time in the file.
  int64_t write(const Packet& video, Bytes data);
  void write(const AudioSample& audio);
  void finish();

  /// Ends the audio track. Until then, the muxer holds video back while it waits for audio.
  void end_audio() { end(audio_); }

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int64_t start_ns() const { return start_ns_; }
  [[nodiscard]] int64_t length_ns() const { return length_ns_; }
  [[nodiscard]] bool has_audio() const { return !audio_.format.empty(); }
  [[nodiscard]] bool awaits_audio() const { return bool(audio_.source); }

 private:
  struct Track {
    gst::Ref<GstElement> source;  ///< Null if there is no such track, or it has ended.
    std::string format;
  };

  void add_video(const Packet& packet, const gst::Ref<GstElement>& muxer);
  [[nodiscard]] int64_t to_muxer_time(int64_t time_ns) const;
  void push(Track& track, const gst::Ref<GstBuffer>& buffer);
  static void end(Track& track);
  void check_bus(GstClockTime timeout);

  const Options options_;
  const int64_t start_ns_;
  const gst::Ref<GstElement> pipeline_ = gst::make_element("pipeline");
  std::string path_;
  Track video_;
  Track audio_;
  int64_t last_dts_ns_ = 0;  // Of the video, in the muxer's time.
  int64_t samples_left_ = 0;
  int64_t length_ns_ = 0;
};

}  // namespace cudaring::command
