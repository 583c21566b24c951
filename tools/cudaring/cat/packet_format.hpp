#pragma once

#include <string>

#include "cudaring/packets.hpp"

namespace cudaring::command {

/// Turns packets into a stream that describes itself, since a pipe has no caps.
///
///   H.264, H.265     with start codes, and the parameter sets among them
///   AAC              as ADTS
///   PCM, G.711       as WAV
///   VP8, VP9, AV1    as IVF
///   anything else    as it is, behind the caps' streamheader
class PacketFormat {
 public:
  /// The bytes that go on the stream for this packet.
  /// @throws Error If the stream cannot hold it.
  std::string operator()(const Packet& packet);

 private:
  bool is_first_ = true;
  std::string kind_;  // What cannot change within the stream.
  int64_t start_ns_ = 0;
};

}  // namespace cudaring::command
