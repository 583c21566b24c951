// Runs the preprocessing that job.hpp describes, on a GPU or on the CPU.
#pragma once

#include <array>
#include <span>

#include "cuda/handles.hpp"
#include "kernels/preprocess/job.hpp"

namespace cudaring::preprocess {

/// Writes the whole output on the calling thread.
void run_on_cpu(const Output& output, std::span<const Row> rows);

/// The kernel, loaded in one context. Thread-safe.
class GpuKernel {
 public:
  explicit GpuKernel(Context context);

  /// The GPU memory that launch() needs for the description of that many rows, if any.
  static size_t table_bytes(size_t rows) { return rows > inline_rows ? rows * sizeof(Row) : 0; }

  /// Enqueues the kernel. It uses `table`, of table_bytes(), until it has ended.
  void launch(const Output& output, std::span<const Row> rows, std::byte* table,
              Stream stream) const;

 private:
  struct Functions {
    CUfunction with_inline_rows = nullptr;
    CUfunction with_table = nullptr;
  };

  Context context_;
  cuda::OwnedModule module_;
  Functions linear_;
  Functions windowed_;
  Functions hdr_;
};

}  // namespace cudaring::preprocess
