// Both ends of a ring of packets, in one process.
#include <random>

#include "base/mutex.hpp"
#include "base/records.hpp"
#include "library/rig.hpp"

namespace cudaring::test {
namespace {

constexpr int64_t packet_ns = 100'000'000;

/// Its packets are 100 ms apart, each tenth is a keyframe, and each is full of its own number.
class PacketRig {
 public:
  explicit PacketRig(PacketProducerOptions options = {}) { start(std::move(options)); }

  void start(PacketProducerOptions options = {}) {
    options.address = address;
    options.on_event = [this](const ProducerEvent& event) {
      const Lock lock(mutex_);
      if (event.kind == ProducerEvent::Kind::warning) warnings_.push_back(event.message);
    };
    producer.emplace(std::move(options));
    next = 0;
  }

  std::unique_ptr<PacketConsumer> join(PacketConsumerOptions options = {}) {
    options.address = address;
    auto consumer = std::make_unique<PacketConsumer>(std::move(options));
    REQUIRE(eventually([&] { return consumer->stats().connected; }));
    return consumer;
  }

  Status publish(uint64_t count, Timeout timeout = patience) {
    for (const uint64_t end = next + count; next < end; ++next) {
      const std::string data(packet_bytes, static_cast<char>(next));
      const FrameInfo info{.pts_ns = static_cast<int64_t>(next) * packet_ns,
                           .duration_ns = packet_ns,
                           .offset = next};
      const Status status = producer->publish(bytes_of(data), next % gop == 0, info, timeout);
      if (status != Status::ok) return status;
    }
    return Status::ok;
  }

  [[nodiscard]] bool intact(const Packet& packet) const {
    return as_text(packet.data()) ==
           std::string(packet_bytes, static_cast<char>(packet.info().offset));
  }

  /// The numbers of the packets up to the stream's end, each checked.
  std::vector<uint64_t> read_all(PacketConsumer& consumer) const {
    std::vector<uint64_t> numbers;
    Packet packet;
    Status status{};
    while ((status = consumer.next(packet, patience)) == Status::ok) {
      REQUIRE(intact(packet));
      numbers.push_back(packet.info().offset);
    }
    REQUIRE(status == Status::ended);
    return numbers;
  }

  [[nodiscard]] uint64_t stat(const char* name) const {
    return producer->all_stats().get<uint64_t>(name);
  }

  [[nodiscard]] size_t warnings_with(std::string_view text) {
    const Lock lock(mutex_);
    return std::ranges::count_if(warnings_, [&](const std::string& warning) {
      return warning.find(text) != std::string::npos;
    });
  }

 private:
  Mutex mutex_;
  std::vector<std::string> warnings_ GUARDED_BY(mutex_);

