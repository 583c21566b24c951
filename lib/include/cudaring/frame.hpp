#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "cudaring/common.hpp"
#include "cudaring/fields.hpp"
#include "cudaring/layout.hpp"
#include "cudaring/results.hpp"
#include "cudaring/tensor.hpp"

namespace cudaring {

/// The description that a producer publishes with a frame. Every field is optional.
struct FrameInfo {
  int64_t pts_ns = no_time;
  int64_t dts_ns = no_time;
  int64_t duration_ns = no_time;
  int64_t capture_time_ns = no_time;  ///< CLOCK_MONOTONIC. Defaults to the time of publication.
  int64_t present_time_ns = no_time;  ///< When it is due to be shown. Same clock and default.
  uint64_t offset = UINT64_MAX;       ///< GstBuffer's offset, usually a frame number.
  uint64_t offset_end = UINT64_MAX;
  uint32_t flags = 0;     ///< GstBufferFlags.
  std::string_view caps;  ///< GStreamer caps. Defaults to the layout's format and size.
  Bytes metadata;         ///< Belongs to this frame.
  Bytes stream_data;      ///< Per-stream bytes. They cost almost nothing while they stay unchanged.

  /// Whether the picture was a keyframe before it was decoded. Leave it true if that is not known.
  bool keyframe = true;

  Origin origin;  ///< The frame that this one was made from. All zero if there is none.

  // A ring of packets does not carry these two.
  uint64_t batched_by = 0;           ///< See Frame::batched_by().
  int64_t stream_time_ns = no_time;  ///< Its position in its file: GStreamer's stream time.
};

/// How far the producer's GPU work on a frame has come.
enum class Progress : uint8_t {
  pending,
  finished,
  /// The pixels may be torn: an upstream producer died, or the consumer closed, during the write.
  unfinished,
};

/// A frame from Consumer::next(), or a clone of one. It stays valid after its Consumer and its
/// producer are gone. One thread at a time may use it.
///
/// Once it is empty, every call but release() throws ErrorCode::closed. In a forked child so do
/// progress(), slot_cache() and the calls that reach the pixels, except that a clone in host memory
/// can still be read and written there.
class CUDARING_API Frame {
 public:
  struct CUDARING_HIDDEN Impl;

  /// An empty frame, for Consumer::next() to fill.
  Frame() noexcept;
  explicit Frame(std::unique_ptr<Impl> impl) noexcept;
  Frame(Frame&&) noexcept;
  Frame& operator=(Frame&&) noexcept;
  ~Frame();

  /// False while it is empty: newly made, moved from, or released.
  explicit operator bool() const noexcept { return impl_ != nullptr; }

  /// Where the planes lie. Valid until release().
  [[nodiscard]] const Layout& layout() const;
  /// The producer's description of the frame. The struct and its views are valid until release().
  [[nodiscard]] const FrameInfo& info() const;
  /// A copy of info() and origin() as named fields, in the form that Producer::publish() takes.
  [[nodiscard]] Fields all_info() const;
  /// The frame that this one was made from, or else this one.
  [[nodiscard]] Origin origin() const;
  /// What RegionProducer::publish() needs of the frame, for a result that comes after release().
  [[nodiscard]] FrameId id() const;
  /// Identifies the Batchers that this frame has passed through, or is 0. Publish it along with the
  /// origin, so that those Batchers do not batch their own output.
  [[nodiscard]] uint64_t batched_by() const;

  // What info().metadata holds. See results.hpp.
  [[nodiscard]] std::vector<Region> regions() const { return regions_in(info().metadata); }
  [[nodiscard]] std::vector<std::byte> metadata() const {
    return application_bytes_in(info().metadata);
  }
  [[nodiscard]] std::vector<ReferenceTime> reference_times() const {
    return reference_times_in(info().metadata);
  }

  /// The type and shape, if the frame holds a tensor and not a picture. read_on() then gives the
  /// first element.
  [[nodiscard]] std::optional<TensorType> tensor() const {
    return tensor_in(layout(), info().caps);
  }

