#pragma once

#include <string>

namespace cudaring::gst {

/// Whether an MP4, Matroska, AVI or MPEG-TS file ends in the middle of its own structure.
/// GStreamer's demuxers play such a file up to the cut, and then send a plain EOS. False for any
/// other kind of file, and for one that cannot be read.
bool is_truncated(const std::string& path);

}  // namespace cudaring::gst
