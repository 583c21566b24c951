// The names of the fields are those of the NUT specification, version 3.
#include "cat/nut.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cat/writer.hpp"

namespace cudaring::command {
namespace {

constexpr uint64_t main_startcode = 0x4e4d7a561f5f04ad;
constexpr uint64_t stream_startcode = 0x4e5311405bf2f9db;
constexpr uint64_t syncpoint_startcode = 0x4e4be4adeeca4569;
constexpr uint64_t info_startcode = 0x4e49ab68b596ba78;

constexpr uint64_t flag_key = 1;
constexpr uint64_t flag_coded_pts = 8;
constexpr uint64_t flag_size_msb = 32;
constexpr uint64_t flag_checksum = 64;
constexpr uint64_t flag_coded = 4096;

constexpr uint64_t ticks_a_second = 90000;
constexpr uint64_t msb_pts_shift = 7;

/// Encodes each number with 7 bits a byte, highest first. A set top bit means that more follow.
std::string varints(std::initializer_list<uint64_t> numbers) {
  std::string bytes;
  for (const uint64_t number : numbers) {
    for (int shift = 63; shift > 0; shift -= 7) {
      if (number >> shift != 0) bytes += static_cast<char>(0x80 | (number >> shift));
    }
    bytes += static_cast<char>(number & 0x7f);
  }
  return bytes;
}

std::string with_length(const std::string& bytes) {
  return varints({bytes.size()}) + bytes;
}

std::string big_endian(uint64_t number, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

std::string with_checksum(const std::string& bytes) {
  constexpr uint32_t polynomial = 0x04c11db7;
  uint32_t crc = 0;
  for (const unsigned char byte : bytes) {
    crc ^= uint32_t{byte} << 24;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1) ^ (crc >> 31 != 0 ? polynomial : 0);
  }
  return bytes + big_endian(crc, 4);
}

std::string nut_packet(uint64_t startcode, const std::string& fields) {
  const std::string body = with_checksum(fields);
  return big_endian(startcode, 8) + varints({body.size()}) + body;
}

uint64_t ticks_of(double seconds) {
  return std::llround(std::max(seconds, 0.0) * ticks_a_second);
}

}  // namespace

NutStream::NutStream(Video video)
    : video_(std::move(video)),
      meter_([this](Fraction rate) { put_headers(rate); },
             [this](const Picture& picture) { put_picture(picture); }) {}

void NutStream::write(Picture picture, std::string_view caps) {
  const double dts = picture.dts;
  meter_.add(std::move(picture), dts, caps);
}

void NutStream::put_headers(Fraction rate) {
  using namespace std::string_view_literals;
  // NUT stores no DTS. ffmpeg derives it from this many pictures of reordering, or more if it must.
  const uint64_t decode_delay = video_.has_b_frames ? 2 : 0;
  put("nut/multimedia container\0"sv);
  put(nut_packet(main_startcode,
                 // version, stream_count, max_distance, time_base_count, and that time base.
                 varints({3, 1, 65536, 1, 1, ticks_a_second}) +
                     // One run of 255 frame codes, by which each frame brings its own flags: the
                     // flags, the number of fields, pts, mul, stream, size, reserved, and count.
                     varints({flag_coded, 6, 0, 1, 0, 0, 0, 255}) +
                     // header_count_minus1.
                     varints({0})));
  put(nut_packet(stream_startcode,
                 // stream_id, stream_class, and fourcc.
                 varints({0, 0}) + with_length(video_.fourcc) +
                     // time_base_id, msb_pts_shift, max_pts_distance, decode_delay, stream_flags,
                     // and the length of codec_specific_data.
                     varints({0, msb_pts_shift, ticks_a_second, decode_delay, 0, 0}) +
                     // A size of 0 is not allowed. The last is colorspace_type.
                     varints({std::max(video_.width, 1U), std::max(video_.height, 1U),
                              video_.pixel_aspect.numerator, video_.pixel_aspect.denominator, 0})));
  constexpr uint64_t type_utf8 = 2;  // The signed number -1, as NUT codes it.
  put(nut_packet(info_startcode,
                 // stream_id_plus1, chapter_id, chapter_start, chapter_len, and count.
                 varints({1, 0, 0, 0, 1}) + with_length("r_frame_rate") + varints({type_utf8}) +
                     with_length(fmt::format("{}/{}", rate.numerator, rate.denominator))));
}

void NutStream::put_picture(const Picture& picture) {
  const auto& [bytes, pts, dts, keyframe] = picture;
  // A syncpoint ahead of every picture satisfies max_distance, whatever the picture's size.
  if (keyframe || keyframe_position_ == 0) keyframe_position_ = position_;
  const uint64_t back_ptr_div16 = (position_ - keyframe_position_) / 16;
  const uint64_t flags = flag_coded_pts | flag_size_msb | flag_checksum | (keyframe ? flag_key : 0);
  constexpr uint64_t frame_code = 0;
  put(nut_packet(syncpoint_startcode, varints({ticks_of(dts), back_ptr_div16})) +
      with_checksum(
          varints({frame_code, flags, ticks_of(pts) + (1 << msb_pts_shift), bytes.size()})));
  put(bytes);
}

void NutStream::put(std::string_view bytes) {
  write_out(bytes);
  position_ += bytes.size();
}

}  // namespace cudaring::command
