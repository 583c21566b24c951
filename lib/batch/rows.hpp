// Turns options, frames and regions into what the kernel is told. All checks on them are here.
#pragma once

#include <string>

#include "cudaring/batch.hpp"
#include "kernels/preprocess/job.hpp"

namespace cudaring::batch {

/// Throws unless a batch can be made with these.
void check(const TensorOptions& options);

/// The same for a caller's tensor that has to take that many rows.
void check(const OutTensor& out, const TensorOptions& options, size_t rows);

size_t bytes_of(DataType dtype);
size_t row_bytes_of(const TensorOptions& options);
std::array<size_t, 4> shape_of(const TensorOptions& options, size_t rows);

/// Why such a frame cannot be converted, to follow its name in a sentence. Empty if it can.
std::string why_unreadable(const Layout& layout);

/// The row that shows the whole of a frame. Its addresses count from the start of the frame's
/// pixels. The frame has to be readable.
preprocess::Row row_for(const Frame& frame, const TensorOptions& options);

/// Narrows such a row to a region. False if none of that lies within the frame.
[[nodiscard]] bool narrow(preprocess::Row& row, const Region& region, double pixel_aspect,
                          const TensorOptions& options);

/// All of the output but its address and its numbers of rows.
preprocess::Output output_for(const TensorOptions& options);

}  // namespace cudaring::batch
