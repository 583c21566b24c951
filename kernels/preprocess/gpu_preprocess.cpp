#include <algorithm>

#include "base/arithmetic.hpp"
#include "cuda/kernel_code.hpp"
#include "kernels/preprocess/preprocess.hpp"
#include "preprocess_code.h"

namespace cudaring::preprocess {
namespace {

/// CUDA does not wait for the stream in a copy from the host of at most this size.
constexpr size_t longest_asynchronous_copy = size_t{64} << 10;

unsigned blocks_for(int pixels, int block_pixels) {
  return round_up(pixels, block_pixels) / block_pixels;
}

}  // namespace

GpuKernel::GpuKernel(Context context)
    : context_(std::move(context)), module_(cuda::load_module(context_, preprocess_code)) {
  const cuda::Scope scope(context_);
  CUmodule module = module_.get();
  CUDA_CALL(cuModuleGetFunction, &linear_.with_inline_rows, module, "linear_inline");
  CUDA_CALL(cuModuleGetFunction, &linear_.with_table, module, "linear_table");
  CUDA_CALL(cuModuleGetFunction, &windowed_.with_inline_rows, module, "windowed_inline");
  CUDA_CALL(cuModuleGetFunction, &windowed_.with_table, module, "windowed_table");
  CUDA_CALL(cuModuleGetFunction, &hdr_.with_inline_rows, module, "hdr_inline");
  CUDA_CALL(cuModuleGetFunction, &hdr_.with_table, module, "hdr_table");
}

void GpuKernel::launch(const Output& output, std::span<const Row> rows, std::byte* table,
                       Stream stream) const {
  const cuda::Scope scope(context_);
  const bool is_inline = table_bytes(rows.size()) == 0;
  InlineRows inline_table{};
  if (is_inline) {
    std::ranges::copy(rows, inline_table.rows);
  } else {
    const Bytes bytes = std::as_bytes(rows);
    for (size_t done = 0; done < bytes.size(); done += longest_asynchronous_copy) {
      CUDA_CALL(cuMemcpyHtoDAsync, cuda::address(table + done), &bytes[done],
                std::min(bytes.size() - done, longest_asynchronous_copy), stream);
    }
  }

  const auto launch_on = [&](const Functions& functions, int row_count) {
    Output first_argument = output;
    std::array<void*, 2> arguments{&first_argument, &inline_table};
    if (!is_inline) arguments[1] = static_cast<void*>(&table);
    CUDA_CALL(cuLaunchKernel, is_inline ? functions.with_inline_rows : functions.with_table,
              blocks_for(output.width, block_width * tile_width),
              blocks_for(output.height, block_height * tile_height), row_count, block_width,
              block_height, 1, 0, stream, arguments.data(), nullptr);
  };
  // In a mixed batch the SDR kernel writes every row, and the HDR kernel then overwrites its own.
  const auto hdr_rows = std::ranges::count_if(rows, is_hdr);
  if (hdr_rows < output.rows)
    launch_on(output.filter == Filter::linear ? linear_ : windowed_, output.rows);
  if (hdr_rows > 0) launch_on(hdr_, output.picture_rows);
}

}  // namespace cudaring::preprocess
