// That the GPU does the waiting, and the host does not.
#include <future>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

bool busy(const Context& context, Stream stream) {
  const cuda::Scope scope(context);
  return !CUDA_READY(cuStreamQuery, stream);
}

cuda::OwnedStream blocking_stream(const Context& context) {
  const cuda::Scope scope(context);
  CUstream stream = nullptr;
  CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  return {stream, cuda::Destroy{context}};
}

/// Goes round once, so that nothing is allocated or imported later.
void warm_up(Rig& rig, Consumer& consumer) {
  for (uint64_t number = 0; number < 3; ++number) rig.publish(number);
  REQUIRE(rig.drain(consumer).size() == 3);
}

}  // namespace

TEST_SUITE_BEGIN("gpu");

TEST_CASE_FIXTURE(Rig, "publishing and delivering do not wait for the GPU") {
  const auto consumer = join(consumer_options());
  warm_up(*this, *consumer);
  work_before_write = long_work;
  publish(7);
  Frame frame = take(*consumer);
  (void)frame.read_on(reading.get());
  CHECK(frame.progress() == Progress::pending);
  CHECK(intact(frame));
  CHECK(frame.progress() == Progress::finished);
}

TEST_CASE_FIXTURE(Rig, "the next frame is held back while the last is unwritten") {
  const auto consumer = join(consumer_options());
  warm_up(*this, *consumer);
  work_before_write = long_work;
  publish(1);
  publish(2);
  const Frame first = take(*consumer);
  const Frame second = take(*consumer);
  CHECK(first.progress() == Progress::finished);
  CHECK(second.progress() == Progress::pending);
}

TEST_CASE_FIXTURE(Rig, "a frame counts as held until the work on it has ended") {
  const auto consumer = join(consumer_options());
  warm_up(*this, *consumer);
  const cuda::OwnedStream stream = blocking_stream(context);
  publish(1);
  Frame frame = take(*consumer);
  pattern->work(long_work, stream.get());

  Stream named = stream.get();
  SUBCASE("on the stream that is named") {}
  SUBCASE("on a blocking stream, when the default stream is named") {
    named = nullptr;
  }
  frame.release({&named, 1});
  CHECK(consumer->referenced() == 0);
  CHECK(producer->stats().consumers.at(0).held == 1);
  REQUIRE(eventually([&] { return producer->stats().consumers.at(0).held == 0; }));
  CHECK_FALSE(busy(context, stream.get()));
}

TEST_CASE_FIXTURE(Rig, "a slot's next write runs after its last, on whatever stream") {
  for (int slot = 0; slot < 2; ++slot) publish(0);
  work_before_write = long_work;
  publish(1);  // Nobody waits for this one.
  publish(1);  // The ring keeps its last frame, so the one before has the free slot.
  const auto slot = producer->acquire(layout, reading.get());
  REQUIRE(producer->stats().slots == 2);
  pattern->fill(slot->data(), layout, 2, reading.get());
  REQUIRE(eventually([&] { return !busy(context, producer->stream()); }));
  pattern->verify(0, slot->data(), layout, 2, reading.get());
  CHECK_FALSE(pattern->torn(0));
}

TEST_CASE_FIXTURE(Rig, "closing frees a stream that waits, and names the unfinished frame") {
  ConsumerOptions options = consumer_options();
  std::vector<uint64_t> unfinished;
  options.on_event = [&](const ConsumerEvent& event) { unfinished = event.unfinished; };
  const auto consumer = join(options);
  warm_up(*this, *consumer);
  work_before_write = 5 * long_work;
  publish(7);
  Frame frame = take(*consumer);
  (void)frame.read_on(reading.get());
  REQUIRE(busy(context, reading.get()));

  consumer->close();
  REQUIRE(eventually([&] { return !busy(context, reading.get()); }));
  CHECK(busy(context, producer->stream()));
  CHECK(frame.progress() == Progress::unfinished);
  CHECK(unfinished == std::vector{frame.sequence()});
  CHECK(producer->publish(frame) == Status::dropped);
}

TEST_CASE_FIXTURE(Rig, "a lost producer's stream is freed while the consumer's callback blocks") {
  std::promise<void> unblock;
  ConsumerOptions options = consumer_options();
  options.on_event = [until = unblock.get_future().share()](const ConsumerEvent&) {
    until.wait_for(2 * patience);
  };
  const auto consumer = join(options);
  warm_up(*this, *consumer);
  work_before_write = 5 * long_work;
  publish(7);
  Frame frame = take(*consumer);
  (void)frame.read_on(reading.get());
  CHECK(busy(context, reading.get()));

  producer->abort();
  CHECK(eventually([&] { return !busy(context, reading.get()); }));
  CHECK(frame.progress() == Progress::unfinished);
  unblock.set_value();
}

TEST_CASE_FIXTURE(Rig, "a context_for that throws its own exception is asked again") {
  ConsumerOptions options = consumer_options();
  options.context_for = [&, calls = 0](int /*device*/) mutable {
    if (++calls == 1) throw std::domain_error("not yet");
    return context;
  };
  const auto consumer = join(options);
  publish(1);
  Frame frame;
  CHECK_THROWS_AS(consumer->next(frame, patience), std::domain_error);
  CHECK(drain(*consumer) == std::vector<uint64_t>{1});
}

TEST_CASE_FIXTURE(Rig, "rows have the pitch that the driver would pick") {
  const cuda::Scope scope(context);
  for (const uint32_t width : {1U, 511U, 512U, 513U, 1920U, 7680U}) {
    CUdeviceptr memory = 0;
    size_t pitch = 0;
    CUDA_CALL(cuMemAllocPitch, &memory, &pitch, width, 2, 16);
    CUDA_CALL(cuMemFree, memory);
    CHECK(make_layout("GRAY8", width, 2, Memory::cuda).planes[0].stride == pitch);
  }
}

TEST_SUITE_END();

}  // namespace cudaring::test
