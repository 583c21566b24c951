// GStreamer's regions and analytics name their labels by GQuarks, which GLib never frees. Labels
// such as "car 1234" would fill the memory. So a process makes only so many quarks for its peers'
// labels. Any further label gets a stand-in, "cudaring-label-N", and is item N of the array
// "labels" in the buffer's CudaRingLabelsMeta.
#pragma once

#include <gst/gst.h>

#include <map>
#include <string>
#include <vector>

namespace cudaring::gst {

/// A custom meta with no tags, so scalers keep it.
inline constexpr const char* labels_meta = "CudaRingLabelsMeta";

/// Gives the labels of one buffer their quarks.
class LabelWriter {
 public:
  /// An empty label has the quark 0.
  GQuark quark_of(const std::string& label);

  [[nodiscard]] bool has_stand_ins() const { return !stand_ins_.empty(); }

  /// Adds the meta, if it is needed.
  void finish(GstBuffer* buffer) const;

 private:
  std::map<std::string, GQuark> stand_ins_;
  std::vector<const std::string*> labels_;  // The keys of `stand_ins_`, by their numbers.
};

/// Gives the labels of one buffer's quarks, stand-ins included.
class LabelReader {
 public:
  explicit LabelReader(GstBuffer* buffer);

  [[nodiscard]] std::string label_of(GQuark quark) const;

 private:
  const GValue* labels_ = nullptr;
};

}  // namespace cudaring::gst
