// A process's rings share a few threads, and still cannot hold each other up.
#include <sys/resource.h>

#include <future>
#include <list>

#include "library/rig.hpp"
#include "os/listener.hpp"
#include "os/task.hpp"
#include "os/wait.hpp"

namespace cudaring::test {
namespace {

/// Two in each pool. Only a GPU needs the third pool.
size_t usual_threads() {
  return on_gpu() ? 6 : 4;
}

/// Blocks its callers until it is opened.
class Gate {
 public:
  void pass() {
    ++arrivals;
    opened_.wait_for(2 * patience);  // Whoever waits for a caller runs out of patience first.
    ++departures;
  }
  void open() { opening_.set_value(); }

  std::atomic<size_t> arrivals = 0;
  std::atomic<size_t> departures = 0;

 private:
  std::promise<void> opening_;
  const std::shared_future<void> opened_ = opening_.get_future().share();
};

/// Further rings beside the Rig's own.
class ManyRings : public Rig {
 public:
  /// Adds a ring of frames and its consumer. Each calls `on_event` for its events.
  void add_frame_ring(const std::function<void()>& on_event) {
    ProducerOptions writing = producer_options();
    ConsumerOptions taking = consumer_options();
    writing.address = taking.address = folder / ("frames" + std::to_string(producers.size()));
    writing.on_event = [on_event](const ProducerEvent&) { on_event(); };
    taking.on_event = [on_event](const ConsumerEvent&) { on_event(); };
    producers.emplace_back(writing);
    consumers.emplace_back(taking);
  }

  void add_packet_ring() {
    const std::string path = folder / ("packets" + std::to_string(packet_producers.size()));
    PacketProducer& added = packet_producers.emplace_back(PacketProducerOptions{.address = path});
    packet_consumers.emplace_back(PacketConsumerOptions{.address = path});
    REQUIRE(added.wait_for_consumers(1, patience) == Status::ok);
  }

  /// Passes a frame through the newest ring of frames.
  Frame pass_a_frame() {
    Producer& newest = producers.back();
    REQUIRE(newest.wait_for_consumers(1, patience) == Status::ok);
    std::optional<Slot> slot = newest.acquire(layout, newest.stream());
    REQUIRE(slot.has_value());
    REQUIRE(newest.publish(*slot, {}, newest.stream()) == Status::ok);
    return take(consumers.back());
  }

  /// Takes the Rig's own ring through all that needs a background thread.
  void check_that_own_ring_works() {
    std::atomic<int> events = 0;
    ConsumerOptions options = consumer_options();
    options.on_event = [&](const ConsumerEvent&) { ++events; };
    const auto consumer = join(options);
    publish(1);
    CHECK(take(*consumer).info().offset == 1);

    producer->abort();
    producer.emplace(producer_options());
    REQUIRE(producer->wait_for_consumers(1, patience) == Status::ok);
    publish(2);
    CHECK(take(*consumer).info().offset == 2);
    CHECK(eventually([&] { return events == 3; }));

    std::filesystem::remove(address);
    CHECK(eventually([&] { return std::filesystem::exists(address); }));
  }

