#pragma once

#include <memory>
#include <string>

#include "base/envelope.hpp"
#include "cudaring/frame.hpp"
#include "packets/classifier.hpp"
#include "packets/segment_pool.hpp"

namespace cudaring::packets {

/// Appends records to the log, and starts a new segment when one is full. Not thread-safe.
class LogWriter {
 public:
  struct Written {
    size_t bytes = 0;
    std::shared_ptr<Segment> new_segment;  ///< Set if the record starts a new segment.
  };

  explicit LogWriter(SegmentPool& pool) : pool_(pool) {}

  /// `kept_bytes` is how much of the log is in use, which decides the size of segments. If this
  /// throws, the log is as it was.
  Written append(Bytes data, const FrameInfo& info, const Classifier::Verdict& verdict,
                 int64_t publish_time_ns, uint64_t kept_bytes);

  /// The last record's data, whose segment the pointer keeps from being reused.
  [[nodiscard]] std::shared_ptr<const std::byte> last_data() const;

  /// Prefaults the pages for the next records, which takes longer than writing them. Call it after
  /// waking the consumers.
  void prepare_next();

  /// Lets go of the newest segment. Nothing may be appended after it.
  void close() { segment_.reset(); }

 private:
  /// Bytes that seldom change, and where the present segment has them.
  struct Repeated {
    [[nodiscard]] size_t bytes_to_add(Bytes wanted) const;

    std::string bytes;
    Extent extent;
  };

  void start_segment(size_t record_bytes, uint64_t kept_bytes);
  Extent put(Bytes bytes);
  Extent put(const envelope::Parts& metadata);
  Extent put(Bytes bytes, Repeated& last);

  SegmentPool& pool_;
  std::shared_ptr<Segment> segment_;
  size_t used_ = 0;
  size_t last_record_bytes_ = 0;
  Extent last_data_;
  uint64_t sequence_ = 0;
  Repeated caps_, stream_data_, parameter_sets_;
};

}  // namespace cudaring::packets
