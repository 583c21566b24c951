#include "batch/buffer_pool.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace cudaring::batch {
namespace {

/// With two, a batch can be made while the previous batch's release is still pending.
constexpr ptrdiff_t spares_of_one_shape = 2;

/// Enough for a detector, a second stage and a preview to take turns at to_tensor().
constexpr size_t spares_in_all = 8;

}  // namespace

BufferPool::BufferPool(Context context, std::shared_ptr<sync::Completions> completions)
    : context_(std::move(context)),
      completions_(std::move(completions)),
      allocator_(context_.handle ? memory::cuda_allocator(context_) : memory::host_allocator()) {}

std::shared_ptr<Buffer> BufferPool::take(size_t row_bytes, size_t rows) {
  std::unique_ptr<Buffer> buffer = take_spare(row_bytes, rows);
  if (!buffer && completions_) {
    completions_->poll();  // A buffer may be free already, before the Completions task notices.
    buffer = take_spare(row_bytes, rows);
  }
  if (!buffer) buffer = allocate(row_bytes, rows);
  return {buffer.release(), [self = shared_from_this()](Buffer* used) {
            never_throw([&] { self->keep(std::unique_ptr<Buffer>(used)); });
          }};
}

std::unique_ptr<Buffer> BufferPool::take_spare(size_t row_bytes, size_t rows) {
  const Lock lock(mutex_);
  const auto spare = std::ranges::find_if(spares_, [&](const auto& buffer) {
    return buffer->row_bytes == row_bytes && buffer->rows >= rows;
  });
  if (spare == spares_.end()) return nullptr;
  std::unique_ptr<Buffer> buffer = std::move(*spare);
  spares_.erase(spare);
  return buffer;
}

std::unique_ptr<Buffer> BufferPool::allocate(size_t row_bytes, size_t rows) const {
  auto buffer = std::make_unique<Buffer>(Buffer{row_bytes, rows});
  try {
    if (row_bytes * rows > 0) buffer->block = allocator_->allocate_private(row_bytes * rows);
  } catch (const Error& error) {
    fail(error.code(), "No batch of {} bytes: {}", row_bytes * rows, error.what());
  }
  if (context_.handle) {
    buffer->stream = cuda::make_stream(context_);
    buffer->written = cuda::make_event(context_);
  }
  return buffer;
}

void BufferPool::keep(std::unique_ptr<Buffer> buffer) {
  const size_t row_bytes = buffer->row_bytes;
  Lock lock(mutex_);
  spares_.push_back(std::move(buffer));
  auto surplus = spares_.begin();
  if (std::ranges::count(spares_, row_bytes, &Buffer::row_bytes) > spares_of_one_shape) {
    // Free the smallest, since a larger buffer can replace it.
    surplus = std::ranges::min_element(spares_, {}, [&](const auto& spare) {
      return spare->row_bytes == row_bytes ? spare->rows : SIZE_MAX;
    });
  } else if (spares_.size() <= spares_in_all) {
    return;
  }
  std::shared_ptr<Buffer> freed = std::move(*surplus);
  spares_.erase(surplus);
  lock.unlock();
  if (completions_) completions_->dispose(std::move(freed));  // Freeing may wait for the GPU.
}

}  // namespace cudaring::batch
