#pragma once

#include <optional>

#include "record/audio_reader.hpp"
#include "record/movie_header.hpp"

namespace cudaring::command {

/// Whether a parser can frame such a stream as a muxer wants it.
bool fits_once_parsed(const GstCaps* caps, const GstCaps* wanted);

/// A file that takes packets of video, and audio if it has any, with no change of format.
///
/// Its index lies ahead of the data and is brought up to date for each second. So the file plays
/// however the writing ends, even by a full disk or a kill.
class Mp4File {
 public:
  struct Options {
    /// Gives the path, once it is certain that MP4 can hold the video.
    std::function<std::string()> create;
    MovieHeader header;
    // Room is made for the index of this much.
    Timeout longest;
    double pictures_a_second;
  };

  /// It takes its formats and its start from these, and does not write them. `audio` may be null.
  Mp4File(Options options, const Packet& video, const AudioSample* audio);
  Mp4File(const Mp4File&) = delete;
  Mp4File& operator=(const Mp4File&) = delete;
  ~Mp4File();

  [[nodiscard]] bool takes(const Packet& video) const;
  [[nodiscard]] bool takes(const AudioSample& audio) const;

  /// Whether its index has room for little more.
  [[nodiscard]] bool is_nearly_full() const { return samples_left_ <= 0; }

  // All three throw Error once the file cannot be written.
  void write(const Packet& video);
  void write(AudioSample audio);
  void finish();

  /// The muxer holds the video back until it has the audio of that time, or this says that none
  /// comes.
  void end_audio() { end(audio_); }

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int64_t start_ns() const { return start_ns_; }
  [[nodiscard]] int64_t length_ns() const { return length_ns_; }
  [[nodiscard]] uint64_t pictures() const { return pictures_; }
  [[nodiscard]] bool has_audio() const { return !audio_.format.empty(); }
  [[nodiscard]] bool awaits_audio() const { return bool(audio_.source); }

 private:
  struct Track {
    gst::Ref<GstElement> source;  ///< Null if there is no such track, or it has ended.
    std::string format;
  };

  void add_video(const Packet& packet, const gst::Ref<GstElement>& muxer);
  [[nodiscard]] int64_t to_muxer_time(int64_t time_ns) const;
  void push(Track& track, gst::Ref<GstBuffer> buffer);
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
  uint64_t pictures_ = 0;
};

}  // namespace cudaring::command
