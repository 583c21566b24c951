#include "batch/converter.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/arithmetic.hpp"
#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "batch/rows.hpp"

namespace cudaring::batch {
namespace {

using preprocess::Row;

constexpr size_t upload_alignment = 256;

std::string place_of(int device) {
  return device < 0 ? "in host memory" : fmt::format("on GPU {}", device);
}

/// The kernel's rows, with addresses relative to each frame's start. Fills in their sources.
std::vector<Row> plan_rows(const Converter::Request& request,
                           std::vector<Batch::Impl::RowSource>& origins) {
  size_t count = request.regions.empty() ? request.frames.size() : 0;
  for (const std::vector<Region>& regions : request.regions) count += regions.size();
  check_limit("the length of the batch", count, limits::batch_rows, "rows");

  std::vector<Row> rows;
  rows.reserve(count);
  origins.reserve(count);
  for (size_t index = 0; index < request.frames.size(); ++index) {
    const auto add = [&](const Row& row) {
      rows.push_back(row);
      origins.push_back({index, row.x, row.y});
    };
    const Row whole = request.whole_rows.empty() ? row_for(*request.frames[index], request.options)
                                                 : request.whole_rows[index];
    if (request.regions.empty()) {
      add(whole);
      continue;
    }
    const double pixel_aspect = pixel_aspect_of(request.frames[index]->info().caps).value();
    for (const Region& region : request.regions[index]) {
      Row row = whole;
      if (!narrow(row, region, pixel_aspect, request.options)) {
        fail(ErrorCode::invalid_argument,
             "Region {} of frame {} (\"{}\", {}x{} at {}, {}) is empty within its frame of {}x{}",
             &region - request.regions[index].data(), index, region.label, region.width,
             region.height, region.x, region.y, whole.x.count, whole.y.count);
      }
      add(row);
    }
  }
  return rows;
}

/// Turns the rows' offsets into absolute addresses. `locate` gives a frame's pixels, and is called
/// once for each frame that has a row.
void locate_rows(std::span<Row> rows, const Batch::Impl& batch, auto locate) {
  const std::byte* pixels = nullptr;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t index = batch.origins[i].frame_index;
    if (i == 0 || index != batch.origins[i - 1].frame_index) pixels = locate(index);
    for (preprocess::Component& component : rows[i].components)
      component.address += cuda::address(pixels);
  }
}

}  // namespace

Converter::Converter(const Context& context)
    : context_(context),
      device_(context.handle ? cuda::device_of(context) : -1),
      completions_(context.handle ? std::make_shared<sync::Completions>(context) : nullptr),
      tensors_(std::make_shared<BufferPool>(context, completions_)),
      scratch_(std::make_shared<BufferPool>(context, completions_)) {
  if (context.handle) kernel_.emplace(context);
}

std::shared_ptr<Converter> Converter::shared(const Context& context) {
  // One for each device, so that an application's old contexts are not kept alive for ever.
  struct Registry {
    const os::ForkWitness fork;
    Mutex mutex;
    std::map<int, std::shared_ptr<Converter>> converters GUARDED_BY(mutex);
  };
  Registry& registry = os::of_this_process<Registry>();
  const int device = context.handle ? cuda::device_of(context) : -1;
  const Lock lock(registry.mutex);
  std::shared_ptr<Converter>& converter = registry.converters[device];
  if (!converter || converter->context().handle != context.handle)
    converter = std::make_shared<Converter>(context);
  return converter;
}

void Converter::check_context() const {
  if (context_.handle) cuda::check(cuda::health_of(context_), "cuStreamQuery");
}

std::string Converter::why_unusable(const Frame& frame) const {
  if (frame.memory() == Memory::cuda && frame.device() != device_) {
    return fmt::format("is on GPU {}, and the batch is {}. Make a batch for each device",
                       frame.device(), place_of(device_));
  }
  if (frame.memory() == Memory::cuda && frame.context().handle != context_.handle) {
    return "is mapped in another CUDA context than the batch's";
  }
  return why_unreadable(frame.layout());
}

