#include "cuda/handles.hpp"

#include <array>

#include "base/fail.hpp"

namespace cudaring::cuda {
namespace {

CUdevice get_device(int index) {
  int count = 0;
  CUDA_CALL(cuDeviceGetCount, &count);
  if (index < 0 || index >= count) {
    fail(ErrorCode::no_gpu,
         "No CUDA GPU: there is no device {} among the {} that this process sees", index, count);
  }
  CUdevice device = 0;
  CUDA_CALL(cuDeviceGet, &device, index);
  return device;
}

}  // namespace

Context primary_context(int device) {
  const CUdevice handle = get_device(device);
  CUcontext context = nullptr;
  CUDA_CALL(cuDevicePrimaryCtxRetain, &context, handle);
  const auto release = [handle](void*) { CUDA_TEARDOWN(cuDevicePrimaryCtxRelease, handle); };
  return {context, std::shared_ptr<void>(context, release)};
}

int device_of(const Context& context) {
  const Scope scope(context);
  CUdevice device = 0;
  CUDA_CALL(cuCtxGetDevice, &device);
  return device;
}

std::string uuid_of(int device) {
  CUuuid uuid{};
  check(invoke(driver().get_instance_uuid, &uuid, get_device(device)), "cuDeviceGetUuid");
  std::string text = "GPU";
  for (size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<uint8_t>(uuid.bytes[i]));
  }
  return text;
}

std::string name_of(int device) {
  std::array<char, 128> name{};
  CUDA_CALL(cuDeviceGetName, name.data(), static_cast<int>(name.size()), get_device(device));
  return name.data();
}

void check_can_share_memory(int device) {
  for (const auto attribute : {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                               CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED}) {
    int supported = 0;
    CUDA_CALL(cuDeviceGetAttribute, &supported, attribute, get_device(device));
    if (supported == 0) {
      fail(
          ErrorCode::no_gpu,
          "{} cannot share CUDA virtual memory between processes with this driver. Use memory=host",
          name_of(device));
    }
  }
}

Scope::Scope(const Context& context) noexcept {
  CUDA_TEARDOWN(cuThreadExchangeStreamCaptureMode, &other_mode_);
  CUcontext current = nullptr;
  CUDA_TEARDOWN(cuCtxGetCurrent, &current);
  if (current == context.handle) return;
  const CUresult result = invoke(load_driver().cuCtxPushCurrent, context.handle);
  check_teardown(result, "cuCtxPushCurrent");
  pushed_ = result == CUDA_SUCCESS;
}

Scope::~Scope() {
  CUcontext popped = nullptr;
  if (pushed_) CUDA_TEARDOWN(cuCtxPopCurrent, &popped);
  if (other_mode_ != CU_STREAM_CAPTURE_MODE_RELAXED) {
    CUDA_TEARDOWN(cuThreadExchangeStreamCaptureMode, &other_mode_);
  }
}

bool is_captured(CUstream stream) noexcept {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = invoke(load_driver().cuStreamIsCapturing, stream, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

void Destroy::operator()(CUevent event) const noexcept {
  const Scope scope(context);
  CUDA_TEARDOWN(cuEventDestroy, event);
}

void Destroy::operator()(CUstream stream) const noexcept {
  const Scope scope(context);
  CUDA_TEARDOWN(cuStreamDestroy, stream);
}

void Destroy::operator()(CUmodule module) const noexcept {
  const Scope scope(context);
  CUDA_TEARDOWN(cuModuleUnload, module);
}

OwnedEvent make_event(const Context& context, unsigned flags) {
  const Scope scope(context);
  CUevent event = nullptr;
  CUDA_CALL(cuEventCreate, &event, flags | CU_EVENT_DISABLE_TIMING);
  return {event, Destroy{context}};
}

bool has_happened(const OwnedEvent& event) {
  const Scope scope(event.get_deleter().context);
  return CUDA_READY(cuEventQuery, event.get());
}

OwnedStream make_stream(const Context& context) {
  const Scope scope(context);
  CUstream stream = nullptr;
  CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return {stream, Destroy{context}};
}

CUresult health_of(const Context& context) noexcept {
  const Scope scope(context);
  const Driver& driver = load_driver();
  CUstream stream = nullptr;
  const CUresult made = invoke(driver.cuStreamCreate, &stream, unsigned{CU_STREAM_NON_BLOCKING});
  if (made != CUDA_SUCCESS) return made == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : made;
  const CUresult result = invoke(driver.cuStreamQuery, stream);
  (void)invoke(driver.cuStreamDestroy, stream);
  return result;
}

}  // namespace cudaring::cuda
