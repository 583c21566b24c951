#pragma once

#include "gst/metadata/event_log.hpp"
#include "packets/classifier.hpp"
#include "record/coverage.hpp"
#include "record/mp4_file.hpp"
#include "record/region_log.hpp"

namespace cudaring::command {

/// Converts CLOCK_MONOTONIC to wall-clock time, both in nanoseconds.
int64_t to_wall_clock(int64_t time_ns);

/// Saves a window's packets as one file, or as several if their format changes. The video drives
/// the writing: before each picture, the audio is written up to its time.
class Recording {
 public:
  struct Options {
    std::string path;
    bool overwrite;
    Span window;              ///< On the clock of `present_time_ns`.
    int64_t clock_offset_ns;  ///< That clock minus the host's. 0 for a camera.
    double pictures_a_second;
  };
  struct File {
    std::string path;
    int64_t start_ns;
    int64_t length_ns;
    uint64_t pictures;
    bool has_audio;
  };

  /// `audio` and `regions` may be null.
  Recording(Options options, AudioReader* audio, RegionLog* regions)
      : options_(std::move(options)), audio_(audio), regions_(regions) {}

  /// Takes the ring's packets from a keyframe on, and skips those that the window does not need.
  /// @return False once a packet is past the window's end.
  bool add(const Packet& packet);

  /// Finishes the file that is open, if there is one.
  void finish();

  [[nodiscard]] const std::vector<File>& files() const { return files_; }
  [[nodiscard]] int64_t length_ns() const;
  [[nodiscard]] const Coverage& video_coverage() const { return video_coverage_; }

  /// The most that a B-frame so far was earlier than a picture before it. 0 if there was none.
  [[nodiscard]] int64_t reordering_ns() const { return reordering_ns_; }

  /// Whether the packet is a B-frame, or a part of a picture, that the clip so far has a place for.
  [[nodiscard]] bool awaits(const Packet& packet) const;

 private:
  [[nodiscard]] int64_t earliest_from(const Packet& packet) const;
  [[nodiscard]] bool may_have_resized(const Packet& keyframe) const;
  [[nodiscard]] bool needs_lead_in(const Packet& keyframe) const;
  packets::Classifier::Verdict classify(const Packet& video);
  void take(const Packet& packet);
  void write(const Packet& video);
  void write_with_headers(const Packet& video, const packets::Classifier::Verdict& verdict);
  void read_orientation(const Packet& video);
  void write_audio_until(int64_t time_ns, Deadline patience);
  void do_without_audio();
  const AudioSample* peek_audio(Deadline patience) {
    return audio_ ? audio_->peek(patience) : nullptr;
  }
  void start_file(const Packet& video);
  [[nodiscard]] std::string create_next_file() const;

  const Options options_;
  AudioReader* const audio_;
  RegionLog* const regions_;
  std::vector<Packet> lead_in_;   // From the last keyframe before the window on.
  std::vector<Packet> pending_;   // Shown after the window, and perhaps not needed.
  std::vector<Packet> headers_;   // They wait for their picture, which may start another file.
  int64_t latest_ns_ = 0;         // The highest video timestamp in the clip.
  int64_t latest_read_ns_ = 0;    // The same, with the packets that were skipped.
  int64_t last_decode_ns_ = 0;    // No picture that is still to come is earlier.
  int64_t without_audio_ns_ = 0;  // How much video there has been since the last audio.
  int64_t reordering_ns_ = 0;

  packets::Classifier classifier_;
  uint64_t stream_id_ = 0;
  gst::EventLogReader events_;
  camera::Orientation orientation_;

  std::optional<Mp4File> file_;
  uint64_t pictures_ = 0;          // In that file.
  uint64_t sequence_changes_ = 0;  // The classifier's count when that file began.
  std::vector<File> files_;        // The finished files.
  Coverage video_coverage_;
};

}  // namespace cudaring::command
