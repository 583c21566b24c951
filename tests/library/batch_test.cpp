// Batches within one process: that they are whole, and that no ring holds up another.
#include <bit>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

/// A ring of gray frames, whose batches are those frames byte for byte, so the pattern checks them.
struct GrayRig : Rig {
  GrayRig() { layout = make_layout("GRAY8", options.width, options.height, memory()); }

  [[nodiscard]] BatcherOptions batcher_options(std::vector<std::string> addresses) const {
    return {.addresses = std::move(addresses), .tensor = options, .device = producer->device()};
  }

  static Batch next(Batcher& batcher, const std::optional<OutTensor>& out = {}) {
    Batch batch;
    REQUIRE(batcher.next(batch, patience, out) == Status::ok);
    return batch;
  }

  Batch convert(Frame frame, const std::optional<OutTensor>& out = {}) const {
    return to_tensor(std::array{&frame}, options, {}, out);
  }

  void start_check(const std::byte* values, uint64_t number) {
    const Layout compact{"GRAY8",
                         options.width,
                         options.height,
                         {{0, options.width, options.width, options.height}}};
    pattern->verify(0, values, compact, number, reading.get());
  }

  bool shows(const Batch& batch, uint64_t number) {
    start_check(batch.tensor().read_on(reading.get()), number);
    return !pattern->torn(0);
  }

  const TensorOptions options{
      .width = 320, .height = 240, .dtype = DataType::uint8, .channels = Channels::gray};
};

}  // namespace

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(GrayRig, "a batch's detections are published as its frames' regions") {
  Batcher batcher(batcher_options({address}));
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  publish(1);
  const Batch batch = next(batcher);
  const std::vector<float> output{10, 20, 40, 60, 0.5, 0, 10, 20, 40, 60, 0.5, 1};
  const std::vector<std::string> labels{"person"};
  RegionProducer found({.name = "people"});
  found.publish(batch, batch.to_regions(std::array{Detections{output}}, labels));

  Packet packet;
  REQUIRE(PacketConsumer({.address = address + ".people"}).next(packet, patience) == Status::ok);
  CHECK(packet.origin() == batch.frames().at(0)->origin());
  CHECK(packet.regions() ==
        std::vector<Region>{{"person", 10, 20, 30, 40, 0.5}, {"1", 10, 20, 30, 40, 0.5}});
}

TEST_CASE_FIXTURE(GrayRig, "a batch outlives its frames, its batcher and its producer") {
  std::optional<Batcher> batcher(batcher_options({address}));
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  publish(1);
  Batch batch = next(*batcher);
  CHECK(batch.addresses() == std::vector{address});
  CHECK(batch.tensor().shape() == std::array<size_t, 4>{1, 1, 240, 320});
  CHECK(intact(*batch.frames().at(0)));
  const BatchTensor tensor = batch.tensor();
  batch.release();
  CHECK(error_of([&] { (void)batch.size(); }).code() == ErrorCode::closed);

  publish(2);
  CHECK(shows(next(*batcher), 2));
  REQUIRE(eventually([&] { return producer->stats().consumers.at(0).held == 0; }));
  batcher.reset();
  producer.reset();
  start_check(tensor.read_on(reading.get()), 1);
  CHECK_FALSE(pattern->torn(0));
}

TEST_CASE_FIXTURE(GrayRig, "a ring is live from its first batch on") {
  for (uint64_t round = 0; round < 100; ++round) {
    Batcher batcher(batcher_options({address}));
    REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
    publish(round);
    next(batcher).release();
    REQUIRE(batcher.stats().at(0).get<std::string>("state") == "live");
    batcher.close();
    REQUIRE(eventually([&] { return producer->stats().consumers.empty(); }));
  }
}

TEST_CASE_FIXTURE(GrayRig,
                  "batches stay whole while other threads publish, ask for stats and interrupt") {
  Batcher batcher(batcher_options({address, folder / "absent"}));
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  const auto writer = on_gpu() ? kernels::gpu_pattern(context) : kernels::cpu_pattern();
  const std::jthread other([&](const std::stop_token& stop) {
    for (uint64_t number = 0; !stop.stop_requested(); ++number) {
      const std::optional<Slot> slot = producer->acquire(layout, producer->stream());
      writer->fill(slot->data(), layout, number, producer->stream());
      producer->publish(*slot, {.offset = number}, producer->stream());
      (void)batcher.stats();
      batcher.interrupt();
      batcher.resume();
      std::this_thread::sleep_for(200us);
    }
  });
  for (int count = 0; count < 100;) {
    Batch batch;
    const Status status = batcher.next(batch, patience);
    if (status == Status::interrupted) continue;
    REQUIRE(status == Status::ok);
    REQUIRE(shows(batch, batch.frames().at(0)->info().offset));
    ++count;
  }
}

