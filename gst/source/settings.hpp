#pragma once

#include <gst/base/gstpushsrc.h>

#include <string>

#include "cudaring/consumer.hpp"

namespace cudaring::gst {

// `copy` and `import` have the same numbers as in nvcodec's io-mode.
enum class IoMode : uint8_t { copy, import, automatic };
enum class TimestampMode : uint8_t { automatic, clock, original, continuous };

/// The source's properties.
struct SourceSettings {
  std::string address;
  gint device;
  std::string consumer_name;
  Delivery delivery;
  guint buffer_size;
  guint max_held;
  IoMode io_mode;
  guint connection_timeout_s;
  Reconnect reconnect;
  TimestampMode timestamp_mode;
  guint64 processing_deadline_ns;
  guint busy_poll_us;
};

}  // namespace cudaring::gst
