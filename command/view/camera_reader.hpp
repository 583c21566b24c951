#pragma once

#include <functional>

#include "view/picture.hpp"

namespace cudaring::command {

/// Reads a camera's packets for one viewer, as pictures for the browser to decode. It starts at the
/// newest keyframe. If it is read too slowly, it skips to a later one.
class CameraReader {
 public:
  using CodecTest = std::function<bool(const std::string& codec)>;

  CameraReader(const std::string& address, CodecTest browser_decodes);

  /// The pictures that have come since the last call. It does not wait.
  /// @throws Error As PacketConsumer::next().
  std::vector<Picture> read();

  /// Whether the browser lacks the stream's codec, or a recent keyframe to start at. read() then
  /// gives nothing.
  [[nodiscard]] bool needs_jpeg() const { return lacks_codec_ || lacks_keyframe_; }

 private:
  void join();
  bool admits(const Packet& packet);
  [[nodiscard]] Picture picture_of(const Packet& packet) const;
  void start_gop(const Packet& keyframe);

  const std::string address_;
  const CodecTest browser_decodes_;
  std::optional<PacketConsumer> consumer_;
  int64_t joined_ns_ = 0;

  std::string caps_;
  std::string codec_;
  uint64_t stream_id_ = 0;
  bool lacks_codec_ = false;
  bool lacks_keyframe_ = false;
  bool is_continuous_ = false;  // The browser has every picture since a keyframe.
  bool has_b_frames_ = false;
  int64_t last_time_ns_ = 0;  // These two are capture times.
  int64_t keyframe_time_ns_ = 0;
};

}  // namespace cudaring::command
