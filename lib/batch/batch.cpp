#include "cudaring/batch.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "batch/converter.hpp"
#include "batch/rows.hpp"

namespace cudaring {
namespace {

const Batch::Impl::RowSource& origin_of(const Batch::Impl& batch, size_t row) {
  if (row >= batch.origins.size()) {
    fail(ErrorCode::invalid_argument, "There is no row {} in a batch of {}", row,
         batch.origins.size());
  }
  return batch.origins[row];
}

/// Where to_tensor() makes its batch. The context is null for host memory.
Context batch_context(std::span<Frame* const> frames, const std::optional<OutTensor>& out) {
  if (out && out->device < 0) return {};
  for (const Frame* const frame : frames) {
    if (out ? frame->device() == out->device : frame->memory() == Memory::cuda)
      return frame->context();
  }
  return out ? cuda::primary_context(out->device) : Context{};
}

}  // namespace

// The tensor.

BatchTensor::Impl::~Impl() {
  if (fork.is_copy()) {
    os::abandon(buffer);
    os::abandon(converter);
  } else if (!streams.empty() && !probe::removed("batch-reuse")) {
    never_throw([&] {
      const Lock lock(mutex);
      converter->completions()->after(
          streams, [used = std::move(buffer), owners = std::move(stream_owners)] {});
    });
  }
}

BatchTensor::BatchTensor(std::shared_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}

std::array<size_t, 4> BatchTensor::shape() const {
  return impl_->shape;
}

DataType BatchTensor::dtype() const {
  return impl_->dtype;
}

int BatchTensor::device() const {
  return impl_->converter->device();
}

bool BatchTensor::is_out() const {
  return impl_->data != impl_->buffer->data();
}

std::span<const Origin> BatchTensor::made_from() const {
  return impl_->made_from;
}

std::byte* BatchTensor::read_on(Stream stream, std::shared_ptr<void> stream_owner) const {
  impl_->fork.check_original("A batch");
  if (device() < 0) return impl_->data;

  const cuda::Scope scope(impl_->converter->context());
  CUevent written = impl_->buffer->written.get();
  // The kernel has usually ended by now, and to ask is quicker than to wait.
  const bool may_run = cuda::invoke(cuda::load_driver().cuEventQuery, written) != CUDA_SUCCESS;
  if (may_run && cuda::is_captured(stream)) {
    CUDA_CALL(cuEventSynchronize, written);  // A wait on the stream would become part of the graph.
  } else if (may_run) {
    CUDA_CALL(cuStreamWaitEvent, stream, written, 0);
  }
  // The tensor may be freed on another thread, so use the legacy stream, which waits for them all.
  if (stream == CU_STREAM_PER_THREAD) stream = nullptr;
  const Lock lock(impl_->mutex);
  if (std::ranges::count(impl_->streams, stream) == 0) impl_->streams.push_back(stream);
  if (stream_owner) impl_->stream_owners.push_back(std::move(stream_owner));
  return impl_->data;
}

BatchTensor BatchTensor::copy_to(Memory memory, Stream stream) const {
  impl_->fork.check_original("A batch");
  if (memory == Memory::cuda && device() < 0) {
    fail(ErrorCode::invalid_argument, "A batch in host memory is copied only to host memory");
  }
  const auto [rows, first, second, third] = shape();
  const size_t row_bytes = first * second * third * batch::bytes_of(dtype());
  const auto target = memory == Memory::cuda ? impl_->converter : batch::Converter::shared({});
  const std::shared_ptr<batch::Buffer> buffer = target->tensors().take(row_bytes, rows);

  if (rows > 0 && device() < 0) {
    std::memcpy(buffer->data(), impl_->data, row_bytes * rows);
  } else if (rows > 0) {
    const cuda::Scope scope(impl_->converter->context());
    if (cuda::is_captured(stream)) stream = impl_->buffer->stream.get();
    CUDA_CALL(cuStreamWaitEvent, stream, impl_->buffer->written.get(), 0);
    CUDA_CALL(cuMemcpyAsync, cuda::address(buffer->data()), cuda::address(impl_->data),
              row_bytes * rows, stream);
    CUDA_CALL(cuStreamSynchronize, stream);
  }
  auto copy = std::make_shared<Impl>(target, buffer, buffer->data(), shape(), dtype());
  copy->made_from = impl_->made_from;
  return BatchTensor(std::move(copy));
}

// The batch.

Batch::Batch() noexcept = default;
Batch::Batch(std::unique_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

const Batch::Impl& Batch::impl() const {
  if (!impl_) fail(ErrorCode::closed, "The batch has been released");
  return *impl_;
}

size_t Batch::size() const {
  return impl().origins.size();
}

const BatchTensor& Batch::tensor() const {
  return *impl().tensor;
}

size_t Batch::frame_index(size_t row) const {
  return origin_of(impl(), row).frame_index;
}

const std::vector<std::shared_ptr<Frame>>& Batch::frames() const {
  return impl().frames;
}

const std::vector<std::string>& Batch::addresses() const {
  return impl().addresses;
}

SourceMap Batch::source_map(size_t row) const {
  const Impl::RowSource& origin = origin_of(impl(), row);
  SourceMap map{};
  for (const size_t i : {0, 1}) {
    const preprocess::Axis& axis = i == 0 ? origin.x : origin.y;
    map.scale[i] = static_cast<double>(axis.count) / axis.resized;
    map.offset[i] = axis.first - (axis.offset * map.scale[i]);
    map.bounds[i] = axis.first;
    map.bounds[i + 2] = axis.first + axis.count;
  }
  return map;
}

Box Batch::to_source(size_t row, const Box& box) const {
  return source_map(row).to_source(box);
}

BatchSources Batch::sources() const {
  BatchSources sources{impl().frame_ids};
  sources.rows.reserve(size());
  for (size_t row = 0; row < size(); ++row)
    sources.rows.push_back({frame_index(row), source_map(row)});
  return sources;
}

std::vector<std::vector<Region>> Batch::to_regions(std::span<const Detections> rows,
                                                   std::span<const std::string> labels,
                                                   double min_confidence) const {
  const auto label_of = [labels](size_t number) {
    return number < labels.size() ? std::optional(labels[number]) : std::nullopt;
  };
  return sources().to_regions(rows, label_of, min_confidence);
}

void Batch::release() noexcept {
  impl_.reset();
}

Batch to_tensor(std::span<Frame* const> frames, const TensorOptions& options,
                std::span<const std::vector<Region>> regions, const std::optional<OutTensor>& out) {
  batch::check(options);
  if (std::ranges::count(frames, nullptr) > 0)
    fail(ErrorCode::invalid_argument, "One of the frames is null");
  if (!regions.empty() && regions.size() != frames.size()) {
    fail(ErrorCode::invalid_argument,
         "There are {} lists of regions for {} frames. Give one list for each frame",
         regions.size(), frames.size());
  }
  for (const Frame* const frame : frames)
    (void)frame->unordered_data();  // Throws in a forked child.

  const std::shared_ptr<batch::Converter> converter =
      batch::Converter::shared(batch_context(frames, out));
  for (size_t index = 0; index < frames.size(); ++index) {
    if (const std::string why = converter->why_unusable(*frames[index]); !why.empty()) {
      fail(ErrorCode::invalid_argument, "Frame {} {}", index, why);
    }
  }
  Batch batch(converter->convert({frames, options, regions, out}));
  for (const Frame* const frame : frames)
    BatchTensor::Impl::of(batch.tensor()).made_from.push_back(frame->origin());
  return batch;
}

}  // namespace cudaring
