#include "base/enum_names.hpp"

#include "bindings/c/boundary.hpp"
#include "cudaring/batcher.hpp"

using namespace cudaring;
using namespace cudaring::c;

struct cudaring_batcher {
  Batcher batcher;
  std::vector<RingStats> stats;
};

namespace {

// The constants are the C++ values, so that a cast converts them.
static_assert(CUDARING_FIT_CROP == int(Fit::crop) && CUDARING_DTYPE_UINT8 == int(DataType::uint8));
static_assert(CUDARING_TENSOR_NHWC == int(TensorLayout::nhwc) &&
              CUDARING_CHANNELS_GRAY == int(Channels::gray));
static_assert(CUDARING_INTERPOLATION_ANTIALIAS == int(Interpolation::antialias));

TensorOptions tensor_options_of(const cudaring_tensor_options* options) {
  const auto given = required(options, "tensor options");
  return {
      .width = given.width,
      .height = given.height,
      .fit = enumerated(given.fit, Fit::crop, "fit"),
      .fill = given.fill,
      .dtype = enumerated(given.dtype, DataType::uint8, "dtype"),
      .layout = enumerated(given.layout, TensorLayout::nhwc, "layout"),
      .channels = enumerated(given.channels, Channels::gray, "channels"),
      .scale = given.scale,
      .mean = std::to_array(given.mean),
      .std = std::to_array(given.std),
      .interpolation = enumerated(given.interpolation, Interpolation::antialias, "interpolation"),
      .colorimetry = given.colorimetry ? given.colorimetry : ""};
}

std::optional<OutTensor> out_tensor_of(const cudaring_out_tensor* out) {
  if (!out) return std::nullopt;
  return OutTensor{static_cast<std::byte*>(out->data), out->rows, out->device, out->stream};
}

std::vector<std::vector<Region>> regions_by_frame(std::span<const cudaring_region> regions,
                                                  size_t frame_count) {
  std::vector<std::vector<Region>> lists(frame_count);
  uint64_t last = 0;
  for (const cudaring_region& region : regions) {
    if (region.frame_index >= frame_count ||
        region.frame_index < std::exchange(last, region.frame_index)) {
      fail(ErrorCode::invalid_argument,
           "Region {} names frame {}, which is out of order or not one of the {}",
           &region - regions.data(), region.frame_index, frame_count);
    }
    lists[last].push_back({"", region.x, region.y, region.width, region.height});
  }
  return lists;
}

/// `converted` has the addresses or the folder.
cudaring_batcher* make_batcher(BatcherOptions converted, const cudaring_tensor_options* tensor,
                               const cudaring_batcher_options* options) {
  const auto given = or_defaults(options, CUDARING_BATCHER_OPTIONS_INIT);
  converted.tensor = tensor_options_of(tensor);
  converted.wait = timeout_of(given.wait_ns);
  converted.max_fps = given.max_fps;
  converted.max_batch = given.max_batch;
  if (given.device != CUDARING_DEVICE_AUTO) converted.device = given.device;
  converted.name = given.name ? given.name : "";
  converted.keyframes_only = given.keyframes_only != 0;
  converted.max_held = given.max_held;
  converted.delivery = enumerated(given.delivery, Delivery::lossless, "delivery");
  converted.connection_timeout = timeout_of(given.connection_timeout_ns);
  return new cudaring_batcher{Batcher(std::move(converted))};
}

}  // namespace

// Batches.

cudaring_status cudaring_to_tensor(cudaring_frame* const* frames, size_t frame_count,
                                   const cudaring_tensor_options* options,
                                   const cudaring_region* regions, size_t region_count,
                                   const cudaring_out_tensor* out, cudaring_batch** batch) {
  return guarded([&] {
    required(batch, "batch") = nullptr;
    std::vector<Frame*> given;
    for (cudaring_frame* const frame : array_of(frames, frame_count, "frames"))
      given.push_back(&required(frame, "frames[i]").frame);
    std::vector<std::vector<Region>> lists;
    if (regions || region_count > 0)
      lists = regions_by_frame(array_of(regions, region_count, "regions"), frame_count);
    *batch =
        new cudaring_batch{to_tensor(given, tensor_options_of(options), lists, out_tensor_of(out))};
  });
}

cudaring_status cudaring_batch_get_info(const cudaring_batch* batch, cudaring_batch_info* info) {
  return guarded([&] {
    const BatchTensor& tensor = required(batch, "batch").batch.tensor();
    cudaring_batch_info result{.dtype = static_cast<int32_t>(tensor.dtype()),
                               .device = tensor.device()};
    std::ranges::copy(tensor.shape(), result.shape);
    required(info, "info") = result;
  });
}

