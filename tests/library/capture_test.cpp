// The ring in a process that captures a CUDA graph, in each mode and on either thread.
#include <dlfcn.h>

#include <future>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

template <class Function>
Function* from_driver(const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol));
}

/// A capture on the calling thread, whose graph has to come out with only its own node in it.
class Capture {
 public:
  Capture(const Context& context, CUstreamCaptureMode mode, unsigned stream_flags) {
    CUDA_CALL(cuCtxPushCurrent, context.handle);
    CUDA_CALL(cuStreamCreate, &stream_, stream_flags);
    CUDA_CALL(cuMemAlloc, &word_, sizeof(uint32_t));
    REQUIRE(from_driver<decltype(cuStreamBeginCapture)>("cuStreamBeginCapture_v2")(stream_, mode) ==
            CUDA_SUCCESS);
    CUDA_CALL(cuMemsetD32Async, word_, 1U, size_t{1}, stream_);
  }

  [[nodiscard]] Stream stream() const { return stream_; }

  void end() const {
    CUgraph graph = nullptr;
    REQUIRE(from_driver<decltype(cuStreamEndCapture)>("cuStreamEndCapture")(stream_, &graph) ==
            CUDA_SUCCESS);
    size_t nodes = 0;
    from_driver<decltype(cuGraphGetNodes)>("cuGraphGetNodes")(graph, nullptr, &nodes);
    CHECK(nodes == 1);
    CUcontext popped = nullptr;
    CUDA_CALL(cuCtxPopCurrent, &popped);
  }

 private:
  CUstream stream_ = nullptr;
  CUdeviceptr word_ = 0;
};

/// Runs `prepare`, and then `action` during a capture, in every way that there is.
void during_each_capture(const Rig& rig, const std::function<void()>& prepare,
                         const std::function<void(Stream captured)>& action,
                         const std::function<void()>& afterwards) {
  for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                          CU_STREAM_CAPTURE_MODE_RELAXED}) {
    for (const auto flags : {CU_STREAM_NON_BLOCKING, CU_STREAM_DEFAULT}) {
      for (const auto launch : {std::launch::deferred, std::launch::async}) {
        INFO("mode ", +mode, ", flags ", +flags, ", own thread ", launch == std::launch::async);
        prepare();
        const Capture capture(rig.context, mode, flags);
        std::async(launch, action, capture.stream()).get();
        capture.end();
        afterwards();
      }
    }
  }
}

uint32_t held(const Rig& rig) {
  return rig.producer->stats().consumers.at(0).held;
}

}  // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE_FIXTURE(Rig, "a frame dropped during a capture stays whole until it has been read") {
  const auto consumer = join(consumer_options());
  uint64_t number = 0;
  Frame frame;
  during_each_capture(
      *this,
      [&] {
        publish(++number);
        frame = take(*consumer);
        const std::byte* const pixels = frame.read_on(reading.get());
        (void)frame.read_on(nullptr);
        pattern->work(200ms, reading.get());
        pattern->verify(0, pixels, layout, number, reading.get());
      },
      [&](Stream /*captured*/) {
        frame.release();
        CHECK(held(*this) == 1);
        publish(++number);
        publish(++number);  // Into the first one's slot, if that was given back.
      },
      [&] {
        CHECK_FALSE(pattern->torn(0));
        CHECK(drain(*consumer).size() == 2);
        REQUIRE(eventually([&] { return held(*this) == 0; }));
      });
}

TEST_CASE_FIXTURE(Rig, "joining, publishing, receiving and leaving work during a capture") {
  uint64_t number = 0;
  Frame clone;
  during_each_capture(
      *this, [&] { work_before_write = 20ms; },
      [&](Stream captured) {
        layout = make_layout("NV12", 1024, 1400 * (1 + (++number % 2)), memory());  // A new slot.
        const auto consumer = join(consumer_options());
        publish(number);
        Frame frame = take(*consumer);
        (void)frame.read_on(captured);
        CHECK(frame.progress() == Progress::finished);
        clone = frame.clone(captured);
      },
      [&] {
        CHECK(intact(clone));
        REQUIRE(eventually([&] { return producer->stats().consumers.empty(); }));
      });
}

TEST_CASE_FIXTURE(Rig, "a slot can be published from the stream that is being captured") {
  const auto consumer = join(consumer_options());
  uint64_t number = 0;
  std::optional<Slot> slot;
  during_each_capture(
      *this,
      [&] {
        slot = producer->acquire(layout, producer->stream());
        pattern->fill(slot->data(), layout, ++number, producer->stream());
      },
      [&](Stream captured) {
        CHECK(producer->publish(*slot, {.offset = number}, captured) == Status::ok);
        producer->acquire(layout, captured)->release(captured);
      },
      [&] { CHECK(drain(*consumer) == std::vector{number}); });
}

TEST_CASE_FIXTURE(Rig, "releasing and closing do not wait for the GPU") {
  auto consumer = join(consumer_options());
  publish(1);
  Frame frame = take(*consumer);
  (void)frame.read_on(reading.get());
  consumer.reset();
  pattern->work(2s, reading.get());
  frame.release();  // The last reference to all that the consumer had.
  const cuda::Scope scope(context);
  CHECK_FALSE(CUDA_READY(cuStreamQuery, reading.get()));
  CHECK(eventually([&] { return producer->stats().consumers.empty(); }));
}

TEST_SUITE_END();

}  // namespace cudaring::test
