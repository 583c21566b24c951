#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "cudaring/common.hpp"
#include "cudaring/fields.hpp"
#include "cudaring/layout.hpp"

namespace cudaring {

/// What a producer says about a frame. Every field is optional.
struct FrameInfo {
  int64_t pts_ns = no_time;
  int64_t dts_ns = no_time;
  int64_t duration_ns = no_time;
  int64_t capture_time_ns = no_time;  ///< CLOCK_MONOTONIC. Defaults to the time of publication.
  int64_t present_time_ns = no_time;  ///< When it was due to be shown; likewise.
  uint64_t offset = UINT64_MAX;       ///< GstBuffer's offset, usually a frame number.
  uint64_t offset_end = UINT64_MAX;
  uint32_t flags = 0;     ///< GstBufferFlags.
  std::string_view caps;  ///< GStreamer caps. Defaults to the layout's format and size.
  Bytes metadata;         ///< Belongs to this frame.
  Bytes stream_data;      ///< Changes seldom, and costs next to nothing while it stays the same.
};

/// How far the producer's GPU work on a frame has come.
enum class Progress : uint8_t {
  pending,
  finished,
  unfinished,  ///< The producer died, or the consumer closed, first. The pixels may be torn.
};

/// A frame on loan from a producer. It stays valid after its Consumer and its producer are gone.
/// One thread at a time may use it. In a forked child its pixels throw ErrorCode::closed.
class CUDARING_API Frame {
 public:
  struct Impl;

  Frame() noexcept;
  explicit Frame(std::unique_ptr<Impl> impl) noexcept;
  Frame(Frame&&) noexcept;
  Frame& operator=(Frame&&) noexcept;
  ~Frame();

  /// False once released. Every other call but release() then throws ErrorCode::closed.
  explicit operator bool() const noexcept { return impl_ != nullptr; }

  [[nodiscard]] const Layout& layout() const;
  [[nodiscard]] const FrameInfo& info() const;
  /// A copy of all that the producer said, by name, as Producer::publish() takes it.
  [[nodiscard]] Fields all_info() const;
  [[nodiscard]] Memory memory() const;
  [[nodiscard]] int device() const;  ///< The GPU's index here, or -1 on host memory.
  /// The CUDA context in which the pixels are mapped. Its handle is null on host memory.
  [[nodiscard]] const Context& context() const;
  [[nodiscard]] uint64_t sequence() const;   ///< Counts a producer's frames from 1.
  [[nodiscard]] uint64_t stream_id() const;  ///< New for each run of a producer.
  [[nodiscard]] int64_t publish_time_ns() const;
  [[nodiscard]] uint64_t dropped_before() const;  ///< Frames missed since the last one.
  [[nodiscard]] Progress progress() const;

  /// The start of the pixels, to which the planes' offsets are added. Work enqueued on `stream`
  /// from now on runs after the producer's, and the frame's release waits for that work.
  /// The stream must exist until release(). It blocks only if the stream is under a graph capture.
  [[nodiscard]] const std::byte* read_on(Stream stream = nullptr);

  /// The same address, for a caller that orders its own work: it starts to read once progress() is
  /// Progress::finished, and keeps the frame until that work has ended.
  [[nodiscard]] const std::byte* unordered_data() const;

  /// Copies the planes, in order on `stream`. A target in host memory is complete on return.
  void copy_to(std::span<const PlaneData> target, Memory target_memory, Stream stream = nullptr);

  /// A private copy, made on `stream`. It may be written, and does not count against `max_held`.
  [[nodiscard]] Frame clone(Stream stream = nullptr);

  /// The same with other offsets and strides, or in host memory.
  [[nodiscard]] Frame clone_as(const Layout& target, Memory target_memory, Stream stream = nullptr);

  /// Like read_on(), for a clone only.
  [[nodiscard]] std::byte* write_on(Stream stream = nullptr);

  /// Gives the slot back once the work enqueued so far has ended, on the streams that were named
  /// to this frame and on `others`. It never blocks. The destructor calls it.
  void release(std::span<const Stream> others = {}) noexcept;

  /// Keeps `object` until the release has completed. A stream that is under a graph capture at
  /// release() is needed until that capture has ended, so pass its owner here.
  void keep_until_released(std::shared_ptr<void> object);

  /// A place for what the caller builds on this frame's slot, such as a texture. Later frames in
  /// the same slot find it again, and it is destroyed just before the slot is unmapped.
  [[nodiscard]] std::shared_ptr<void>& slot_cache();

 private:
  [[nodiscard]] Impl& impl() const;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
