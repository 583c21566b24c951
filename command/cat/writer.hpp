// The formats in which `cat` writes a ring to standard output.
#pragma once

#include <memory>
#include <string_view>

#include "cudaring/packets.hpp"

namespace cudaring::command {

/// Thrown once nobody reads the output any more, which ends `cat` quietly.
struct CUDARING_API ReaderGone : std::exception {};

/// @throws ReaderGone, or an Error such as for a full disk.
void write_out(std::string_view bytes);

/// Writes frames or packets as one stream. The calls throw Error if the format cannot hold an item.
template <class Item>
class Writer {
 public:
  virtual ~Writer() = default;

  virtual void write(Item& item) = 0;

  /// How long to wait for the next item before calling flush().
  [[nodiscard]] virtual Timeout patience() const { return forever; }

  /// Writes what has been held back.
  virtual void flush() {}

  /// Ends the stream.
  virtual void finish() { flush(); }
};

struct WriterOptions {
  /// Write each item once, with no container around it and no filling of gaps.
  bool raw = false;
  /// Never leave a frame out to keep the timing.
  bool lossless = false;
};

/// For a ring whose first frame has that layout. No sample changes, and alpha is left out.
///
///   YUV, grey        YUV4MPEG2
///   RGB              NUT, or if raw a PPM picture each
std::unique_ptr<Writer<Frame>> make_frame_writer(const Layout& layout, WriterOptions options);

/// A pipe has no caps, so the stream has to describe itself.
///
///   H.264, H.265     with start codes and parameter sets, in NUT unless raw
///   JPEG             in NUT unless raw
///   AAC              as ADTS
///   PCM, G.711       as WAV
///   VP8, VP9, AV1    as IVF, or in NUT if the pixels are not square and it is not raw
///   anything else    as it is, behind the headers that the caps have
std::unique_ptr<Writer<Packet>> make_packet_writer(const Packet& first, WriterOptions options);

// The Matroska writers are in the GStreamer module. The caller owns the result.
extern "C" {
CUDARING_API Writer<Frame>* cudaring_matroska_frame_writer();
CUDARING_API Writer<Packet>* cudaring_matroska_packet_writer();
}

}  // namespace cudaring::command
