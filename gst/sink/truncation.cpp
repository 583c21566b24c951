#include "gst/sink/truncation.hpp"

#include <gst/gst.h>

#include <bit>
#include <filesystem>
#include <fstream>

namespace cudaring::gst {
namespace {

/// Reads a few bytes at a time, anywhere in a file.
class MediaFile {
 public:
  explicit MediaFile(const std::string& path, uint64_t bytes)
      : size(bytes), stream_(path, std::ios::binary) {}

  /// Whatever lies past the end reads as zeros.
  std::string read(uint64_t offset, size_t count) {
    std::string bytes(count, '\0');
    stream_.clear();
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(bytes.data(), static_cast<std::streamsize>(count));
    return bytes;
  }

  uint64_t big_endian(uint64_t offset, size_t count) {
    uint64_t number = 0;
    for (const char byte : read(offset, count)) number = (number << 8) | static_cast<uint8_t>(byte);
    return number;
  }

  const uint64_t size;

 private:
  std::ifstream stream_;
};

/// An MP4 file is a series of boxes, each of which starts with its size and its type.
bool mp4_is_truncated(MediaFile& file) {
  constexpr uint64_t header_bytes = 8;
  std::string type;
  for (uint64_t at = 0; at + header_bytes <= file.size;) {
    type = file.read(at + 4, 4);
    uint64_t bytes = file.big_endian(at, 4);
    if (bytes == 1) bytes = file.big_endian(at + header_bytes, 8);
    if (bytes < header_bytes) return false;  // 0 means "up to the end".
    // Anything else may be a vendor's trailer, which players ignore.
    if (bytes > file.size - at) return type == "mdat" || type == "moof" || type == "moov";
    at += bytes;
  }
  return type == "moof";  // A fragment's index, without its media.
}

/// A Matroska file is a tree of elements, each of which starts with its ID and its size. A file
/// that was written as a stream leaves the outer sizes unknown.
bool matroska_is_truncated(MediaFile& file) {
  constexpr uint64_t segment_id = 0x18538067;
  // A number's first 1 bit tells its length.
  const auto length_at = [&](uint64_t offset) -> size_t {
    return std::countl_zero(static_cast<uint8_t>(file.big_endian(offset, 1))) + 1;
  };
  for (uint64_t at = 0; at < file.size;) {
    const size_t id_length = length_at(at);
    if (id_length > 4) return false;
    if (at + id_length >= file.size) return true;
    const size_t size_length = length_at(at + id_length);
    if (size_length > 8) return false;

    const uint64_t id = file.big_endian(at, id_length);
    const uint64_t unknown = (uint64_t{1} << (7 * size_length)) - 1;
    const uint64_t bytes = file.big_endian(at + id_length, size_length) & unknown;
    at += id_length + size_length + (bytes == unknown ? 0 : bytes);
    if (at > file.size) return true;
    if (id == segment_id && bytes != unknown) break;
  }
  return false;
}

/// An AVI file is a series of RIFF chunks, of up to 1 GiB each.
bool avi_is_truncated(MediaFile& file) {
  for (uint64_t at = 0; file.read(at, 4) == "RIFF";) {
    const uint32_t bytes = GST_READ_UINT32_LE(file.read(at + 4, 4).c_str());
    if (bytes == UINT32_MAX) return false;  // It was written as a stream.
    at += uint64_t{8} + bytes;
    if (at > file.size) return true;
  }
  return false;
}

/// Whether the file starts with MPEG-TS packets of that size, whose sync byte is at `first`.
bool has_ts_packets(MediaFile& file, uint64_t first, uint64_t packet_bytes) {
  constexpr uint64_t sync_byte = 0x47;
  for (uint64_t packet = 0; packet < 4; ++packet) {
    if (file.big_endian(first + (packet * packet_bytes), 1) != sync_byte) return false;
  }
  return true;
}

}  // namespace

bool is_truncated(const std::string& path) {
  std::error_code not_regular;
  const uint64_t size = std::filesystem::file_size(path, not_regular);
  if (not_regular) return false;
  MediaFile file(path, size);
  if (file.read(4, 4) == "ftyp") return mp4_is_truncated(file);
  if (file.read(0, 4) == "\x1a\x45\xdf\xa3") return matroska_is_truncated(file);
  if (file.read(8, 4) == "AVI ") return avi_is_truncated(file);
  if (has_ts_packets(file, 0, 188)) return size % 188 != 0;
  return has_ts_packets(file, 4, 192) && size % 192 != 0;  // M2TS, as from a camcorder.
}

}  // namespace cudaring::gst
