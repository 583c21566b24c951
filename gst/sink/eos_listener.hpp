#pragma once

#include <gst/gst.h>

#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Tells a sink that the application has sent EOS to its pipeline, as `gst-launch-1.0 -e` does.
///
/// A sink that is blocked cannot learn this from its pad: the source sends EOS only once its thread
/// has returned from that sink. A pipeline gives EOS to its source elements, the newest first, so
/// this class adds a source that has no pads and only listens.
class EosListener {
 public:
  explicit EosListener(GstElement* sink);
  EosListener(const EosListener&) = delete;
  EosListener& operator=(const EosListener&) = delete;
  ~EosListener();

  [[nodiscard]] bool heard() const;

 private:
  Ref<GstElement> element_;
};

}  // namespace cudaring::gst
