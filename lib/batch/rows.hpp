// Validates options, frames and regions, and turns them into the kernel's parameters.
#pragma once

#include <string>

#include "cudaring/batch.hpp"
#include "kernels/preprocess/job.hpp"

namespace cudaring::batch {

/// Throws unless the options are valid.
void check(const TensorOptions& options);

/// Throws unless the caller's tensor can hold `rows` rows.
void check(const OutTensor& out, const TensorOptions& options, size_t rows);

size_t bytes_of(DataType dtype);
size_t row_bytes_of(const TensorOptions& options);
std::array<size_t, 4> shape_of(const TensorOptions& options, size_t rows);

/// Why a frame with this layout cannot be converted, worded to follow "Frame N". Empty if it can.
std::string why_unreadable(const Layout& layout);

/// The row that shows the whole of a frame. Its addresses count from the start of the frame's
/// pixels. The frame has to be readable.
preprocess::Row row_for(const Frame& frame, const TensorOptions& options);

/// Crops a row from row_for() to a region. False if the region lies outside the frame.
[[nodiscard]] bool narrow(preprocess::Row& row, const Region& region, double pixel_aspect,
                          const TensorOptions& options);

/// The kernel's output parameters, except for the address and the row counts.
preprocess::Output output_for(const TensorOptions& options);

}  // namespace cudaring::batch
