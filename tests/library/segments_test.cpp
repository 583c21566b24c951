// When a segment of a ring of packets is written again, and that no reader can tell.
#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/records.hpp"
#include "os/socket.hpp"
#include "packets/log_reader.hpp"
#include "packets/log_writer.hpp"

namespace cudaring::packets {
namespace {

/// A pool with one spare segment.
class SpareRig {
 public:
  SpareRig() { pool.give_back(spare); }

  bool is_reused(size_t least_bytes = bytes, size_t wanted_bytes = bytes) {
    if (pool.take(least_bytes, wanted_bytes) != spare) return false;
    pool.give_back(spare);
    return true;
  }

  [[nodiscard]] os::Mapping map_as_reader() const {
    return {spare->memory.open_for_reader(), bytes, os::Access::read};
  }

  static constexpr size_t bytes = 1 << 20;
  SegmentPool pool;
  std::shared_ptr<Segment> spare = pool.take(bytes, bytes);
};

TEST_CASE_FIXTURE(SpareRig, "a segment is used again only once its last reader has let go") {
  CHECK(is_reused());
  os::Fd opened = spare->memory.open_for_reader();
  CHECK(!is_reused());
  os::Mapping mapped = map_as_reader();
  opened = {};
  CHECK(!is_reused());
  mapped = {};
  CHECK(is_reused());
}

TEST_CASE_FIXTURE(SpareRig, "a segment that waits in a socket is not used again") {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  const os::Socket sender{os::Fd(ends[0])};
  os::Fd receiver(ends[1]);
  REQUIRE(sender.send(bytes_of(ends), std::array{spare->memory.open_for_reader().get()}));
  CHECK(!is_reused());
  receiver = {};
  CHECK(is_reused());
}

TEST_CASE_FIXTURE(SpareRig, "a segment that a reader's forked child maps is not used again") {
  os::Mapping mapped = map_as_reader();
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  REQUIRE(child > 0);
  mapped = {};
  CHECK(!is_reused());
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  CHECK(is_reused());
}

TEST_CASE_FIXTURE(SpareRig, "a segment whose reader cannot be tracked is never used again") {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const os::Fd refused = spare->memory.open_for_reader();
  setrlimit(RLIMIT_NOFILE, &usual);
  CHECK(!refused);
  CHECK(!is_reused());
}

TEST_CASE_FIXTURE(SpareRig, "a spare segment that is too small or too large is passed over") {
  CHECK(!is_reused(bytes + 1, 2 * bytes));
  CHECK(is_reused(bytes, 2 * bytes));

  spare = pool.take(6 * bytes, 6 * bytes);
  pool.give_back(spare);
  CHECK(!is_reused(6 * bytes, 6 * bytes));
  pool.free_unused();
  CHECK(spare.use_count() == 1);
}

TEST_CASE_FIXTURE(SpareRig, "a log that has outgrown small segments keeps none spare") {
  const auto small = pool.take(2 * bytes, 2 * bytes);
  CHECK(!is_reused(6 * bytes, 6 * bytes));
  pool.give_back(small);
  pool.free_unused();
  CHECK(small.use_count() == 1);
}

TEST_CASE_FIXTURE(SpareRig, "spare segments are few, and are soon freed") {
  std::vector<std::shared_ptr<Segment>> segments(10);
  pool.clear();
  for (auto& segment : segments) segment = pool.take(bytes, bytes);
  for (const auto& segment : segments) pool.give_back(segment);
  const auto count_spare = [&] {
    return std::ranges::count_if(segments, [](const auto& one) { return one.use_count() > 1; });
  };
  Deadline again = pool.free_unused();
  CHECK(count_spare() <= 3);
  for (; again != Deadline(); again = pool.free_unused())
    std::this_thread::sleep_for(again.remaining());
  CHECK(count_spare() == 0);
}

TEST_CASE("a segment is not used again while the application points into it") {
  SegmentPool pool;
  LogWriter log(pool);
  std::shared_ptr<Segment> segment =
      log.append(std::as_bytes(std::span("abc")), {}, {}, 1, 0).new_segment;
  std::shared_ptr<const std::byte> data = log.last_data();
  CHECK(data.get()[2] == std::byte{'c'});
  log.close();
  pool.give_back(segment);
  CHECK(pool.take(1, 1) != segment);
  data.reset();
  CHECK(pool.take(1, 1) == segment);
}

TEST_CASE("a segment's old records do not pass for new ones") {
  SegmentPool pool;
  LogWriter writer(pool);
  const auto fill_with = [&](size_t packet_bytes) {
    const std::vector<std::byte> data(packet_bytes, std::byte{0xff});
    std::shared_ptr<Segment> next;
    while (!next) next = writer.append(data, {}, {}, 0, 0).new_segment;
    return next;
  };
  // The first segment holds four packets, and the second time three that end sooner.
  const auto first = fill_with(1'000'000);
  fill_with(1'000'000);
  pool.give_back(first);
  REQUIRE(fill_with(1'100'000) == first);
  const Position end = fill_with(1'100'000)->start;

  // The next segment has not come. A reader may be at its start, or have jumped further.
  LogReader reader;
  reader.add(first->start, first->memory.mapping.size(), first->memory.fd);
  CHECK(reader.read(first->start));
  for (const Position position : {end, end + 500'000}) {
    CHECK_NOTHROW(CHECK(!reader.read(position)));
  }
}

}  // namespace
}  // namespace cudaring::packets