std::unique_ptr<Batch::Impl> Converter::convert(const Request& request) {
  auto batch = std::make_unique<Batch::Impl>();
  std::vector<Row> rows = plan_rows(request, batch->origins);
  batch->frame_ids.reserve(request.frames.size());
  for (const Frame* const frame : request.frames) batch->frame_ids.push_back(frame->id());
  const std::optional<OutTensor>& out = request.out;
  if (out) check(*out, request.options, rows.size());

  // Round the capacity up, so that batches of varying length can share buffers.
  const size_t capacity =
      request.capacity >= rows.size() ? request.capacity : std::bit_ceil(rows.size());
  const std::shared_ptr<Buffer> buffer =
      out ? tensors_->take(0, 0) : tensors_->take(row_bytes_of(request.options), capacity);
  std::byte* const data = out ? out->data : buffer->data();
  preprocess::Output output = output_for(request.options);
  output.address = cuda::address(data);
  output.picture_rows = static_cast<int>(rows.size());
  output.rows = static_cast<int>(out ? out->rows : rows.size());

  if (!kernel_) {
    locate_rows(rows, *batch, [&](size_t index) { return request.frames[index]->read_on(); });
    preprocess::run_on_cpu(output, rows);
  } else if (output.rows > 0) {
    run_on_gpu(request, output, rows, *batch, buffer);
  }
  batch->tensor.emplace(std::make_shared<BatchTensor::Impl>(shared_from_this(), buffer, data,
                                                            shape_of(request.options, rows.size()),
                                                            request.options.dtype));
  return batch;
}

void Converter::run_on_gpu(const Request& request, const preprocess::Output& output,
                           std::span<Row> rows, Batch::Impl& batch,
                           const std::shared_ptr<Buffer>& buffer) {
  const cuda::Scope scope(context_);
  Stream stream = request.out ? request.out->stream : buffer->stream.get();
  if (request.out && cuda::is_captured(stream)) {
    fail(ErrorCode::invalid_argument,
         "The stream of `out` is under a graph capture, which would replay these frames for ever. "
         "Make the batch outside the graph");
  }

  // The scratch memory has the table of rows, and then each frame from the host.
  const auto upload_bytes = [](const Frame& frame) {
    return frame.memory() == Memory::host ? round_up(frame.layout().size, upload_alignment) : 0;
  };
  size_t scratch_used = round_up(preprocess::GpuKernel::table_bytes(rows.size()), upload_alignment);
  size_t scratch_bytes = scratch_used;
  for (const Frame* const frame : request.frames) scratch_bytes += upload_bytes(*frame);
  const std::shared_ptr<Buffer> scratch =
      scratch_bytes > 0 ? scratch_->take(1, std::bit_ceil(scratch_bytes)) : nullptr;

  std::shared_ptr<void> frames =
      probe::removed("batch-release") ? nullptr : request.finished_frames;
  batch.launch.emplace(Launch::Resources{shared_from_this(), buffer, scratch, std::move(frames)},
                       stream);

  // A clone may be written, so the kernel goes between earlier and later work on its streams.
  std::vector<Stream> writers;
  locate_rows(rows, batch, [&](size_t index) -> const std::byte* {
    Frame& frame = *request.frames[index];
    if (frame.memory() == Memory::host) {
      std::byte* const target =
          scratch->data() + std::exchange(scratch_used, scratch_used + upload_bytes(frame));
      // From pageable memory, the call returns once it has read the frame.
      CUDA_CALL(cuMemcpyHtoDAsync, cuda::address(target), frame.read_on(), frame.layout().size,
                stream);
      return target;
    }
    if (request.finished_frames) return frame.unordered_data();
    for (Stream writer : frame.write_streams()) {
      if (cuda::same_stream(writer, stream) || cuda::is_captured(writer)) continue;
      CUDA_CALL(cuEventRecord, buffer->written.get(), writer);
      CUDA_CALL(cuStreamWaitEvent, stream, buffer->written.get(), 0);
      writers.push_back(writer);
    }
    frame.keep_until_released(buffer->stream);
    return frame.read_on(stream);
  });
  kernel_->launch(output, rows, scratch ? scratch->data() : nullptr, stream);
  batch.launch->mark_end();
  for (Stream writer : writers) CUDA_CALL(cuStreamWaitEvent, writer, buffer->written.get(), 0);
}

void Launch::mark_end() {
  CUDA_CALL(cuEventRecord, resources_->buffer->written.get(), stream_);
  marked_ = true;
}

Launch::~Launch() {
  if (fork_.is_copy()) {
    os::abandon(resources_);
    return;
  }
  const std::shared_ptr<Converter> converter = resources_->converter;
  if (marked_) {
    const cuda::Scope scope(converter->context());
    const cuda::Driver& driver = cuda::load_driver();
    const Buffer& buffer = *resources_->buffer;
    if (cuda::invoke(driver.cuEventQuery, buffer.written.get()) == CUDA_SUCCESS) return;
    // Wait on the buffer's stream: the caller's may have a model's work queued after the kernel.
    if (cuda::invoke(driver.cuStreamWaitEvent, buffer.stream.get(), buffer.written.get(), 0U) ==
        CUDA_SUCCESS) {
      stream_ = buffer.stream.get();
    }
  }
  never_throw([&] {
    ++converter->outlasting_launches_;
    converter->completions()->after({&stream_, 1}, [resources = std::move(resources_)] {
      resources->frames.reset();
      --resources->converter->outlasting_launches_;
    });
  });
}

}  // namespace cudaring::batch
