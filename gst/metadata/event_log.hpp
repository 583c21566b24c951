// A pad's segment and events, to and from a frame's stream data. Each frame carries the whole
// log, so the events that came with a dropped frame still arrive with the next.
#pragma once

#include <gst/gst.h>

#include <deque>
#include <string>
#include <vector>

#include "cudaring/frame.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

class EventLogWriter {
 public:
  enum class Result : uint8_t {
    ok,
    unfit,             ///< It cannot be serialized, or is too large by itself.
    no_room,           ///< The log is full of events that no frame has carried yet.
    displaced_sticky,  ///< It was added, and old sticky events were removed to make room.
  };

  /// Records an event that consumers should see, and ignores other events.
  [[nodiscard]] Result add(GstEvent* event);

  /// The encoded log, for the next frame or for the end of the stream.
  [[nodiscard]] Bytes bytes();

  /// Counts a frame that got a sequence number.
  void count_frame() { ++frames_; }

 private:
  struct Entry {
    uint64_t id;
    uint64_t after_frame;
    uint32_t kind;
    std::string key;  ///< A sticky event replaces the one with the same key. Others have none.
    std::string text;

    [[nodiscard]] size_t encoded_size() const;
  };

  [[nodiscard]] bool is_carried(const Entry& entry) const { return entry.after_frame < frames_; }
  Result make_room(const Entry& added);
  Result append(uint32_t kind, std::string key, std::string text);
  void remove(const std::string& key);
  void encode();

  std::deque<Entry> entries_;
  uint64_t last_id_ = 0;
  uint64_t frames_ = 0;
  uint64_t flushes_ = 0;
  GstSegment segment_{};
  std::vector<std::byte> bytes_;  // Empty when out of date.
};

class CUDARING_API EventLogReader {
 public:
  /// `last_sequence` is the producer's last frame from before this consumer joined.
  explicit EventLogReader(uint64_t last_sequence = 0);

  /// The events that are new, in order. A corrupt log is thrown as ErrorCode::protocol.
  std::vector<Ref<GstEvent>> read(Bytes stream_data);

  /// The producer's segment, or the default one if it has none in GST_FORMAT_TIME.
  [[nodiscard]] const GstSegment& segment() const { return segment_; }

  /// Changes with each flush in the producer, after which its running time starts again.
  [[nodiscard]] uint64_t flushes() const { return flushes_; }

 private:
  std::vector<Ref<GstEvent>> decode(Bytes stream_data);

  uint64_t joined_after_;
  uint64_t last_id_ = 0;
  uint64_t flushes_ = 0;
  GstSegment segment_{};
  std::string last_read_;
};

}  // namespace cudaring::gst
