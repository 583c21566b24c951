// GStreamer's regions and analytics store labels as GQuarks, which GLib never frees, so labels such
// as "car 1234" would leak memory. A process therefore makes a limited number of quarks for its
// peers' labels. Any further label gets a stand-in, "cudaring-label-N", and is item N of the array
// "labels" in the buffer's CudaRingLabelsMeta.
#pragma once

#include <gst/gst.h>

#include <map>
#include <string>
#include <vector>

namespace cudaring::gst {

/// A custom meta with no tags, so scalers keep it.
inline constexpr const char* labels_meta = "CudaRingLabelsMeta";

/// Maps one buffer's labels to quarks.
class LabelWriter {
 public:
  LabelWriter() = default;

  /// For a buffer that may have stand-ins already.
  explicit LabelWriter(GstBuffer* buffer);

  /// An empty label has the quark 0.
  GQuark quark_of(const std::string& label);

  [[nodiscard]] bool has_stand_ins() const { return !stand_ins_.empty(); }

  /// Adds or updates the CudaRingLabelsMeta, if any label got a stand-in.
  void finish(GstBuffer* buffer) const;

 private:
  GQuark add_stand_in(const std::string& label);

  std::map<std::string, GQuark> stand_ins_;
  std::vector<const std::string*> labels_;  // The keys of `stand_ins_`, by their numbers.
};

/// Maps one buffer's quarks back to labels, and resolves stand-ins.
class LabelReader {
 public:
  explicit LabelReader(GstBuffer* buffer);

  [[nodiscard]] std::string label_of(GQuark quark) const;

 private:
  const GValue* labels_ = nullptr;
};

}  // namespace cudaring::gst
