#pragma once

#include <optional>

#include "cudaring/packets.hpp"
#include "gst/gobject/factories.hpp"

namespace cudaring::command {

/// A file that takes packets of video, and of sound if it has any, with no change of format.
///
/// Its index lies ahead of the data and is brought up to date for each second. So the file plays
/// however the writing ends, even by a full disk or a kill.
class Mp4File {
 public:
  struct Options {
    std::string path;
    bool overwrite;
    Timeout longest;  ///< Room is made for the index of this much.
  };

  /// It takes its formats and its start from these packets, and does not write them.
  Mp4File(Options options, const Packet& video, const Packet& sound);
  Mp4File(const Mp4File&) = delete;
  Mp4File& operator=(const Mp4File&) = delete;
  ~Mp4File();

  [[nodiscard]] bool takes_video(const Packet& packet) const { return video_.takes(packet); }
  [[nodiscard]] bool takes_sound(const Packet& packet) const { return sound_.takes(packet); }

  // All three throw Error once the file cannot be written.
  void write_video(const Packet& packet);
  void write_sound(const Packet& packet);
  void finish();

  [[nodiscard]] const std::string& path() const { return options_.path; }
  [[nodiscard]] int64_t length_ns() const { return length_ns_; }

 private:
  struct Track {
    [[nodiscard]] bool takes(const Packet& packet) const;
    void end();

    gst::Ref<GstElement> source;  ///< Null if there is no such track, or it has ended.
    std::string format;
    int64_t delay_ns = 0;              ///< By how much its encoder puts it back.
    std::optional<int64_t> offset_ns;  ///< From the packets' timestamps to the file's.
  };

  Track add_track(const Packet& packet, const gst::Ref<GstElement>& muxer, bool is_video);
  void write(Track& track, const Packet& packet);
  void check_bus(GstClockTime timeout);

  const Options options_;
  const int64_t start_ns_;
  const gst::Ref<GstElement> pipeline_ = gst::make_element("pipeline");
  Track video_;
  Track sound_;
  unsigned pictures_since_sound_ = 0;
  int64_t length_ns_ = 0;
};

}  // namespace cudaring::command
