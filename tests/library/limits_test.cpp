// Limits, many rings at once, and stopping, with both ends in one process.
#include <poll.h>

#include <algorithm>
#include <future>
#include <list>

#include "library/rig.hpp"

namespace cudaring::test {
namespace {

void check_over_limit(const std::string& limit, const std::function<void()>& action) {
  const Error error = error_of(action);
  CHECK(error.code() == ErrorCode::limit);
  CHECK(mentions(error, "Over the limit of " + limit));
}

}  // namespace

TEST_CASE("the driver's one error for a lack of memory is blamed on what the call needed") {
  for (const auto& [call, resource] : {std::pair{"cuMemCreate", "Out of GPU memory"},
                                       {"cuMemHostRegister", "Out of host memory"},
                                       {"cuMemAddressReserve", "Out of address space"}}) {
    const char* const name = call;
    CHECK(mentions(error_of([&] { cuda::check(CUDA_ERROR_OUT_OF_MEMORY, name); }), resource));
  }
}

TEST_CASE_FIXTURE(Rig, "each stated limit can be reached, and passing it is an error") {
  const std::string longest =
      folder / std::string(limits::address_bytes - (folder / "").size(), 'a');
  CHECK_NOTHROW(Producer({.address = longest, .memory = Memory::host}));
  check_over_limit("107 bytes", [&] { const Producer refused({.address = longest + "a"}); });
  check_over_limit("107 bytes", [&] { const Consumer refused({.address = longest + "a"}); });
  check_over_limit("64 bytes", [&] {
    const Consumer refused({.address = address, .name = std::string(65, 'n')});
  });
  check_over_limit("4096 slots",
                   [&] { const Producer refused({.address = longest, .max_slots = 4097}); });
  check_over_limit("256 consumers", [&] { producer->wait_for_consumers(257, 0s); });
  CHECK(make_layout("GRAY8", 16384, 16384, memory()).size == size_t{1} << 28);
  check_over_limit("16384 pixels", [&] { make_layout("GRAY8", 16385, 1, memory()); });
  check_over_limit("16384 pixels", [&] { make_layout("GRAY8", 1, 16385, memory()); });

  const auto consumer = join(consumer_options());
  const auto slot = producer->acquire(layout);
  const std::string caps(limits::caps_bytes + 1, 'c');
  const std::vector<std::byte> bytes(limits::metadata_bytes + 1);
  check_over_limit("65536 bytes", [&] { producer->publish(*slot, {.caps = caps}); });
  check_over_limit("1048576 bytes", [&] { producer->publish(*slot, {.metadata = bytes}); });
  check_over_limit("1048576 bytes", [&] { producer->publish(*slot, {.stream_data = bytes}); });

  producer->publish(
      *slot, {.caps = std::string_view(caps).substr(1), .metadata = std::span(bytes).subspan(1)});
  const Frame frame = take(*consumer);
  CHECK(frame.sequence() == 1);
  CHECK(frame.info().caps.size() == limits::caps_bytes);
  CHECK(frame.info().metadata.size() == limits::metadata_bytes);
}

TEST_CASE_FIXTURE(Rig, "a consumer's descriptor tells of frames from one producer after another") {
  const auto consumer = join(consumer_options());
  pollfd readable{.fd = consumer->fd(), .events = POLLIN};
  const auto wait_for_frame = [&] {
    Frame frame;
    do {
      REQUIRE(poll(&readable, 1, 20'000) == 1);
    } while (consumer->next(frame, 0s) != Status::ok);
    return frame.info().offset;
  };
  CHECK(drain(*consumer).empty());
  publish(1);
  CHECK(wait_for_frame() == 1);

  producer->abort();
  CHECK(drain(*consumer).empty());
  producer.emplace(producer_options());
  REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
  publish(2);
  CHECK(wait_for_frame() == 2);
  CHECK(consumer->stats().reconnects == 1);
}

TEST_CASE_FIXTURE(Rig, "either side may close from its own callback") {
  std::promise<void> made;
  std::optional<Consumer> consumer;
  ConsumerOptions options = consumer_options();
  options.on_event = [&, ready = made.get_future().share()](const ConsumerEvent& event) {
    ready.wait();
    if (event.kind == ConsumerEvent::Kind::connected) consumer->close();
  };
  ProducerOptions closing = producer_options();
  std::promise<void> closed;
  closing.on_event = [&](const ProducerEvent& event) {
    if (event.kind != ProducerEvent::Kind::consumer_disconnected) return;
    producer->close();
    closed.set_value();
  };
  producer.emplace(closing);
  consumer.emplace(options);
  made.set_value();
  REQUIRE(closed.get_future().wait_for(patience) == std::future_status::ready);
  CHECK_FALSE(std::filesystem::exists(address));
}

TEST_CASE_FIXTURE(Rig, "a poll does not wait for another thread's turn") {
  const auto consumer = join(consumer_options());
  auto waiting = std::async(std::launch::async, [&] { return take(*consumer).sequence(); });
  Frame frame;
  for (int i = 0; i < 50; ++i) REQUIRE(consumer->next(frame, i * 10us) == Status::timeout);
  publish(1);
  CHECK(waiting.get() == 1);
}

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(Rig, "a slot is cleared before its first use") {
  // Freed memory is what a new slot is most likely to get.
  for (int round = 0; round < 3; ++round) {
    const auto consumer = join(consumer_options());
    const Layout gray = make_layout("GRAY8", 512, 512, memory());
    const auto slot = producer->acquire(gray);
    producer->publish(*slot);
    std::vector pixels(gray.size, std::byte{1});
    const PlaneData target{pixels.data(), 512};
    take(*consumer).copy_to({&target, 1}, Memory::host);
    CHECK(std::ranges::count(pixels, std::byte{0}) == std::ssize(pixels));

    pattern->fill(slot->data(), gray, 1, producer->stream());
    producer.emplace(producer_options());
  }
}

TEST_CASE_FIXTURE(Rig, "sixteen rings in one process keep their frames apart") {
  std::list<Producer> producers;
  std::list<Consumer> consumers;
  for (int ring = 0; ring < 16; ++ring) {
    address = folder / std::to_string(ring);
    producers.emplace_back(producer_options());
    consumers.emplace_back(consumer_options(Delivery::lossless));
    REQUIRE(producers.back().wait_for_consumers(1, patience) == Status::ok);
  }
  for (uint64_t first = 0; first < 160; first += 16) {
    for (uint64_t number = first; Producer& each : producers) {
      const auto slot = each.acquire(layout, each.stream());
      pattern->fill(slot->data(), layout, number, each.stream());
      REQUIRE(each.publish(*slot, {.offset = number++}, each.stream(), patience) == Status::ok);
    }
    for (uint64_t number = first; Consumer& each : consumers) {
      Frame frame = take(each);
      CHECK(frame.info().offset == number++);
      CHECK(intact(frame));
    }
  }
}

TEST_CASE_FIXTURE(Rig, "an interrupt ends every wait until it is taken back") {
  const auto consumer = join(consumer_options(Delivery::lossless));
  Frame frame;
  auto reading_next = std::async(std::launch::async, [&] { return consumer->next(frame); });
  consumer->interrupt();
  CHECK(reading_next.get() == Status::interrupted);

  for (uint64_t number = 0; number < 3; ++number) publish(number);
  auto paced = std::async(std::launch::async, [&] { return publish(3, forever); });
  REQUIRE(eventually([&] { return producer->stats().paced_ns > 1'000'000; }));
  producer->interrupt();
  CHECK(paced.get() == Status::interrupted);
  CHECK(producer->wait_for_consumers(2) == Status::interrupted);
  CHECK(consumer->next(frame) == Status::interrupted);

  producer->resume();
  consumer->resume();
  CHECK(take(*consumer).info().offset == 0);
  CHECK(publish(4) == Status::ok);
  CHECK(drain(*consumer) == std::vector<uint64_t>{1, 2, 4});
}

TEST_CASE_FIXTURE(Rig, "a writer that hoards slots cannot take the room promised to a consumer") {
  ProducerOptions options = producer_options();
  options.max_slots = 15;
  producer.emplace(options);
  const auto consumer = join(consumer_options());
  std::vector<Frame> held;
  for (uint64_t number = 0; number < 7; ++number) {
    publish(number);
    if (number < 4) held.push_back(take(*consumer));
  }
  std::vector<Slot> hoard;
  while (auto slot = producer->acquire(layout)) hoard.push_back(std::move(*slot));
  CHECK(hoard.size() == 7);

  const Layout gray = make_layout("GRAY8", 8, 8, memory());
  const std::array<std::byte, 64> pixels{};
  const ConstPlaneData plane{pixels.data(), 8};
  CHECK(producer->publish_copy(gray, {.planes = {&plane, 1}}) == Status::ok);
  for (Frame& frame : held) CHECK(intact(frame));
}

TEST_SUITE_END();

}  // namespace cudaring::test
