// Messages, entries, the timeline, layouts and text.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/deadline.hpp"
#include "frames/consumer/timeline_reader.hpp"
#include "frames/entries.hpp"
#include "link/messages.hpp"
#include "os/shared_memory.hpp"

namespace cudaring::frames {
namespace {

using namespace link;

/// Each 32-bit word as a number, which is how the examples below are easiest to read.
std::vector<uint32_t> words(const Message& message) {
  const std::vector<std::byte> bytes = encode(message);
  REQUIRE(bytes.size() % 4 == 0);
  std::vector<uint32_t> result(bytes.size() / 4);
  std::memcpy(result.data(), bytes.data(), bytes.size());
  return result;
}

Message from_words(const std::vector<uint32_t>& message) {
  return decode(std::as_bytes(std::span(message)));
}

constexpr uint32_t crng = 0x474e5243;
constexpr uint32_t abcd = 0x64636261;

TEST_CASE("version 2 of each message keeps its bytes") {
  // clang-format off
  const Report report{{11, Memory::cuda, SyncMode::stream, "abcd", 15, 16, 17, -1, 19, 20,
                       {{"abcd", 21}}, 22, 23, 24,
                       {{"abcd", Delivery::latest, 33, 34, 35, 36, 37, 38, true, 50, 51, 52, true}},
                       25, 26, 27, RingKind::packets, 40, 41, 42, 43, 44, 45, "abcd", "", 46, 47, 48,
                       Demand::keyframes, 49}};
  const std::pair<Message, std::vector<uint32_t>> examples[] = {
      {Hello{2, Role::observer, "abcd", {Delivery::lossless, 70, 80, 81, true}, 90, true,
             91, {92, 93}, 94, true},
       {crng, 1,  1, 8, 2, 0,  2, 8, 2, 0,  4, 8, 1, 0,  5, 4, abcd,  6, 8, 2, 0,
        7, 8, 70, 0,  8, 8, 80, 0,  9, 8, 90, 0,  10, 8, 1, 0,  11, 8, 81, 0,  12, 8, 1, 0,
        13, 8, 91, 0,  14, 8, 92, 0,  15, 8, 93, 0,  16, 8, 94, 0,  17, 8, 1, 0}},
      {Welcome{0x300000004, 40, 50, Memory::cuda, SyncMode::stream, "abcd", "",
               {60, 70}, true, 80, 90, true, 91},
       {crng, 2,  3, 8, 4, 3,  4, 8, 40, 0,  5, 8, 50, 0,  6, 8, 1, 0,
        7, 8, 2, 0,  8, 4, abcd,  9, 0,  11, 8, 60, 0,  12, 8, 70, 0,
        13, 8, 80, 0,  14, 8, 90, 0,  15, 8, 1, 0,  16, 8, 1, 0,  17, 8, 91, 0}},
      {Refusal{ErrorCode::incompatible, "abcd", ErrorCause::other_kind},
       {crng, 3,  1, 8, 6, 0,  2, 4, abcd,  3, 8, 1, 0}},
      {AddSlot{10, 20, {4, std::byte{1}}},
       {crng, 4,  1, 8, 10, 0,  2, 8, 20, 0,  3, 4, 0x01010101}},
      {RemoveSlot{10}, {crng, 5,  1, 8, 10, 0}},
      {Goodbye{}, {crng, 6}},
      {report,
       {crng, 7,  1, 8, 11, 0,  2, 8, 1, 0,  3, 8, 2, 0,  4, 4, abcd,  5, 8, 15, 0,  6, 8, 16, 0,
        7, 8, 17, 0,  8, 8, ~0U, ~0U,  9, 8, 19, 0,  10, 8, 20, 0,
        11, 28,  1, 4, abcd,  2, 8, 21, 0,
        12, 8, 22, 0,  13, 8, 23, 0,  14, 8, 24, 0,
        15, 204,  1, 4, abcd,  2, 8, 1, 0,  3, 8, 33, 0,  4, 8, 34, 0,  5, 8, 35, 0,  6, 8, 36, 0,
                  7, 8, 37, 0,  8, 8, 38, 0,  9, 8, 1, 0,  10, 8, 50, 0,  11, 8, 51, 0,  12, 8, 52, 0,
                  13, 8, 1, 0,
        16, 8, 25, 0,  17, 8, 26, 0,  18, 8, 27, 0,  19, 8, 1, 0,  20, 8, 40, 0,  21, 8, 41, 0,
        22, 8, 42, 0,  23, 8, 43, 0,  24, 8, 44, 0,  25, 8, 45, 0,
        26, 4, abcd,  27, 0,  28, 8, 46, 0,  29, 8, 47, 0,  30, 8, 48, 0,  31, 8, 1, 0,
        32, 8, 49, 0}},
      {Failure{"abcd"}, {crng, 8,  1, 4, abcd}},
      {AddSegment{10, 20}, {crng, 9,  1, 8, 10, 0,  2, 8, 20, 0}},
  };
  // clang-format on
  for (const auto& [message, golden] : examples) {
    CAPTURE(golden[1]);
    CHECK(words(message) == golden);
    CHECK(words(from_words(golden)) == golden);
  }
}

TEST_CASE("version 2 of shared memory keeps its offsets") {
  CHECK(Cell{Cell::State::taken, 5, 9}.word() == 0x90016);
  CHECK(offsetof(PageHeader, last_offered) == 64);
  CHECK(offsetof(PageHeader, consumer_asleep) == 128);
  CHECK(offsetof(PageHeader, consumer_napping) == 132);
  CHECK(offsetof(PageHeader, producer_core) == 136);
  CHECK(offsetof(PageHeader, producer_asleep) == 192);
  CHECK(offsetof(PageHeader, heartbeat) == 256);
  CHECK(frames::CellPage::size(3) == 536);
  CHECK(ring_size(0) == 1'052'672);
  CHECK(ring_size(1) - ring_size(0) == 2'170'880);
  CHECK(offsetof(FrameDescriptor, pts_ns) == 16);
  CHECK(offsetof(FrameDescriptor, publish_time_ns) == 56);
  CHECK(offsetof(FrameDescriptor, flags) == 80);
  CHECK(offsetof(FrameDescriptor, generation) == 88);
  CHECK(sizeof(FrameDescriptor) + offsetof(FormatDescriptor, format) == 128);
  CHECK(sizeof(FrameDescriptor) + offsetof(FormatDescriptor, planes) == 160);
}

TEST_CASE("a reader skips what it does not know, and defaults what is missing") {
  CHECK(std::holds_alternative<Unknown>(from_words({crng, 99, 1, 2, 3})));
  const auto slot = std::get<AddSlot>(from_words({crng, 4, 77, 4, abcd, 2, 8, 20, 0}));
  CHECK(slot.id == 0);
  CHECK(slot.size == 20);
}

TEST_CASE("a message that is cut inside a field is a violation") {
  const std::vector<std::byte> whole = encode(RemoveSlot{1});
  for (size_t size = 0; size < whole.size(); ++size) {
    if (size != 8) CHECK_THROWS_AS(decode(std::span(whole).first(size)), Error);
  }
}

TEST_CASE("each entry is complete in itself, whatever was in it before") {
  os::SharedMemory memory("test", ring_size(2), os::Access::read);
  EntryWriter writer(memory.mapping.data(), 2);
  const Layout small = make_layout("GRAY8", 4, 4, Memory::host);
  const Layout large = make_layout("I420", 64, 64, Memory::host);
  const std::vector data(limits::metadata_bytes, std::byte{7});
  const std::string caps(limits::caps_bytes, 'c');
  writer.write(0, 1, 10, small, {.caps = caps, .metadata = data, .stream_data = data}, 5);
  writer.write(1, 2, 11, large, {}, 6);

  EntryReader reader(std::move(memory.fd), 2);
  const Entry first = reader.read({Cell::State::taken, 0, 1});
  writer.write(0, 3, 12, large, {}, 7);
  const Entry third = reader.read({Cell::State::taken, 0, 3});

  CHECK(first.format->layout == small);
  CHECK((first.info.caps == caps));
  CHECK(std::ranges::equal(first.info.metadata, data));
  CHECK(std::ranges::equal(first.info.stream_data, data));
  CHECK(third.slot_id == 12);
  CHECK(third.format->layout == large);
  CHECK(third.info.caps.starts_with("video/x-raw, format=(string)I420, width=(int)64"));
  CHECK(third.info.metadata.empty());
  CHECK(third.info.stream_data.empty());
  CHECK(third.info.capture_time_ns == 7);
}

TEST_CASE("the timeline is read across its wrap, and freeing streams finishes no frame") {
  constexpr uint64_t wrap = uint64_t{1} << 32;
  const auto page = std::make_shared<const os::Mapping>(os::page_size());
  auto& header = *reinterpret_cast<PageHeader*>(page->data());
  header.timeline = 1;
  header.last_offered = wrap + 3;
  frames::TimelineReader writes(page, {.memory = Memory::cuda});
  const std::vector<uint64_t> held{7, wrap - 1, wrap + 1, wrap + 2, wrap + 3};
  CHECK(writes.unwritten(held) == std::vector{wrap + 2, wrap + 3});

  writes.settle();
  writes.free_streams(wrap + 3);
  CHECK(header.timeline.load() == 3);
  CHECK(writes.unwritten(held) == std::vector{wrap + 2, wrap + 3});
  CHECK_FALSE(writes.all_offers_written());
}

TEST_CASE("an odd size rounds chroma up, and pads rows as GStreamer does") {
  const Layout host = make_layout("NV12", 5, 3, Memory::host);
  CHECK(host.planes == std::vector<Plane>{{0, 8, 5, 3}, {32, 8, 6, 2}});
  CHECK(host.size == 48);
  const Layout gpu = make_layout("NV12", 5, 3, Memory::cuda);
  CHECK(gpu.planes == std::vector<Plane>{{0, 512, 5, 3}, {1536, 512, 6, 2}});
  CHECK_THROWS_AS(make_layout("NV12 NV21", 4, 4, Memory::host), Error);
}

TEST_CASE("a plane that leaves its frame is invalid, even where the sum wraps round") {
  const auto with = [](Plane plane) { return Layout{"GRAY8", 4, 4, {plane}, 16}; };
  CHECK_NOTHROW(validate(with({0, 4, 4, 4})));
  for (const Plane plane :
       {Plane{1, 4, 4, 4}, Plane{0, 4, 5, 4}, Plane{0, 4, 4, 5}, Plane{SIZE_MAX - 3, 4, 4, 4},
        Plane{0, size_t{1} << 62, 4, 4}, Plane{0, 4, 4, size_t{1} << 62}, Plane{0, 4, 4, 0}}) {
    CHECK_THROWS_AS(validate(with(plane)), Error);
  }
}

TEST_CASE("printable keeps text and spells out what could steer a terminal") {
  const std::pair<std::string, std::string> examples[] = {
      {"caméra 東 🎥", "caméra 東 🎥"},
      {std::string("a\0\n\x1b\x7f", 5), R"(a\x00\x0a\x1b\x7f)"},
      {"\xc2\x9b", R"(\xc2\x9b)"},                    // A C1 control.
      {{'\xe2', '\x80', '\xae'}, R"(\xe2\x80\xae)"},  // Right-to-left override.
      {"\xc0\xaf", R"(\xc0\xaf)"},                    // Overlong.
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},            // A surrogate.
      {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},    // Past Unicode.
      {"\xe6\x9d", R"(\xe6\x9d)"},                    // Cut short.
  };
  for (const auto& [text, safe] : examples) {
    CHECK(printable(text) == safe);
    CHECK(printable(safe) == safe);
  }
}

TEST_CASE("an entry that is reused while it is being read is refused") {
  const os::SharedMemory ring("ring", ring_size(1), os::Access::read);
  const std::vector<std::byte> metadata(limits::metadata_bytes);  // It takes long to read.
  EntryWriter(ring.mapping.data(), 1)
      .write(0, 1, 1, make_layout("GRAY8", 8, 8, Memory::host), {.metadata = metadata}, 0);
  EntryReader reader(os::Fd(dup(ring.fd.get())), 1);

  auto& descriptor = *reinterpret_cast<FrameDescriptor*>(ring.mapping.data() + ring_size(0));
  const std::jthread producer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::atomic_ref(descriptor.sequence) ^= 2;
  });
  std::string refusal;
  for (const Deadline end(std::chrono::seconds(20));
       !end.passed() && refusal.find("rewrote") == std::string::npos;) {
    try {
      (void)reader.read({Cell::State::offered, 0, 1});
    } catch (const Error& error) {
      refusal = error.what();
    }
  }
  CHECK(refusal == "it rewrote an entry that was being read");
}

}  // namespace
}  // namespace cudaring::frames
