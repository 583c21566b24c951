#pragma once

#include "gst/camera/source/connection.hpp"
#include "gst/gobject/element_chain.hpp"

namespace cudaring::camera {

/// Takes the samples off the pads of parsed streams: those of the first video stream and the first
/// audio stream. It discards the others. The pads stay unlinked. Thread-safe.
class StreamTaps {
 public:
  struct Options {
    /// Called once for each stream, at its first buffer.
    std::function<Pace(GstPad*)> pace_of;
    /// Optional. Fills in more of a sample's fields.
    std::function<void(Sample&)> complete;
  };

  /// The pads' streaming threads have to stop before this object is destroyed.
  StreamTaps(Connection& connection, Options options);
  StreamTaps(const StreamTaps&) = delete;
  StreamTaps& operator=(const StreamTaps&) = delete;
  ~StreamTaps();

  /// @param stream Its caps identify the stream. Add the streams in their order.
  /// @param pad Carries that stream's buffers. It may be the same pad.
  void add(GstPad* stream, GstPad* pad);

  [[nodiscard]] bool has_video() const;

  /// Says that data was lost here. Call it on the streaming thread of a pad upstream of a tap.
  static void mark_loss(GstPad* pad);

  /// At the end, demuxers and parsers give up what they hold, whole or not. A live stream can break
  /// off anywhere, so its last picture is left out if it comes only after `source` has ended.
  static void watch_end_of_input(GstPad* source);

 private:
  class Tap;

  Connection& connection_;
  const Options options_;

  mutable Mutex mutex_;
  std::array<std::unique_ptr<Tap>, 2> taps_ GUARDED_BY(mutex_);  // By Track.
};

}  // namespace cudaring::camera
