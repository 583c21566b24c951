#include <fcntl.h>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "cuda/handles.hpp"
#include "frames/memory/block.hpp"

namespace cudaring::memory {
namespace {

constexpr auto handle_type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Built in steps, with the context current. The destructor undoes the steps that succeeded.
class CudaBlock final : public Block {
 public:
  CudaBlock(Context context, size_t size) : context_(std::move(context)), size_(size) {}

  ~CudaBlock() override {
    const cuda::Scope scope(context_);
    if (mapped_) CUDA_TEARDOWN(cuMemUnmap, address_, size_);
    if (address_ != 0) CUDA_TEARDOWN(cuMemAddressFree, address_, size_);
    if (handle_ != 0) CUDA_TEARDOWN(cuMemRelease, handle_);
  }

  void create(const CUmemAllocationProp& properties) {
    CUDA_CALL(cuMemCreate, &handle_, size_, &properties, 0);
  }

  void export_descriptor() {
    // The driver reports a lack of descriptors as an unspecific error, so try opening one first.
    os::Fd::checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "exporting a slot");
    int fd = -1;
    CUDA_CALL(cuMemExportToShareableHandle, &fd, handle_, handle_type, 0);
    fd_ = os::Fd(fd);
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) fail_errno("fcntl");
  }

  void import(const os::Fd& fd) {
    CUDA_CALL(cuMemImportFromShareableHandle, &handle_, cuda::pointer(fd.get()), handle_type);
  }

  void map(const CUmemLocation& location, CUmemAccess_flags flags) {
    CUDA_CALL(cuMemAddressReserve, &address_, size_, 0, 0, 0);
    CUDA_CALL(cuMemMap, address_, size_, 0, handle_, 0);
    mapped_ = true;
    const CUmemAccessDesc access{location, flags};
    CUDA_CALL(cuMemSetAccess, address_, size_, &access, 1);
  }

  [[nodiscard]] std::byte* data() const override { return cuda::pointer(address_); }
  [[nodiscard]] size_t size() const override { return size_; }
  [[nodiscard]] int fd() const override { return fd_.get(); }

 private:
  Context context_;
  size_t size_;
  CUmemGenericAllocationHandle handle_ = 0;
  CUdeviceptr address_ = 0;
  bool mapped_ = false;
  os::Fd fd_;
};

CUmemorytype memory_type(Memory memory) {
  return memory == Memory::cuda ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

class CudaAllocator final : public Allocator {
 public:
  explicit CudaAllocator(Context context) : context_(std::move(context)) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.requestedHandleTypes = handle_type;
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = cuda::device_of(context_);
    cuda::check_can_share_memory(properties_.location.id);
    const cuda::Scope scope(context_);
    CUDA_CALL(cuMemGetAllocationGranularity, &granularity_, &properties_,
              CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  }

  [[nodiscard]] size_t block_size(size_t bytes) const override {
    return round_up(bytes, granularity_);
  }

  std::unique_ptr<Block> allocate(size_t bytes) override {
    const cuda::Scope scope(context_);
    auto block = std::make_unique<CudaBlock>(context_, block_size(bytes));
    block->create(properties_);
    block->export_descriptor();
    block->map(properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    // Wait for the memset, because the first writer may use any stream. This one is not kept, since
    // a stream takes about 0.5 MiB of GPU memory, and a server may have a thousand rings.
    const cuda::OwnedStream clearing = cuda::make_stream(context_);
    CUDA_CALL(cuMemsetD8Async, cuda::address(block->data()), 0, block->size(), clearing.get());
    CUDA_CALL(cuStreamSynchronize, clearing.get());
    return block;
  }

  std::unique_ptr<Block> allocate_private(size_t bytes) override {
    const cuda::Scope scope(context_);
    auto block = std::make_unique<CudaBlock>(context_, block_size(bytes));
    CUmemAllocationProp properties = properties_;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
    block->create(properties);
    block->map(properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    return block;
  }

  std::unique_ptr<Block> import(const os::Fd& fd, size_t size) override {
    const cuda::Scope scope(context_);
    auto block = std::make_unique<CudaBlock>(context_, size);
    try {
      block->import(fd);
      block->map(properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READ);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::cuda) throw;
      if (cuda::health_of(context_) != CUDA_SUCCESS) throw;  // The slot is not at fault, then.
      violation("its slot is not GPU memory of {} bytes ({})", size, error.what());
    }
    return block;
  }

  void copy(const Copy& copy, Stream stream) override {
    check_planes(copy);
    const cuda::Scope scope(context_);
    for (size_t i = 0; i < copy.shape.planes.size(); ++i) {
      // The memory type decides which of the two addresses is read.
      const CUDA_MEMCPY2D plane{.srcMemoryType = memory_type(copy.from_memory),
                                .srcHost = copy.from[i].data,
                                .srcDevice = cuda::address(copy.from[i].data),
                                .srcPitch = copy.from[i].stride,
                                .dstMemoryType = memory_type(copy.to_memory),
                                .dstHost = copy.to[i].data,
                                .dstDevice = cuda::address(copy.to[i].data),
                                .dstPitch = copy.to[i].stride,
                                .WidthInBytes = copy.shape.planes[i].row_bytes,
                                .Height = copy.shape.planes[i].rows};
      CUDA_CALL(cuMemcpy2DAsync, &plane, stream);
    }
    if (copy.to_memory == Memory::host) CUDA_CALL(cuStreamSynchronize, stream);
  }

 private:
  Context context_;
  CUmemAllocationProp properties_{};
  size_t granularity_ = 0;
};

}  // namespace

std::unique_ptr<Allocator> cuda_allocator(const Context& context) {
  return std::make_unique<CudaAllocator>(context);
}

}  // namespace cudaring::memory