  Gate gate;  // Outlives the rings, whose callbacks use it.
  std::list<Producer> producers;
  std::list<Consumer> consumers;
  std::list<PacketProducer> packet_producers;
  std::list<PacketConsumer> packet_consumers;
};

}  // namespace

TEST_CASE("a task takes a turn for a signal, a descriptor and a deadline, until it finishes") {
  const os::Wakeup descriptor;
  const os::Task task(os::Pool::work);
  std::atomic<int> turns = 0;
  std::vector<bool> woken;
  task.start([&] {
    woken.push_back(task.was_woken());
    descriptor.clear();
    task.watch(descriptor.fd());
    return ++turns == 3 ? Deadline(1ms) : Deadline();
  });
  REQUIRE(eventually([&] { return turns == 1; }));
  task.signal();
  REQUIRE(eventually([&] { return turns == 2; }));
  descriptor.signal();
  REQUIRE(eventually([&] { return turns == 4; }));

  task.finish();
  task.signal();
  descriptor.signal();
  CHECK(eventually([] { return library_threads() == 0; }));
  CHECK(woken == std::vector{true, true, true, false});
}

TEST_CASE("a task's turns never overlap, and finishing waits for the one that runs") {
  Gate gate;
  const os::Task task(os::Pool::work);
  task.start([&] {
    gate.pass();
    return Deadline();
  });
  REQUIRE(eventually([&] { return gate.arrivals == 1; }));
  task.signal();
  auto finished = std::async(std::launch::async, [&] { task.finish(); });
  CHECK(finished.wait_for(50ms) == std::future_status::timeout);
  CHECK(gate.arrivals == 1);
  gate.open();
  finished.get();
  CHECK(gate.departures == gate.arrivals);
}

TEST_CASE_FIXTURE(Rig, "a consumer may be destroyed from its own callback") {
  std::unique_ptr<Consumer> consumer;
  std::promise<void> made;
  std::promise<void> destroyed;
  ConsumerOptions options = consumer_options();
  options.on_event = [&, ready = made.get_future().share()](const ConsumerEvent& event) {
    if (event.kind != ConsumerEvent::Kind::connected) return;
    ready.wait();
    consumer.reset();
    destroyed.set_value();
  };
  consumer = std::make_unique<Consumer>(options);
  made.set_value();
  REQUIRE(destroyed.get_future().wait_for(patience) == std::future_status::ready);
  producer.reset();
  CHECK(eventually([] { return library_threads() == 0; }));
}

TEST_CASE_FIXTURE(ManyRings, "peers that stall in the handshake delay no other ring") {
  // Producers that never answer, and consumers that never say hello.
  std::list<os::Listener> frozen;
  std::list<os::Socket> silent;
  for (int i = 0; i < 8; ++i) {
    const std::string path = folder / ("frozen" + std::to_string(i));
    frozen.emplace_back(os::Address(path), 0600);
    consumers.emplace_back(ConsumerOptions{.address = path, .connection_timeout = forever});
    REQUIRE(os::Address(address).connect(silent.emplace_back(os::Socket::open())) == 0);
  }
  check_that_own_ring_works();
  CHECK(eventually([] { return library_threads() == usual_threads(); }));
}

TEST_SUITE_BEGIN("backends");

TEST_CASE_FIXTURE(ManyRings, "200 rings have as many threads as 2, and none once they are closed") {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  if (descriptors.rlim_max < 4096 || setrlimit(RLIMIT_NOFILE, &descriptors) != 0)
    skip("it needs 4,096 file descriptors");

  producer.reset();
  std::vector<Frame> held;
  for (const size_t rings : {2, 200}) {
    while (producers.size() + packet_producers.size() < rings) {
      add_frame_ring([] {});
      held.push_back(pass_a_frame());
      add_packet_ring();
    }
    INFO(rings, " rings");
    CHECK(eventually([] { return library_threads() == usual_threads(); }));
  }

  for (Producer& each : producers) each.abort();
  for (const Consumer& each : consumers) CHECK(eventually([&] { return !each.stats().connected; }));
  CHECK(eventually([] { return library_threads() == usual_threads(); }));

  held.clear();
  consumers.clear();
  producers.clear();
  packet_consumers.clear();
  packet_producers.clear();
  CHECK(eventually([] { return library_threads() == 0; }));
}

TEST_CASE_FIXTURE(ManyRings,
                  "callbacks that block delay no other ring, and leave no thread behind") {
  producer.reset();  // So that a blocked ring is the oldest in the process.
  for (int i = 0; i < 4; ++i) add_frame_ring([&] { gate.pass(); });
  REQUIRE(eventually([&] { return gate.arrivals == 8; }));
  producer.emplace(producer_options());

  check_that_own_ring_works();
  CHECK(gate.departures == 0);
  gate.open();
  CHECK(eventually([] { return library_threads() == usual_threads(); }));
}

TEST_CASE_FIXTURE(ManyRings, "a loss is handled while the callback blocks, and reported in order") {
  using Kind = ConsumerEvent::Kind;
  std::vector<Kind> events;
  ConsumerOptions options = consumer_options();
  options.on_event = [&](const ConsumerEvent& event) {
    gate.pass();
    events.push_back(event.kind);
  };
  const auto consumer = join(options);
  producer->abort();
  CHECK(eventually([&] { return !consumer->stats().connected; }));
  CHECK(gate.departures == 0);

  producer.emplace(producer_options());
  gate.open();
  REQUIRE(eventually([&] { return consumer->stats().connected; }));
  consumer->close();
  CHECK(events == std::vector{Kind::connected, Kind::lost, Kind::connected, Kind::disconnected});
}

TEST_SUITE_END();

}  // namespace cudaring::test
