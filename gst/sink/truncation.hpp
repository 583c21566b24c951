#pragma once

#include <gst/gst.h>

#include <map>
#include <optional>
#include <string>

#include "gst/sink/media_file.hpp"

namespace cudaring::gst {

/// Finds out whether a file that feeds a sink ends in the middle of its container's structure.
/// GStreamer's demuxers play such a file up to the cut, and then send a plain EOS.
///
/// When in doubt, a file counts as whole. That is why the declared duration is not used: a whole
/// file's video may end long before it.
class TruncationCheck {
 public:
  /// Call it when a stream starts. By its end, a path may lead to another file, or to none.
  void open_inputs_of(GstElement* sink);

  /// The path of a truncated input, if there is one.
  [[nodiscard]] std::optional<std::string> find_truncated_input_of(GstElement* sink);

 private:
  std::map<std::string, MediaFile> files_;  // By path.
};

}  // namespace cudaring::gst
