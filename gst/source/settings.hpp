#pragma once

#include <gst/base/gstpushsrc.h>

#include <string>

#include "cudaring/consumer.hpp"

namespace cudaring::gst {

// `copy` and `import` have the same numbers as in nvcodec's io-mode.
enum class IoMode : uint8_t { copy, import, automatic };
enum class TimestampMode : uint8_t { automatic, clock, original, continuous };

/// cudaringsrc's properties: the consumer's options, and the element's own.
struct SourceSettings : ConsumerOptions {
  guint connection_timeout_s;
  IoMode io_mode;
  TimestampMode timestamp_mode;
  guint64 processing_deadline_ns;
  gdouble rewind_s;
  gdouble duration_s;

  [[nodiscard]] bool is_lossless() const {
    return delivery == Delivery::lossless || rewind_s > 0 || duration_s > 0 || start_ns != no_time;
  }
};

/// Converts either source's connection-timeout property, where 0 is no limit.
inline Timeout connection_timeout_of(guint seconds) {
  return seconds == 0 ? forever : std::chrono::seconds(seconds);
}

}  // namespace cudaring::gst
