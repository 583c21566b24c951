#pragma once

#include <string>

#include "cudaring/frame.hpp"

namespace cudaring::command {

/// Turns frames into a YUV4MPEG2 stream, or into a PPM picture each if they are RGB. No sample
/// changes, and alpha is left out.
class FrameFormat {
 public:
  /// The bytes that go on the stream for this frame.
  /// @throws Error If the stream cannot hold it.
  std::string operator()(Frame& frame);

 private:
  std::string kind_;  // What cannot change within the stream.
};

}  // namespace cudaring::command
