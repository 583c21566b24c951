// What reads a camera's bytes, against random ones. The sanitizers' builds judge these too.
#include <doctest/doctest.h>

#include <random>

#include "gst/camera/ingest/bitstream_parser.hpp"
#include "gst/camera/source/picture_assembler.hpp"
#include "gst/camera/source/rtp_sequencer.hpp"

namespace cudaring::camera {
namespace {

ByteVector random_unit(std::mt19937& random, unsigned first_byte) {
  ByteVector unit{std::byte(first_byte)};
  // Small Exp-Golomb codes have many ones, and start codes need zeros.
  for (size_t left = random() % 60; left > 0; --left) {
    const uint32_t bits = random();
    unit.push_back(std::byte(bits % 16 == 0 ? 0 : bits >> 8 | bits >> 16));
  }
  unit.push_back(std::byte{0x80});
  return unit;
}

}  // namespace

TEST_CASE("an edited SPS reads as before, but for its edits") {
  std::mt19937 random(1);
  int valid = 0;
  int wrong = 0;
  for (int run = 0; run < 10'000; ++run) {
    const Codec codec = run % 2 == 0 ? Codec::h264 : Codec::h265;
    const std::optional<Sps> before =
        read_sps(codec, random_unit(random, codec == Codec::h264 ? 0x67 : 0x42));
    if (!before) continue;
    ++valid;
    const Sps edited = read_sps(codec, before->unit, {true, true}).value_or(Sps());
    const Sps after = read_sps(codec, edited.unit).value_or(Sps());
    const auto kept = [](const Sps& sps) {
      return std::tuple(sps.id, sps.references, sps.full_range, sps.poc_type, sps.poc_bits,
                        sps.interlaced);
    };
    wrong +=
        int(kept(after) != kept(*before) || after.crop != Crop() || after.unit != edited.unit ||
            after.max_reorder != (before->interlaced ? before->max_reorder : 0));
  }
  CHECK(valid > 1000);
  CHECK(wrong == 0);
}

TEST_CASE("random payloads give only pictures that start with a first slice") {
  std::mt19937 random(2);
  for (const Codec codec : {Codec::h264, Codec::h265}) {
    BitstreamParser parser(codec);
    int parsed = 0;
    int wrong = 0;
    PictureAssembler assembler(codec, false, [&](const PictureAssembler::Picture& picture) {
      const std::vector<Bytes> units = split_units(picture.bytes);
      const auto slice = std::ranges::find_if(
          units, [&](Bytes unit) { return role_of(codec, unit) != UnitRole::prefix; });
      wrong += int(slice == units.end() || role_of(codec, *slice) != UnitRole::first_slice);
      parsed += int(parser.parse(picture.bytes).has_value());
    });
    for (int count = 0; count < 100'000; ++count) {
      const ByteVector payload = random_unit(random, random() % 128);
      assembler.push({Bytes(payload).first(random() % 8 == 0 ? random() % 3 : payload.size()),
                      random() % 2 == 0});
    }
    CHECK(parsed > 100);
    CHECK(wrong == 0);
  }
}

TEST_CASE(
    "a marker ends a picture only once it has proved right, and never after it has proved wrong") {
  int pictures = 0;
  PictureAssembler assembler(Codec::h264, false,
                             [&](const PictureAssembler::Picture&) { ++pictures; });
  const auto push = [&](std::string_view unit) {
    assembler.push({std::as_bytes(std::span(unit)), true});
    return pictures;
  };
  constexpr std::string_view keyframe = "\x65\x88";
  constexpr std::string_view first_slice = "\x41\x9a";
  constexpr std::string_view later_slice = "\x41\x1a";
  CHECK(push(keyframe) == 0);
  CHECK(push(first_slice) == 1);
  CHECK(push(first_slice) == 2);
  CHECK(push(first_slice) == 4);
  CHECK(push(first_slice) == 5);
  CHECK(push(later_slice) == 5);
  for (int count = 0; count < 10; ++count) CHECK(push(first_slice) == 5 + count);
}

TEST_CASE("markers are proved from a keyframe of any kind, and from no other picture") {
  struct Stream {
    Codec codec;
    std::vector<std::string_view> keyframe;
    std::string_view other;
  };
  const std::vector<Stream> streams = {
      {Codec::h264, {"\x41\x88"}, "\x41\x9a"},                          // A plain I picture.
      {Codec::h264, {"\x06\x06\x01\x40\x80", "\x41\x9a"}, "\x41\x9a"},  // A recovery point.
      {Codec::h265, {"\x2a\x01\x80"}, "\x02\x01\x80"},                  // CRA.
      {Codec::h265, {"\x4e\x01\x06\x01\x40\x80", "\x02\x01\x80"}, "\x02\x01\x80"},
  };
  for (const Stream& stream : streams) {
    int pictures = 0;
    PictureAssembler assembler(stream.codec, false,
                               [&](const PictureAssembler::Picture&) { ++pictures; });
    const auto push = [&](std::string_view unit) {
      assembler.push({std::as_bytes(std::span(unit)), true});
    };
    for (int count = 0; count < 10; ++count) push(stream.other);
    CHECK(pictures == 9);
    for (const std::string_view unit : stream.keyframe) push(unit);
    for (int count = 0; count < 3; ++count) push(stream.other);
    CHECK(pictures == 14);
  }
}

TEST_CASE("datagrams are put in order, and a missing one is waited for 200 ms") {
  std::string passed;
  RtpSequencer sequencer(Transport::udp, [&](const RtpSequencer::Packet& packet, bool after_gap) {
    passed += (after_gap ? " gap " : " ") + std::to_string(packet.sequence);
  });
  const auto push = [&](uint16_t sequence, int64_t arrival_ms) {
    sequencer.push({.sequence = sequence, .arrival_ns = arrival_ms * 1'000'000});
    return std::exchange(passed, "");
  };
  CHECK(push(65535, 0) == " 65535");
  CHECK(push(1, 0).empty());
  CHECK(push(0, 100) == " 0 1");
  CHECK(push(0, 100).empty());
  CHECK(push(3, 100).empty());
  CHECK(push(4, 301) == " gap 3 4");
  CHECK(push(30000, 301) == " gap 30000");
}

}  // namespace cudaring::camera
