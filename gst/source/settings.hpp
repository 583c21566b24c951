#pragma once

#include <gst/base/gstpushsrc.h>

#include <string>

#include "cudaring/consumer.hpp"

namespace cudaring::gst {

// `copy` and `import` have the same numbers as in nvcodec's io-mode.
enum class IoMode : uint8_t { copy, import, automatic };
enum class TimestampMode : uint8_t { automatic, clock, original, continuous };

/// The properties that the source of any kind of ring has.
struct RingSourceSettings {
  [[nodiscard]] Timeout connection_timeout() const {
    return connection_timeout_s == 0 ? forever : std::chrono::seconds(connection_timeout_s);
  }

  std::string address;
  std::string consumer_name;
  Delivery delivery;
  guint connection_timeout_s;
  Reconnect reconnect;
};

/// cudaringsrc's properties.
struct SourceSettings : RingSourceSettings {
  gint device;
  Join join;
  guint buffer_size;
  guint max_held;
  IoMode io_mode;
  TimestampMode timestamp_mode;
  guint64 processing_deadline_ns;
  guint busy_poll_us;
};

}  // namespace cudaring::gst
