// Converts frames into a model's input tensor, in one kernel launch.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cudaring/frame.hpp"

namespace cudaring {

namespace limits {
inline constexpr size_t batch_rows = 1024;
}  // namespace limits

/// How to resize a picture whose aspect ratio differs from the tensor's. The picture's aspect ratio
/// takes the caps' pixel-aspect-ratio into account.
enum class Fit : uint8_t {
  letterbox,  ///< The whole picture, centred within a border, with Ultralytics' rounding.
  stretch,    ///< The whole picture, distorted to fill the tensor.
  crop,       ///< The centre of the picture, cropped to fill the tensor.
};

enum class DataType : uint8_t { float32, float16, bfloat16, uint8 };
enum class TensorLayout : uint8_t { nchw, nhwc };
enum class Channels : uint8_t { rgb, bgr, gray };

/// All three have half-pixel centres.
enum class Interpolation : uint8_t {
  linear,     ///< As OpenCV's INTER_LINEAR.
  nearest,    ///< As PyTorch's "nearest-exact".
  antialias,  ///< As torchvision's bilinear, which averages when it scales down.
};

/// What each row of a batch looks like.
struct TensorOptions {
  uint32_t width = 0;
  uint32_t height = 0;
  Fit fit = Fit::letterbox;
  float fill = CUDARING_DEFAULT_FILL;  ///< The border, from 0 to 255.
  DataType dtype = DataType::float32;
  TensorLayout layout = TensorLayout::nchw;
  Channels channels = Channels::rgb;

  /// A value from 0 to 255 is stored as (value * scale - mean) / std. `mean` and `std` follow the
  /// order of `channels`, and gray uses the first entry. DataType::uint8 is never normalized.
  float scale = CUDARING_DEFAULT_SCALE;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> std{1, 1, 1};

  Interpolation interpolation = Interpolation::linear;
  /// For YUV frames, as in GStreamer's caps, such as "bt601". By default each frame's own.
  /// PQ and HLG are tone-mapped to SDR, so "bt2020" gives an HDR frame's signal as it is.
  std::string colorimetry;
};

/// A contiguous tensor that the caller owns, of the type and row shape given in TensorOptions.
struct OutTensor {
  std::byte* data = nullptr;
  size_t rows = 0;          ///< Rows past the batch's length are filled with the border.
  int device = -1;          ///< The GPU's index, or -1 for host memory.
  Stream stream = nullptr;  ///< Runs the kernel. It has to outlive the batch and its frames.
};

/// Two corners: (x1, y1, x2, y2).
using Box = std::array<double, 4>;

/// Maps a batch row's coordinates to its frame's: frame = row * scale + offset, for x and for y.
struct SourceMap {
  std::array<double, 2> scale;
  std::array<double, 2> offset;
  Box bounds;  ///< The frame, or the region of it that the row shows.

  /// The box in the frame's pixels, clipped to `bounds`.
  [[nodiscard]] CUDARING_API Box to_source(const Box& box) const;
};

/// What a model found in one row of a batch, in host memory. Each detection has the numbers x1, y1,
/// x2 and y2 in the row's pixels, a confidence, a class and, with 7 columns, a track id.
struct Detections {
  std::variant<std::span<const float>, std::span<const double>> values;
  size_t columns = 6;
};

/// Where a batch's rows came from. It can be kept, since it holds neither frames nor the tensor.
struct BatchSources {
  struct Row {
    size_t frame_index;  ///< In `frames`.
    SourceMap map;
  };
  std::vector<FrameId> frames;
  std::vector<Row> rows;

  /// Gives a class's label, or nothing if it has none.
  using LabelOf = std::function<std::optional<std::string>(size_t class_number)>;

  /// As Batch::to_regions().
  [[nodiscard]] CUDARING_API std::vector<std::vector<Region>> to_regions(
      std::span<const Detections> detections, const LabelOf& label_of,
      double min_confidence = 0) const;

  /// Takes a region, which has no label yet.
  using RegionTaker = std::function<void(size_t frame_index, size_t class_number, Region& region)>;

  /// The same for a caller that keeps regions in a form of its own.
  CUDARING_API void for_each_region(std::span<const Detections> detections, double min_confidence,
                                    const RegionTaker& take) const;
};

/// A batch's contiguous tensor, shared by all copies of this object. Unless it is an OutTensor, its
/// memory is not reused until the last copy is destroyed and the work on every stream passed to
/// read_on() has ended. Thread-safe.
class CUDARING_API BatchTensor {
 public:
  struct CUDARING_HIDDEN Impl;
  explicit BatchTensor(std::shared_ptr<Impl> impl) noexcept;

