// A buffer's metas, to and from a frame's metadata bytes.
#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>
#include <vector>

#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"
#include "gst/metadata/analytics.hpp"

namespace cudaring::gst {

/// Registers the metas that may arrive. Call it once, first.
void register_metas();

struct MetaOptions {
  bool with_crop = false;
};

/// Serializes the buffer's metas into `out`, which is left empty if there are none to send. Metas
/// that describe memory are never sent. Gives the names of the others that could not be serialized.
std::vector<std::string> write_metas(GstBuffer* buffer, const MetaOptions& options,
                                     std::vector<std::byte>& out);

/// The metas of a frame or a packet, which have been read and checked.
class ReceivedMetas {
 public:
  ReceivedMetas() = default;

  /// For a frame of that size. Corrupt metadata is thrown as ErrorCode::protocol.
  ReceivedMetas(Bytes metadata, guint width, guint height);

  void add_to(GstBuffer* buffer) const;

  [[nodiscard]] size_t analytics_parts() const { return analytics_ ? analytics_->parts.size() : 0; }

  /// The names of the metas that this process has not registered or cannot read.
  [[nodiscard]] const std::vector<std::string>& left_out() const { return left_out_; }
  /// See labels.hpp.
  [[nodiscard]] bool has_stand_in_labels() const { return has_stand_in_labels_; }
  /// See RegionReader::complete().
  [[nodiscard]] bool lacks_analytics_tracks() const { return lacks_analytics_tracks_; }

 private:
  Ref<GstBuffer> holder_;  // All metas but the analytics, which GStreamer 1.28.1 erases in a copy.
  std::optional<Analytics> analytics_;
  std::vector<std::string> left_out_;
  bool has_stand_in_labels_ = false;
  bool lacks_analytics_tracks_ = false;
};

}  // namespace cudaring::gst
