// A producer of the test pattern. Beside the commands in producing.hpp it has:
//
//   size W H    of later frames
//   work US     before a write
//   memory      in use on the GPU
//   trap        publish a frame whose kernel faults
//   hoard 1|0   all GPU memory
#include <utility>

#include "support/peers/producing.hpp"

namespace cudaring::peers {
namespace {

ProducerOptions producer_options(Options& options, const Device& device) {
  return {.address = options.text("address"),
          .memory = device.on_gpu() ? Memory::cuda : Memory::host,
          .sync_mode = device.sync_mode(),
          .max_slots = options.number("max_slots", 320U),
          .allow_lossless = options.number("allow_lossless", true),
          .permissions = options.number("permissions", 0600U),
          .context = device.context,
          .on_event = say_producer_event};
}

class ProducerProgram {
 public:
  explicit ProducerProgram(Options& options)
      : device_(options),
        producer_(producer_options(options, device_)),
        layout_(make_layout(options.text("format", "NV12"), 162, 122, producer_.memory())) {}

  int run() {
    const Commands own{
        {"size",
         [&](uint32_t width, uint32_t height) {
           layout_ = make_layout(layout_.format, width, height, producer_.memory());
         }},
        {"work", [&](uint32_t us, uint32_t) { work_ = us * 1us; }},
        {"memory", [&](uint32_t, uint32_t) { say_gpu_memory(); }},
        {"trap", [&](uint32_t, uint32_t) { publish(true); }},
        {"hoard", [&](uint32_t all, uint32_t) { hoard(all != 0); }},
    };
    return CommandLoop(producer_, [&] { publish(); }, own).run();
  }

 private:
  void publish(bool trap = false) {
    Stream stream = producer_.stream();
    const uint64_t number = ++number_;
    if (const std::optional<Slot> slot = producer_.acquire(layout_, stream)) {
      device_.pattern->work(work_, stream);
      device_.pattern->fill(trap ? cuda::pointer(4096) : slot->data(), layout_, number, stream);
      producer_.publish(*slot, {.offset = number}, stream);
    } else {
      producer_.skip();
    }
  }

  void say_gpu_memory() const {
    size_t free = 0;
    size_t total = 0;
    if (device_.on_gpu()) {
      const cuda::Scope scope(device_.context);
      CUDA_CALL(cuMemGetInfo, &free, &total);
    }
    say("memory bytes=", total - free);
  }

  void hoard(bool all) {
    const cuda::Scope scope(device_.context);
    for (const CUdeviceptr block : std::exchange(hoard_, {})) CUDA_CALL(cuMemFree, block);
    for (size_t bytes = size_t{16} << 30; all && bytes >= size_t{1} << 20; bytes /= 2) {
      for (CUdeviceptr block = 0; cuda::driver().cuMemAlloc(&block, bytes) == CUDA_SUCCESS;) {
        hoard_.push_back(block);
      }
    }
  }

  Device device_;
  Producer producer_;
  Layout layout_;
  uint64_t number_ = now_ns();  // So that no frame of an earlier producer passes for one of these.
  std::chrono::microseconds work_{0};
  std::vector<CUdeviceptr> hoard_;
};

}  // namespace

int run_producer(int count, char** arguments) {
  return run<ProducerProgram>(count, arguments);
}

}  // namespace cudaring::peers
