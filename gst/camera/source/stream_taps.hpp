#pragma once

#include "gst/camera/source/connection.hpp"
#include "gst/gobject/element_chain.hpp"

namespace cudaring::camera {

/// Takes the samples off the pads of parsed streams: those of the first video stream and the first
/// audio stream. It discards the others. The pads stay unlinked. Thread-safe.
class StreamTaps {
 public:
  struct Options {
    /// Is asked once for each stream, at its first buffer.
    std::function<Pace(GstPad*)> pace_of;
    /// May add what else is known of a sample.
    std::function<void(Sample&)> complete;
  };

  /// The pads' threads have to stop before this goes.
  StreamTaps(Connection& connection, Options options);
  StreamTaps(const StreamTaps&) = delete;
  StreamTaps& operator=(const StreamTaps&) = delete;
  ~StreamTaps();

  /// @param stream Says which stream it is. Call this in the order of the streams.
  /// @param pad Has that stream's buffers. It may be the same pad.
  void add(GstPad* stream, GstPad* pad);

  [[nodiscard]] bool has_video() const;

 private:
  class Tap;

  Connection& connection_;
  const Options options_;

  mutable Mutex mutex_;
  std::array<std::unique_ptr<Tap>, 2> taps_ GUARDED_BY(mutex_);  // By Track.
};

}  // namespace cudaring::camera