  /// (N, C, H, W) or (N, H, W, C).
  [[nodiscard]] std::array<size_t, 4> shape() const;
  [[nodiscard]] DataType dtype() const;
  [[nodiscard]] int device() const;   ///< The GPU's index, or -1 for host memory.
  [[nodiscard]] bool is_out() const;  ///< Whether its memory is the caller's OutTensor.
  /// The origins of the frames that were given to to_tensor(). Empty for a Batcher's tensor, whose
  /// frames are always completely written.
  [[nodiscard]] std::span<const Origin> made_from() const;

  /// Makes later work on a stream wait for the kernel. It blocks only during a graph capture.
  /// @param stream_owner Keeps `stream` alive. It is held until the tensor is destroyed.
  /// @return The tensor's values, which the caller may also write.
  /// @throws Error ErrorCode::closed in a forked child, or ErrorCode::cuda.
  [[nodiscard]] std::byte* read_on(Stream stream = nullptr,
                                   std::shared_ptr<void> stream_owner = nullptr) const;

  /// Copies the tensor after the work pending on `stream`, and waits for the copy.
  /// @throws Error ErrorCode::invalid_argument for a copy from the host to a GPU.
  [[nodiscard]] BatchTensor copy_to(Memory memory, Stream stream = nullptr) const;

 private:
  friend Impl;
  std::shared_ptr<Impl> impl_;
};

/// A tensor with a row for each frame or region, and where each row came from. Its calls throw
/// ErrorCode::closed after release(), and ErrorCode::invalid_argument for a row out of range.
class CUDARING_API Batch {
 public:
  struct CUDARING_HIDDEN Impl;

  Batch() noexcept;
  explicit Batch(std::unique_ptr<Impl> impl) noexcept;
  Batch(Batch&&) noexcept;
  Batch& operator=(Batch&&) noexcept;
  ~Batch();

  /// False once released.
  explicit operator bool() const noexcept { return impl_ != nullptr; }

  [[nodiscard]] size_t size() const;  ///< The number of rows.
  [[nodiscard]] const BatchTensor& tensor() const;

  /// Which of the frames that were given to to_tensor() a row shows.
  [[nodiscard]] size_t frame_index(size_t row) const;

  /// A Batcher's frames and their rings' addresses, one for each row. Empty after to_tensor().
  [[nodiscard]] const std::vector<std::shared_ptr<Frame>>& frames() const;
  [[nodiscard]] const std::vector<std::string>& addresses() const;

  /// Maps a box in a row's pixels back to its frame's, clipped to what the row was made from.
  [[nodiscard]] Box to_source(size_t row, const Box& box) const;
  [[nodiscard]] SourceMap source_map(size_t row) const;

  /// Turns a model's detections into regions, in the pixels of their frames. It leaves out padding:
  /// a detection with a NaN, a negative class, or no area within the picture.
  /// @param rows One for each row of the batch. A negative or NaN track id means that there is
  /// none.
  /// @param labels By class. A class that has none is labelled with its number.
  /// @param min_confidence Detections below it are left out.
  /// @return A list for each frame. A batch of regions has several rows for a frame, or none.
  /// @throws Error ErrorCode::invalid_argument for a wrong number of rows or columns, or for a
  /// class
  ///     or track id that is not a whole number.
  [[nodiscard]] std::vector<std::vector<Region>> to_regions(
      std::span<const Detections> rows, std::span<const std::string> labels = {},
      double min_confidence = 0) const;

  /// What to_regions() and RegionProducer::publish() need, for a result that comes after release().
  [[nodiscard]] BatchSources sources() const;

  /// Gives up the frames and this reference to the tensor, as the destructor does. It never blocks.
  void release() noexcept;

 private:
  [[nodiscard]] const Impl& impl() const;
  std::unique_ptr<Impl> impl_;
};

/// Converts, scales and normalizes frames of any sizes and formats into one tensor. On a GPU it
/// only enqueues the kernel, and the frames may be released at once. Any thread may call it.
///
/// The batch is where `out` is, or else on the GPU if any frame is. Host frames are then uploaded.
///
/// @param regions None, or a list for each frame. The batch then has a row for each region,
///     clipped to its frame.
/// @param out If given, the batch is written there and the library allocates no tensor.
/// @throws Error ErrorCode::invalid_argument or ErrorCode::limit, which names the option, frame or
///   region. Nothing has been written then. Also ErrorCode::out_of_resources and ErrorCode::cuda.
CUDARING_API Batch to_tensor(std::span<Frame* const> frames, const TensorOptions& options,
                             std::span<const std::vector<Region>> regions = {},
                             const std::optional<OutTensor>& out = std::nullopt);

}  // namespace cudaring
