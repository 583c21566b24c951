#include <future>

#include "library/rig.hpp"

namespace cudaring::test {

using Numbers = std::vector<uint64_t>;

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "a frame arrives with all that was said about it") {
  const auto consumer = join(consumer_options());
  const std::array metadata{std::byte{1}, std::byte{0}, std::byte{2}};
  const std::array stream_data{std::byte{7}};
  const auto slot = producer->acquire(layout);
  pattern->fill(slot->data(), layout, 9, nullptr);
  const int64_t before = now_ns();
  REQUIRE(producer->publish(*slot, {1, 2, 3, 4, 5, 9, 10, 64, "video/x-raw, own=1", metadata,
                                    stream_data}) == Status::ok);

  Frame frame = take(*consumer);
  const FrameInfo& info = frame.info();
  CHECK(intact(frame));
  CHECK(frame.layout() == layout);
  CHECK(frame.memory() == memory());
  CHECK(frame.sequence() == 1);
  CHECK(frame.stream_id() == producer->stats().stream_id);
  CHECK(frame.publish_time_ns() >= before);
  CHECK(frame.progress() == Progress::finished);
  CHECK(std::tie(info.pts_ns, info.dts_ns, info.duration_ns) == std::tuple(1, 2, 3));
  CHECK(std::tie(info.capture_time_ns, info.present_time_ns) == std::tuple(4, 5));
  CHECK(std::tie(info.offset, info.offset_end, info.flags) == std::tuple(9U, 10U, 64U));
  CHECK(info.caps == "video/x-raw, own=1");
  CHECK(std::ranges::equal(info.metadata, metadata));
  CHECK(std::ranges::equal(info.stream_data, stream_data));
}

TEST_CASE_FIXTURE(Rig, "drop-oldest keeps the newest frames and counts the rest") {
  const auto consumer = join(consumer_options());
  for (uint64_t number = 0; number < 10; ++number) publish(number);
  CHECK(take(*consumer).dropped_before() == 7);
  CHECK(drain(*consumer) == Numbers{8, 9});
  CHECK(consumer->stats().dropped == 7);
  CHECK(producer->stats().consumers.at(0).dropped == 7);
  CHECK(producer->stats().consumers.at(0).delivered == 3);
}

TEST_CASE_FIXTURE(Rig, "latest keeps one frame whatever the buffer size") {
  const auto consumer = join(consumer_options(Delivery::latest));
  for (uint64_t number = 0; number < 10; ++number) publish(number);
  CHECK(drain(*consumer) == Numbers{9});
}

TEST_CASE_FIXTURE(Rig, "a lossless consumer paces the producer and misses nothing") {
  const auto consumer = join(consumer_options(Delivery::lossless));
  for (uint64_t number = 0; number < 3; ++number) REQUIRE(publish(number) == Status::ok);
  CHECK(publish(3, 10ms) == Status::timeout);
  CHECK(producer->stats().paced_ns > 0);

  auto paced = std::async(std::launch::async, [&] { return publish(3); });
  CHECK(take(*consumer).info().offset == 0);
  CHECK(paced.get() == Status::ok);
  CHECK(drain(*consumer) == Numbers{1, 2, 3});
  CHECK(consumer->stats().dropped == 0);
}

TEST_CASE_FIXTURE(Rig, "a consumer gets only the frames published after its admission") {
  publish(0);
  const auto consumer = join(consumer_options());
  publish(1);
  Frame frame = take(*consumer);
  CHECK(frame.info().offset == 1);
  CHECK(frame.dropped_before() == 0);
}

TEST_CASE_FIXTURE(Rig, "held frames stay unchanged while the ring goes round") {
  const auto consumer = join(consumer_options());
  std::vector<Frame> held;
  for (uint64_t number = 0; number < 4; ++number) {
    publish(number);
    held.push_back(take(*consumer));
  }
  for (uint64_t number = 4; number < 200; ++number) publish(number);
  for (Frame& frame : held) CHECK(intact(frame));
  CHECK(producer->stats().slots == 4 + 3 + 1);

  Frame fifth;
  CHECK(consumer->next(fifth, 10ms) == Status::timeout);
  held.pop_back();
  CHECK(take(*consumer).info().offset == 197);
}

TEST_CASE_FIXTURE(Rig, "the end comes after the last frame") {
  const auto consumer = join(consumer_options(Delivery::lossless));
  publish(0);
  publish(1);
  const std::array last_words{std::byte{42}};
  CHECK(producer->finish(10ms, last_words) == Status::timeout);
  CHECK(drain(*consumer) == Numbers{0, 1});
  Frame frame;
  CHECK(consumer->next(frame, patience) == Status::ended);
  CHECK(std::ranges::equal(consumer->final_stream_data(), last_words));
  CHECK(producer->finish(patience) == Status::ok);
}

TEST_CASE_FIXTURE(Rig, "a frame outlives its consumer and its producer") {
  auto consumer = join(consumer_options());
  publish(5);
  Frame frame = take(*consumer);
  consumer.reset();
  for (uint64_t number = 6; number < 20; ++number) publish(number);
  producer.reset();
  CHECK(intact(frame));
}

TEST_CASE_FIXTURE(Rig, "one slot can be published under several sequence numbers") {
  const auto consumer = join(consumer_options());
  const auto slot = producer->acquire(layout);
  pattern->fill(slot->data(), layout, 3, nullptr);
  for (int i = 0; i < 3; ++i) producer->publish(*slot, {.offset = 3});
  CHECK(drain(*consumer) == Numbers{3, 3, 3});
  CHECK(producer->stats().slots == 1);
}

TEST_CASE_FIXTURE(Rig, "a copy into the ring is counted with its reason") {
  const auto consumer = join(consumer_options());
  const Layout packed = make_layout("NV12", layout.width, layout.height, Memory::host);
  std::vector<std::byte> pixels(packed.size);
  kernels::cpu_pattern()->fill(pixels.data(), packed, 4, nullptr);
  std::vector<ConstPlaneData> planes;
  planes.reserve(packed.planes.size());
  for (const Plane& plane : packed.planes) planes.push_back({&pixels[plane.offset], plane.stride});

  CHECK(producer->publish_copy(layout, {.planes = planes, .reason = "test"}, {.offset = 4}) ==
        Status::ok);
  CHECK(drain(*consumer) == Numbers{4});
  CHECK(producer->stats().copy_reasons == std::map<std::string, uint64_t>{{"test", 1}});
}

TEST_CASE_FIXTURE(Rig, "a clone can be written without changing the shared frame") {
  const auto consumer = join(consumer_options());
  publish(1);
  Frame frame = take(*consumer);
  CHECK(error_of([&] { (void)frame.write_on(); }).code() == ErrorCode::invalid_argument);

  Frame clone = frame.clone();
  CHECK(intact(clone));
  pattern->fill(clone.write_on(reading.get()), layout, 2, reading.get());
  CHECK_FALSE(intact(clone));
  CHECK(intact(frame));
  CHECK(consumer->referenced() == 1);
  CHECK(consumer->stats().copied == 1);
}

TEST_SUITE_END();

}  // namespace cudaring::test
