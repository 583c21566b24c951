#pragma once

#include <gst/gst.h>

#include <memory>
#include <optional>
#include <string>

namespace cudaring::gst {

/// Tells a sink of the errors in its pipeline, from this object's construction on.
///
/// A sink cannot learn of them from its pad: an element that fails posts its error on the bus, and
/// then sends a plain EOS, or nothing at all. An error no longer counts once the application has
/// restarted that element, or has removed it from a pipeline that had been streaming.
class PipelineErrors {
 public:
  explicit PipelineErrors(GstElement* sink);

  enum class From : uint8_t { upstream, anywhere };

  /// The first error that still counts, as text for consumers.
  [[nodiscard]] std::optional<std::string> first(From from, bool has_streamed) const;

 private:
  class Log;

  GstElement* sink_;
  std::shared_ptr<Log> log_;  // The pipeline's. Null if the sink is in no bin.
  uint64_t errors_before_ = 0;
};

}  // namespace cudaring::gst
