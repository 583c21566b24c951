// The ring's entries: a descriptor with its metadata, caps and stream data. Each entry is complete
// in itself, so a consumer needs nothing from the frames that it missed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cudaring/frame.hpp"
#include "frames/shared.hpp"
#include "os/shared_memory.hpp"

namespace cudaring::frames {

/// Bytes of a ring with that many entries. Pages that are never written cost no memory.
size_t ring_size(uint32_t entry_count);

/// The part of a frame's description that seldom changes.
struct StreamFormat {
  uint64_t generation = 0;
  Layout layout;
  std::string caps;
  std::vector<std::byte> stream_data;
};

/// Throws if `info` is past a limit.
void check_limits(const FrameInfo& info);

class EntryWriter {
 public:
  EntryWriter(std::byte* ring, uint32_t entry_count);

  void write(uint32_t entry, uint64_t sequence, uint64_t slot_id, const Layout& layout,
             const FrameInfo& info, int64_t publish_time_ns);

  [[nodiscard]] std::atomic<uint64_t>* verdict_of(uint32_t entry) const;

  void mark_ended(Bytes final_stream_data);
  [[nodiscard]] bool ended() const { return ended_; }

  /// The layout of the last frame written.
  [[nodiscard]] const Layout& layout() const { return format_.layout; }

 private:
  std::byte* ring_;
  StreamFormat format_;
  std::vector<uint64_t> generations_;  // Which format each entry has.
  bool ended_ = false;
};

/// A consumer's own copy of an entry. The views in `info` point into the other members.
struct Entry {
  /// Replaces the layout, for a clone with other offsets and strides.
  void change_layout(const Layout& layout);

  uint64_t sequence = 0;
  uint64_t slot_id = 0;
  int64_t publish_time_ns = 0;
  FrameInfo info;
  /// Null unless the frame has a Verdict. Valid while the frame is held.
  const std::atomic<uint64_t>* verdict = nullptr;
  std::shared_ptr<const StreamFormat> format;
  std::shared_ptr<const std::vector<std::byte>> metadata;
};

/// Reads each value once and checks it, since the producer could change it at any moment.
class EntryReader {
 public:
  /// `clock_offset_ns` is how far this process's CLOCK_MONOTONIC is ahead of the producer's.
  EntryReader(os::Fd ring, uint32_t entry_count, int64_t clock_offset_ns = 0);

  Entry read(const Cell& cell);

  [[nodiscard]] const link::RingHeader& header() const { return header_; }
  [[nodiscard]] bool ended() const;
  [[nodiscard]] std::vector<std::byte> final_stream_data() const;

  /// Frees the ring's descriptor, once no more entries will be read.
  void close() { ring_.close(); }

 private:
  void map_descriptors(uint32_t entry);
  [[nodiscard]] int64_t local_time(int64_t producer_ns) const;

  os::SparseReader ring_;
  const link::RingHeader& header_;
  std::vector<const std::byte*> descriptors_;  // By entry. Null until the entry is first read.
  int64_t clock_offset_ns_;
  std::shared_ptr<const StreamFormat> format_;
};

}  // namespace cudaring::frames
