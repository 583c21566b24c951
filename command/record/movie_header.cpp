// The boxes are those of ISO/IEC 14496-12, 8.2.2, 8.3.2 and 8.4.2.
#include "record/movie_header.hpp"

#include <cstring>
#include <utility>

namespace cudaring::command {
namespace {

using Box = std::span<uint8_t>;

constexpr int64_t seconds_from_1904_to_1970 = 2'082'844'800;

/// Stores a big-endian number at any alignment. GStreamer's macros use a misaligned pointer.
void put(uint8_t* at, uint32_t number) {
  number = GUINT32_TO_BE(number);
  std::memcpy(at, &number, sizeof number);
}

/// In version 1 of a header box, its two times and its duration have 8 bytes each and not 4.
size_t time_bytes(Box header) {
  return header[0] == 1 ? 8 : 4;
}

/// Calls `visit(type, contents)` for each box, and for those within a movie and its tracks.
void each_box(Box boxes, const auto& visit) {
  while (boxes.size() > 8) {
    uint32_t size = 0;
    std::memcpy(&size, boxes.data(), sizeof size);
    size = GUINT32_FROM_BE(size);
    if (size < 8 || size > boxes.size()) return;
    const std::string_view type(reinterpret_cast<const char*>(&boxes[4]), 4);
    const Box contents = boxes.subspan(8, size - 8);
    if (type == "moov" || type == "trak" || type == "mdia") each_box(contents, visit);
    visit(type, contents);
    boxes = boxes.subspan(size);
  }
}

void write_matrix(Box track_header, camera::Orientation orientation) {
  constexpr int32_t one = 1 << 16;
  constexpr std::array<int32_t, 4> cosines{one, 0, -one, 0};
  const int32_t cosine = cosines.at(orientation.quarter_turns);
  const int32_t sine = cosines.at((orientation.quarter_turns + 3) % 4);
  const int32_t mirror = orientation.mirrored ? -1 : 1;
  uint8_t* const matrix = &track_header[28 + (3 * time_bytes(track_header))];
  put(matrix, mirror * cosine);
  put(matrix + 4, mirror * sine);
  put(matrix + 12, -sine);
  put(matrix + 16, cosine);
}

}  // namespace

void MovieHeader::apply_to(std::span<uint8_t> moov) const {
  bool is_first_track = true;
  each_box(moov, [&](std::string_view type, Box contents) {
    if (type != "mvhd" && type != "tkhd" && type != "mdhd") return;
    const auto time_s = uint64_t(creation_time_s + seconds_from_1904_to_1970);
    if (time_bytes(contents) == 8) put(&contents[4], time_s >> 32);
    put(&contents[time_bytes(contents)], uint32_t(time_s));
    if (type == "tkhd" && std::exchange(is_first_track, false)) write_matrix(contents, orientation);
  });
}

}  // namespace cudaring::command