 public:
  Folder folder;
  std::string address = folder / "ring";
  size_t packet_bytes = 100;
  uint64_t gop = 10;
  uint64_t next = 0;
  std::optional<PacketProducer> producer;
};

std::vector<uint64_t> range(uint64_t first, uint64_t end) {
  std::vector<uint64_t> numbers;
  while (first < end) numbers.push_back(first++);
  return numbers;
}

Packet take(PacketConsumer& consumer) {
  Packet packet;
  REQUIRE(consumer.next(packet, patience) == Status::ok);
  return packet;
}

/// The segments that this process has open or mapped.
size_t segments_in(const char* listing) {
  size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(listing)) {
    std::error_code gone;
    count +=
        read_symlink(entry.path(), gone).string().find("cudaring-packets") != std::string::npos;
  }
  return count;
}

TEST_CASE("a packet crosses with its description, and outlives both ends") {
  PacketRig rig({.caps = "audio/x-opus"});
  auto consumer = rig.join();
  const std::string metadata = "boxes";
  const std::string stream_data = "tags";
  const FrameInfo sent{1, 0, 3, 4, 5, 6, 7, 64, "", bytes_of(metadata), bytes_of(stream_data)};
  REQUIRE(rig.producer->publish(bytes_of(std::string("sound")), true, sent) == Status::ok);
  REQUIRE(rig.producer->publish({}, false, {.caps = "audio/x-raw"}) == Status::ok);
  REQUIRE(rig.producer->publish({}) == Status::ok);
  const Packet packet = take(*consumer);
  CHECK(!take(*consumer).keyframe());
  CHECK(take(*consumer).info().caps == "audio/x-raw");
  CHECK(packet.stream_id() == rig.producer->stats().stream_id);
  consumer.reset();
  rig.producer.reset();

  const FrameInfo& got = packet.info();
  CHECK(as_text(packet.data()) == "sound");
  CHECK((packet.keyframe() && packet.sequence() == 1 && packet.dropped_before() == 0));
  CHECK(std::tie(got.pts_ns, got.dts_ns, got.duration_ns, got.capture_time_ns,
                 got.present_time_ns) == std::tuple(1, 0, 3, 4, 5));
  CHECK(std::tie(got.offset, got.offset_end, got.flags) == std::tuple(6U, 7U, 64U));
  CHECK(got.caps == "audio/x-opus");
  CHECK(as_text(got.metadata) == metadata);
  CHECK(as_text(got.stream_data) == stream_data);
}

TEST_CASE("packets that are kept stay whole while a fast stream goes on") {
  PacketRig rig;
  rig.packet_bytes = 1 << 20;
  rig.gop = 1;
  const auto consumer = rig.join({.delivery = Delivery::lossless});
  std::vector<Packet> kept;
  for (int n = 0; n < 150; ++n) {
    rig.publish(1);
    Packet packet = take(*consumer);
    if (n % 10 == 0) kept.push_back(std::move(packet));
  }
  CHECK(std::ranges::all_of(kept, [&](const Packet& packet) { return rig.intact(packet); }));
}

TEST_CASE("a joiner starts at the keyframe that it rewinds to") {
  PacketRig rig({.history = 60s});
  rig.gop = 100;  // Ten seconds, so that the time which this test takes does not count.
  rig.publish(1000);
  rig.producer->finish();
  CHECK(rig.read_all(*rig.join()) == range(900, 1000));
  CHECK(rig.read_all(*rig.join({.rewind = 29s})) == range(700, 1000));
  CHECK(rig.read_all(*rig.join({.rewind = forever})) == range(300, 1000));
}

TEST_CASE("a stream of packets ends once its duration is over") {
  PacketRig rig({.history = 60s});
  const auto from_the_start = rig.join({.duration = 2s});
  rig.publish(100);
  CHECK(rig.read_all(*from_the_start) == range(0, 20));
  CHECK(from_the_start->stats().dropped == 0);

  const auto around_now = rig.join({.rewind = 3s, .duration = 23s});
  rig.publish(500);
  const std::vector<uint64_t> clip = rig.read_all(*around_now);
  CHECK(clip.front() % 10 == 0);
  CHECK((clip.size() >= 230 && clip.size() <= 240));

  // The ring is silent, and its producer then dies.
  const auto of_silence = rig.join({.duration = 100ms});
  CHECK(rig.read_all(*of_silence) == range(590, 600));
  const auto of_an_outage = rig.join({.duration = 100ms});
  rig.producer->abort();
  CHECK(rig.read_all(*of_an_outage) == range(590, 600));
}

TEST_CASE("a consumer that is overrun resumes at a keyframe, and pins a bounded amount") {
  PacketRig rig;
  rig.packet_bytes = 100'000;
  const auto consumer = rig.join();
  rig.publish(3);
  take(*consumer);
  rig.publish(1002);
  CHECK(eventually([] { return segments_in("/proc/self/map_files") <= 2 * 4; }));

  const Packet packet = take(*consumer);
  CHECK((packet.keyframe() && packet.info().offset == 1000 && packet.dropped_before() == 999));
  CHECK(consumer->stats().dropped == 999);
  const PeerStats peer = rig.producer->stats().consumers.at(0);
  CHECK((peer.delivered == 2 && peer.dropped == 999 && peer.lag == 4));
}

TEST_CASE("a lossless consumer paces its producer once it is max-bytes behind") {
  PacketRig rig({.max_bytes = 20 << 20});
  rig.packet_bytes = 1 << 20;
  const auto consumer = rig.join({.delivery = Delivery::lossless});
  CHECK(rig.publish(100, 20ms) == Status::timeout);
  CHECK(rig.next == 20);
  CHECK(rig.producer->stats().paced_ns > 0);

  std::jthread publisher([&] {
    rig.publish(40);
    rig.producer->finish();
  });
  CHECK(rig.read_all(*consumer) == range(0, 60));
}

TEST_CASE("each packet is delivered or counted as dropped") {
  std::mt19937 random(1);
  PacketRig rig({.max_bytes = 1 << 20});
  rig.packet_bytes = 50'000;
  const auto consumer = rig.join();
  uint64_t last = 0;
  for (int round = 0; round < 60; ++round) {
    rig.gop = 1 + (random() % 40);
    rig.publish(random() % 4 == 0 ? random() % 200 : random() % 10);
    if (random() % 8 == 0) consumer->skip_to_keyframe();
    Packet packet;
    for (auto takes = random() % 30; takes > 0 && consumer->next(packet, 0s) == Status::ok;
         --takes) {
      REQUIRE(rig.intact(packet));
      REQUIRE(packet.sequence() == last + packet.dropped_before() + 1);
      REQUIRE((packet.keyframe() || packet.dropped_before() == 0));
      last = packet.sequence();
    }
  }
  consumer->leave();
  CHECK(consumer->stats().dropped > 0);
  CHECK(consumer->stats().delivered + consumer->stats().dropped == rig.next);
}

TEST_CASE("times go on across a restart, and a dead producer's packets still arrive") {
  PacketRig rig;
  const auto consumer = rig.join();
  rig.publish(20);
  rig.producer->abort("the camera is gone");
  rig.start();
  REQUIRE(rig.producer->wait_for_consumers(1, patience) == Status::ok);
  rig.publish(20);

  int64_t last_ns = -packet_ns;
  for (int64_t n = 0; n < 40; ++n) {
    const Packet packet = take(*consumer);
    const int64_t step_ns = packet.info().pts_ns - std::exchange(last_ns, packet.info().pts_ns);
    CHECK((n == 20 ? step_ns > 0 : step_ns == packet_ns));
    CHECK(packet.original_pts_ns() == n % 20 * packet_ns);
  }
}

TEST_CASE("a history that passes max-bytes, or has no keyframe, stays bounded and says so") {
  PacketRig rig({.history = 1000s, .max_bytes = 1 << 20});
  rig.packet_bytes = 10'000;
  rig.publish(2000);
  CHECK(eventually([&] { return rig.warnings_with("passes max-bytes=1048576") == 1; }));
  CHECK((rig.stat("overflows") > 100 && rig.stat("history_bytes") <= 1 << 20));
  CHECK(rig.warnings_with("No keyframe") == 0);

  rig.gop = 1'000'000;
  rig.publish(2000);
  CHECK(eventually([&] { return rig.warnings_with("No keyframe is in reach") == 1; }));
  CHECK((rig.stat("keyframes") == 0 && rig.stat("bytes") <= 9 << 20));
  CHECK(rig.warnings_with("passes max-bytes") == 1);

  const auto consumer = rig.join({.rewind = forever});
  rig.publish(5);
  rig.gop = 1;
  rig.publish(1);
  CHECK(take(*consumer).dropped_before() == 5);
}

TEST_CASE("a history's memory and descriptors stay in proportion") {
  for (const auto& [history, packet_bytes] : {std::pair(30s, 200), {30s, 50'000}, {300s, 20'000}}) {
    PacketRig rig({.history = history});
    rig.packet_bytes = packet_bytes;
    for (int step = 0; step < 25; ++step) {
      rig.publish(history / 1s);
      CHECK(rig.stat("bytes") <= (rig.stat("history_bytes") * 3 / 2) + (8 << 20));
      CHECK(eventually([] { return segments_in("/proc/self/fd") <= 24; }));
    }
    CHECK(rig.stat("history_ns") >= uint64_t(Timeout(history).count()));
  }
  CHECK(segments_in("/proc/self/fd") == 0);
}

TEST_CASE("a packet past a limit is refused, and the ring goes on") {
  PacketRig rig;
  const auto consumer = rig.join();
  const std::string largest(limits::packet_bytes, 'x');
  CHECK(mentions(error_of([&] { rig.producer->publish(bytes_of(largest + "x")); }),
                 "16777216 bytes"));
  CHECK(mentions(error_of([&] { rig.producer->publish({}, true, {.caps = largest}); }), "caps"));
  rig.producer->publish(bytes_of(largest));
  const Packet packet = take(*consumer);
  CHECK((packet.sequence() == 1 && as_text(packet.data()) == largest));

  const auto options = [&](const Fields& more) {
    return error_of([&] { PacketProducer({.address = rig.folder / "other"}, more); });
  };
  CHECK(mentions(options({{"max_bytes", limits::history_bytes + 1}}), "max-bytes"));
  CHECK(mentions(options({{"history_ns", int64_t{-5}}}), "negative"));
  CHECK(mentions(options({{"histroy_ns", int64_t{5}}}), "histroy_ns"));
  CHECK(mentions(error_of([] { PacketConsumer({.delivery = Delivery::latest}); }), "latest"));
}

TEST_CASE("an end of the wrong kind is told the right one") {
  PacketRig packets;
  Consumer of_frames({.address = packets.address});
  Frame frame;
  const Error first = error_of([&] { of_frames.next(frame); });
  CHECK((first.code() == ErrorCode::incompatible && mentions(first, "cudaringpacketsrc")));

  const Rig frames;
  PacketConsumer of_packets({.address = frames.address});
  Packet packet;
  const Error second = error_of([&] { of_packets.next(packet); });
  CHECK((second.code() == ErrorCode::incompatible && mentions(second, "cudaringsrc")));
}

}  // namespace
}  // namespace cudaring::test