cudaring_status cudaring_batch_read_on(const cudaring_batch* batch, cudaring_stream stream,
                                       void** values) {
  return guarded([&] {
    required(values, "values") = nullptr;
    *values = required(batch, "batch").batch.tensor().read_on(stream);
  });
}

cudaring_status cudaring_batch_get_frame(cudaring_batch* batch, size_t row, cudaring_frame** frame,
                                         const char** address) {
  return guarded([&] {
    if (frame) *frame = nullptr;
    if (address) *address = nullptr;
    const Batch& source = required(batch, "batch").batch;
    if (row >= source.frames().size()) {
      fail(ErrorCode::invalid_argument,
           "The batch has no frame for row {}. Only a batcher's batches have frames", row);
    }
    if (frame) *frame = &batch->frames.try_emplace(row, source.frames()[row]).first->second;
    if (address) *address = source.addresses()[row].c_str();
  });
}

cudaring_status cudaring_batch_to_source(const cudaring_batch* batch, size_t row, float* boxes,
                                         size_t count) {
  return guarded([&] {
    const Batch& source = required(batch, "batch").batch;
    for (auto rest = array_of(boxes, 4 * count, "boxes"); !rest.empty(); rest = rest.subspan(4)) {
      std::ranges::copy(source.to_source(row, {rest[0], rest[1], rest[2], rest[3]}), rest.begin());
    }
  });
}

void cudaring_batch_release(cudaring_batch* batch) {
  delete batch;
}

// Batchers.

cudaring_status cudaring_batcher_create(const char* const* addresses, size_t count,
                                        const cudaring_tensor_options* tensor,
                                        const cudaring_batcher_options* options,
                                        cudaring_batcher** batcher) {
  return guarded([&] {
    required(batcher, "batcher") = nullptr;
    BatcherOptions converted;
    for (const char* const address : array_of(addresses, count, "addresses"))
      converted.addresses.emplace_back(&required(address, "addresses[i]"));
    *batcher = make_batcher(std::move(converted), tensor, options);
  });
}

cudaring_status cudaring_batcher_create_for_folder(const char* folder,
                                                   const cudaring_tensor_options* tensor,
                                                   const cudaring_batcher_options* options,
                                                   cudaring_batcher** batcher) {
  return guarded([&] {
    required(batcher, "batcher") = nullptr;
    *batcher = make_batcher({.folder = &required(folder, "folder")}, tensor, options);
  });
}

void cudaring_batcher_destroy(cudaring_batcher* batcher) {
  delete batcher;
}

cudaring_status cudaring_batcher_next(cudaring_batcher* batcher, int64_t timeout_ns,
                                      const cudaring_out_tensor* out, cudaring_batch** batch) {
  return guarded([&] {
    required(batch, "batch") = nullptr;
    Batch next;
    const Status status =
        required(batcher, "batcher").batcher.next(next, timeout_of(timeout_ns), out_tensor_of(out));
    if (status == Status::ok) *batch = new cudaring_batch{std::move(next)};
    return status;
  });
}

int cudaring_batcher_fd(cudaring_batcher* batcher) {
  int fd = -1;
  guarded([&] { fd = required(batcher, "batcher").batcher.fd(); });
  return fd;
}

void cudaring_batcher_set_interrupted(cudaring_batcher* batcher, int interrupted) {
  guarded([&] {
    Batcher& target = required(batcher, "batcher").batcher;
    interrupted != 0 ? target.interrupt() : target.resume();
  });
}

cudaring_status cudaring_batcher_get_stats(cudaring_batcher* batcher, size_t index,
                                           cudaring_ring_stats* stats) {
  return guarded([&] {
    std::vector<RingStats>& all = required(batcher, "batcher").stats;
    if (index == 0) all = batcher->batcher.ring_stats();
    if (index >= all.size()) return Status::ended;
    const RingStats& ring = all[index];
    cudaring_ring_stats result{.delivered = ring.delivered,
                               .dropped = ring.dropped,
                               .reconnects = ring.reconnects,
                               .last_frame_age_ns = ring.last_frame_age_ns};
    name_of(ring.state).copy(result.state, sizeof result.state - 1);
    ring.address.copy(result.address, sizeof result.address - 1);
    ring.problem.copy(result.problem, sizeof result.problem - 1);
    required(stats, "stats") = result;
    return Status::ok;
  });
}
