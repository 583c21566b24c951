#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "batch/buffer_pool.hpp"
#include "cudaring/batch.hpp"
#include "kernels/preprocess/preprocess.hpp"
#include "os/fork.hpp"

namespace cudaring::batch {

/// Makes batches on one GPU, or on the host, and has the memory for them. Thread-safe.
class Converter : public std::enable_shared_from_this<Converter> {
 public:
  /// `context` is null for host memory.
  explicit Converter(const Context& context);

  /// The converter that every to_tensor() in this process shares for `context`.
  static std::shared_ptr<Converter> shared(const Context& context);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] BufferPool& tensors() const { return *tensors_; }
  /// Null on host memory.
  [[nodiscard]] const std::shared_ptr<sync::Completions>& completions() const {
    return completions_;
  }

  /// Throws if the CUDA context has failed.
  void check_context() const;

  /// Why the frame cannot be converted, worded to follow "Frame N". Empty if it can be.
  [[nodiscard]] std::string why_unusable(const Frame& frame) const;

  struct Request {
    std::span<Frame* const> frames;  ///< why_unusable() must be empty for each.
    const TensorOptions& options;    ///< Already validated.
    std::span<const std::vector<Region>> regions;
    const std::optional<OutTensor>& out;
    /// The rows to allocate if a new buffer is needed. Ignored if the batch has more rows.
    size_t capacity = 0;
    /// Owns the frames, if they are all written. It is kept until the kernel has ended, which is
    /// cheaper than ordering each frame's release after the kernel, as is done when this is null.
    std::shared_ptr<void> finished_frames;
    std::span<const preprocess::Row> whole_rows;  ///< Each frame's row_for(), if already known.
  };
  [[nodiscard]] std::unique_ptr<Batch::Impl> convert(const Request& request);

  /// Whether a kernel still has the `finished_frames` of a batch that has been released.
  [[nodiscard]] bool has_frames() const { return outlasting_launches_ > 0; }

 private:
  friend class Launch;

  void run_on_gpu(const Request& request, const preprocess::Output& output,
                  std::span<preprocess::Row> rows, Batch::Impl& batch,
                  const std::shared_ptr<Buffer>& buffer);

  const Context context_;
  const int device_;
  const std::shared_ptr<sync::Completions> completions_;
  const std::shared_ptr<BufferPool> tensors_;
  const std::shared_ptr<BufferPool> scratch_;  // For long tables of rows, and for uploads.
  std::optional<preprocess::GpuKernel> kernel_;
  std::atomic<int> outlasting_launches_ = 0;
};

/// Keeps a kernel's resources alive. A batch is usually released long after its kernel has ended,
/// so the event is queried only then, and Completions takes over only if the kernel still runs.
class Launch {
 public:
  struct Resources {
    std::shared_ptr<Converter> converter;
    std::shared_ptr<Buffer> buffer;
    std::shared_ptr<Buffer> scratch;
    std::shared_ptr<void> frames;
  };

  Launch(Resources resources, Stream stream)
      : resources_(std::make_shared<Resources>(std::move(resources))), stream_(stream) {}
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  /// Records the buffer's event, after the last of the work. Call it in the converter's context.
  void mark_end();

 private:
  const os::ForkWitness fork_;
  std::shared_ptr<Resources> resources_;
  Stream stream_;
  bool marked_ = false;  // If false, an error has left an unknown amount of work on the stream.
};

}  // namespace cudaring::batch

struct cudaring::BatchTensor::Impl {
  Impl(std::shared_ptr<batch::Converter> maker, std::shared_ptr<batch::Buffer> room,
       std::byte* values, std::array<size_t, 4> sizes, DataType type)
      : converter(std::move(maker)),
        buffer(std::move(room)),
        data(values),
        shape(sizes),
        dtype(type) {}
  static Impl& of(const BatchTensor& tensor) { return *tensor.impl_; }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  /// Gives the buffer back once the work on `streams` has ended.
  ~Impl();

  const os::ForkWitness fork;
  std::shared_ptr<batch::Converter> converter;
  std::shared_ptr<batch::Buffer> buffer;
  std::byte* const data;  ///< The buffer's, or an OutTensor's.
  const std::array<size_t, 4> shape;
  const DataType dtype;
  std::vector<Origin> made_from;  ///< Set before the tensor is shared.

  Mutex mutex;
  std::vector<Stream> streams GUARDED_BY(mutex);
  std::vector<std::shared_ptr<void>> stream_owners GUARDED_BY(mutex);
};

struct cudaring::Batch::Impl {
  /// Where a row came from.
  struct RowSource {
    size_t frame_index;
    preprocess::Axis x, y;
  };

  std::vector<RowSource> origins;
  std::vector<FrameId> frame_ids;
  std::optional<BatchTensor> tensor;
  std::vector<std::shared_ptr<Frame>> frames;
  std::vector<std::string> addresses;
  std::optional<batch::Launch> launch;  ///< Destroyed first, since the tensor may own its stream.
};