  /// Where the pixels are.
  [[nodiscard]] Memory memory() const;
  [[nodiscard]] int device() const;  ///< The GPU's index here, or -1 on host memory.
  /// The CUDA context in which the pixels are mapped. Its handle is null on host memory.
  [[nodiscard]] const Context& context() const;
  [[nodiscard]] uint64_t sequence() const;   ///< Counts a producer's frames from 1.
  [[nodiscard]] uint64_t stream_id() const;  ///< New for each run of a producer.
  /// When it was published, on this process's CLOCK_MONOTONIC.
  [[nodiscard]] int64_t publish_time_ns() const;
  [[nodiscard]] uint64_t dropped_before() const;  ///< Frames missed or skipped since the last.
  /// How far the producer's GPU work on it has come. It does not wait.
  [[nodiscard]] Progress progress() const;

  /// Gives the pixels for reading on a stream. It blocks only while the stream is being captured.
  /// @param stream Work enqueued on it from now on runs after the producer's, and the frame's
  ///     release waits for that work. It must exist until release().
  /// @return The start of the pixels, to which the planes' offsets are added.
  [[nodiscard]] const std::byte* read_on(Stream stream = nullptr);

  /// The address that read_on() gives, for a caller that orders its own work. Start to read once
  /// progress() is Progress::finished, and keep the frame until the reading has ended.
  [[nodiscard]] const std::byte* unordered_data() const;

  /// Copies the pixels into the caller's memory.
  /// @param target One address and stride for each plane of layout().
  /// @param target_memory Where `target` is. A copy to host memory is complete on return.
  /// @param stream The copy runs in order on it. It is used as by read_on().
  /// @throws Error ErrorCode::invalid_argument if the number of planes is wrong, one has no address
  ///     or a stride shorter than its rows, or a frame in host memory is copied to CUDA memory.
  void copy_to(std::span<const PlaneData> target, Memory target_memory, Stream stream = nullptr);

  /// Makes a private copy, in the same kind of memory.
  /// @param stream The copy runs in order on it. It must exist until both frames are released.
  /// @return A frame that may be written, and does not count against `max_held`.
  /// @throws Error ErrorCode::out_of_resources if there is no memory for it.
  [[nodiscard]] Frame clone(Stream stream = nullptr);

  /// Like clone(), but with other offsets and strides, or in host memory.
  /// @param target The copy's layout. Only its offsets, strides and size may differ from layout().
  /// @param target_memory Where the copy is made.
  /// @throws Error ErrorCode::invalid_argument if `target` differs in more than that, or a frame in
  ///     host memory is cloned to CUDA memory. Also what validate() throws.
  [[nodiscard]] Frame clone_as(const Layout& target, Memory target_memory, Stream stream = nullptr);

  /// Like read_on(), but gives the pixels of a clone for writing.
  /// @throws Error ErrorCode::invalid_argument if this frame is not a clone.
  [[nodiscard]] std::byte* write_on(Stream stream = nullptr);

  /// The streams that were passed to a clone's calls, and so may write it. None for a shared frame.
  [[nodiscard]] std::span<const Stream> write_streams() const;

  /// Waits for the work enqueued on write_streams(), skipping streams that are being captured.
  void finish_writes() const;

  /// Empties the frame, and never blocks. The slot goes back once the work enqueued so far has
  /// ended on every stream that was passed to this frame's calls. The destructor calls it.
  /// @param others More streams whose work so far has to end first.
  void release(std::span<const Stream> others = {}) noexcept;

  /// Keeps `object` until the release has completed. A stream that is under a graph capture at
  /// release() is needed until that capture has ended, so pass its owner here.
  void keep_until_released(std::shared_ptr<void> object);

  /// A per-slot cache for an object that the caller derives from the slot, such as a texture.
  /// @return A pointer that is null until the caller sets it. Later frames in the same slot find it
  ///     again, and it is dropped just before the slot is unmapped.
  [[nodiscard]] std::shared_ptr<void>& slot_cache();

 private:
  friend Impl;
  [[nodiscard]] Impl& impl() const;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