TEST_CASE_FIXTURE(GrayRig, "regions at every edge read nothing outside their frame") {
  // The plane ends with its slot's last byte, so that a stray read faults.
  const size_t size = size_t{2} << 20;
  layout = {"GRAY8", 64, 32, {{size - (size_t{64} * 32), 64, 64, 32}}, size};
  const auto consumer = join(consumer_options());
  publish(1);
  Frame frame = take(*consumer);
  const std::vector<std::vector<Region>> regions{
      {{"", 63, 31, 1e9, 1e9}, {"", -1e9, -1e9, 2e9, 2e9}, {"", 0, 31, 64, 1}}};
  for (const Interpolation interpolation :
       {Interpolation::linear, Interpolation::nearest, Interpolation::antialias}) {
    for (const Fit fit : {Fit::letterbox, Fit::stretch, Fit::crop}) {
      const Batch batch = to_tensor(
          std::array{&frame},
          {.width = 37, .height = 5, .fit = fit, .interpolation = interpolation}, regions);
      CHECK(batch.tensor().copy_to(Memory::host).shape()[0] == 3);
      CHECK(batch.to_source(0, {-99, -99, 99, 99}) == Box{63, 31, 64, 32});
    }
  }
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(GrayRig, "a format that is unknown, or misaligned, is refused by name") {
  const auto consumer = join(consumer_options());
  const auto refusal = [&](const Layout& odd) {
    const std::optional<Slot> slot = producer->acquire(odd);
    producer->publish(*slot);
    return error_of([&] { (void)convert(take(*consumer)); });
  };
  CHECK(mentions(refusal({"v210", 4, 4, {{0, 16, 16, 4}}, 64}), "Frame 0 is in v210"));
  CHECK(mentions(refusal({"GRAY16_LE", 4, 4, {{1, 8, 8, 4}}, 64}), "at odd addresses"));
}

TEST_CASE_FIXTURE(GrayRig, "bfloat16 is the nearest to float32") {
  const auto consumer = join(consumer_options());
  publish(1);
  Frame frame = take(*consumer);
  const auto values = [&](DataType dtype) {
    return to_tensor(std::array{&frame}, {.width = 50, .height = 50, .dtype = dtype});
  };
  const Batch single = values(DataType::float32);
  const Batch half = values(DataType::bfloat16);
  const std::span exact(reinterpret_cast<float*>(single.tensor().read_on()), 3 * 50 * 50);
  const std::span rounded(reinterpret_cast<uint16_t*>(half.tensor().read_on()), exact.size());
  CHECK(std::ranges::equal(exact, rounded, [](float value, uint16_t bits) {
    return std::abs(int64_t{std::bit_cast<uint32_t>(value)} - (int64_t{bits} << 16)) <= 0x8000;
  }));
}

TEST_SUITE_BEGIN("gpu");

// test_library.py runs the next three again with a protection taken out, to see them fail.

TEST_CASE_FIXTURE(GrayRig, "a batcher releases a slot only after the kernel has read it") {
  Batcher batcher(batcher_options({address}));
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  publish(1);
  const Batch memory = next(batcher);
  const OutTensor out{memory.tensor().read_on(reading.get()), 1, 0, reading.get()};
  REQUIRE(shows(memory, 1));

  pattern->work(long_work, reading.get());
  publish(2);
  next(batcher, out).release();
  for (uint64_t number = 3; number < 8; ++number) publish(number);
  CHECK(shows(memory, 2));
}

TEST_CASE_FIXTURE(GrayRig, "to_tensor releases a slot only after the kernel has read it") {
  const auto consumer = join(consumer_options());
  publish(1);
  const Batch memory = convert(take(*consumer));
  const OutTensor out{memory.tensor().read_on(reading.get()), 1, 0, reading.get()};
  REQUIRE(shows(memory, 1));

  pattern->work(long_work, reading.get());
  publish(2);
  convert(take(*consumer), out).release();
  for (uint64_t number = 3; number < 8; ++number) publish(number);
  CHECK(shows(memory, 2));
}

TEST_CASE_FIXTURE(GrayRig, "a batch in the caller's tensor is published before the next is made") {
  const auto consumer = join(consumer_options());
  publish(1);
  publish(2);
  Frame first = take(*consumer);
  Frame second = take(*consumer);
  const Batch memory = to_tensor(std::array{&second}, options);
  const OutTensor out{memory.tensor().read_on(reading.get()), 1, 0, reading.get()};
  REQUIRE(shows(memory, 2));
  const Batch batch = convert(std::move(first), out);
  for (int slot = 0; slot < 2; ++slot) {  // So that nothing is allocated or imported later.
    producer->publish_tensor(memory.tensor());
    take(*consumer).release();
  }

  pattern->work(long_work, producer->stream());
  producer->publish_tensor(batch.tensor());
  convert(std::move(second), out).release();
  Frame published = take(*consumer);
  start_check(published.read_on(reading.get()), 1);
  CHECK_FALSE(pattern->torn(0));
}

TEST_CASE_FIXTURE(GrayRig, "a batch is not written again while work on it is pending") {
  const auto consumer = join(consumer_options());
  const auto batch_of = [&](uint64_t number) {
    publish(number);
    return convert(take(*consumer));
  };
  Batch batch = batch_of(1);
  REQUIRE(shows(batch, 1));

  pattern->work(long_work, reading.get());
  start_check(batch.tensor().read_on(reading.get()), 1);
  batch.release();
  for (uint64_t number = 2; number < 6; ++number) batch = batch_of(number);
  CHECK_FALSE(pattern->torn(0));
}

TEST_CASE_FIXTURE(
    GrayRig,
    "to_tensor waits for the producer on the GPU, and a batcher only takes what is written") {
  const auto consumer = join(consumer_options());
  Producer other({.address = folder / "other", .memory = Memory::cuda});
  Batcher batcher(batcher_options({address, folder / "other"}));
  REQUIRE(producer->wait_for_consumers(2, patience) == Status::ok);
  REQUIRE(other.wait_for_consumers(1, patience) == Status::ok);
  const auto publish_other = [&] {
    const std::optional<Slot> slot = other.acquire(layout, other.stream());
    pattern->fill(slot->data(), layout, 9, other.stream());
    other.publish(*slot, {}, other.stream());
  };
  publish(1);
  publish_other();
  REQUIRE(shows(convert(take(*consumer)), 1));
  for (size_t rows = 0; rows < 2;) rows += next(batcher).size();

  work_before_write = 5 * long_work;
  publish(2);
  Frame frame = take(*consumer);
  const Batch waiting = to_tensor(std::array{&frame}, options);
  publish_other();
  const Batch batch = next(batcher);
  CHECK(batch.addresses() == std::vector{folder / "other"});
  CHECK(shows(batch, 9));
  CHECK(frame.progress() == Progress::pending);
  CHECK(shows(waiting, 2));
  CHECK(shows(next(batcher), 2));
}

TEST_CASE_FIXTURE(GrayRig, "a batcher looks past a frame that was pending when it last looked") {
  Batcher batcher(batcher_options({address}));
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  publish(1);
  REQUIRE(shows(next(batcher), 1));
  work_before_write = long_work;
  publish(2);
  Batch none;
  REQUIRE(batcher.next(none, 0s) == Status::timeout);
  work_before_write = 0s;
  publish(3);
  producer->synchronize();
  CHECK(shows(next(batcher), 3));
}

TEST_CASE_FIXTURE(GrayRig, "to_tensor reads a clone between the writes before and after it") {
  const auto consumer = join(consumer_options());
  publish(1);
  Frame clone = take(*consumer).clone(reading.get());
  REQUIRE(shows(to_tensor(std::array{&clone}, options), 1));

  pattern->work(long_work, reading.get());
  pattern->fill(clone.write_on(reading.get()), clone.layout(), 2, reading.get());
  const Batch batch = to_tensor(std::array{&clone}, options);
  pattern->fill(clone.write_on(reading.get()), clone.layout(), 3, reading.get());
  CHECK(shows(batch, 2));
}

TEST_SUITE_END();

}  // namespace cudaring::test
