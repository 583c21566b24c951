#include "library/rig.hpp"

namespace cudaring::test {

Rig::Rig()
    : context(on_gpu() ? cuda::primary_context(0) : Context{}),
      pattern(on_gpu() ? kernels::gpu_pattern(context) : kernels::cpu_pattern()),
      reading(on_gpu() ? cuda::make_stream(context) : nullptr) {}

ProducerOptions Rig::producer_options() const {
  return {.address = address, .memory = memory(), .sync_mode = sync_mode()};
}

ConsumerOptions Rig::consumer_options(Delivery delivery) const {
  return {.address = address, .delivery = delivery, .connection_timeout = patience};
}

std::unique_ptr<Consumer> Rig::join(const ConsumerOptions& options) {
  const uint32_t before = producer->num_consumers();
  auto consumer = std::make_unique<Consumer>(options);
  REQUIRE(producer->wait_for_consumers(before + 1, patience) == Status::ok);
  REQUIRE(eventually([&] { return consumer->stats().connected; }));
  return consumer;
}

Status Rig::publish(uint64_t number, Timeout timeout) {
  Stream stream = producer->stream();
  std::optional<Slot> slot = producer->acquire(layout, stream);
  REQUIRE(slot.has_value());
  pattern->work(work_before_write, stream);
  pattern->fill(slot->data(), layout, number, stream);
  return producer->publish(*slot, {.offset = number}, stream, timeout);
}

Frame Rig::take(Consumer& consumer) {
  Frame frame;
  const Status status = consumer.next(frame, patience);  // What it throws is the caller's to see.
  REQUIRE(status == Status::ok);
  return frame;
}

bool Rig::intact(Frame& frame) {
  pattern->verify(0, frame.read_on(reading.get()), frame.layout(), frame.info().offset,
                  reading.get());
  return !pattern->torn(0);
}

std::vector<uint64_t> Rig::drain(Consumer& consumer) {
  std::vector<uint64_t> numbers;
  for (Frame frame; consumer.next(frame, 20ms) == Status::ok;) {
    CHECK(intact(frame));
    numbers.push_back(frame.info().offset);
  }
  return numbers;
}

Error error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  throw std::logic_error("no error was thrown");
}

}  // namespace cudaring::test
