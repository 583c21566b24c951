#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

namespace cudaring::gst {

/// Reads a few bytes at a time, anywhere in a file. It keeps the file open, so what happens to the
/// path later does not matter. Anything but a readable, regular file counts as empty.
class MediaFile {
 public:
  explicit MediaFile(const std::string& path) {
    std::error_code absent;
    if (std::filesystem::is_regular_file(path, absent))
      file_.reset(std::fopen(path.c_str(), "rbe"));
  }

  /// The present size. The file may still be growing.
  [[nodiscard]] uint64_t size() const {
    struct stat status = {};
    return file_ && fstat(fileno(file_.get()), &status) == 0 ? status.st_size : 0;
  }

  /// Fewer bytes, or none, if the file ends first.
  [[nodiscard]] std::string read(uint64_t offset, size_t count) const {
    std::string bytes(count, '\0');
    const ssize_t got =
        file_ ? pread(fileno(file_.get()), bytes.data(), count, static_cast<off_t>(offset)) : 0;
    bytes.resize(got > 0 ? got : 0);
    return bytes;
  }

  /// Whatever lies past the end reads as zeros.
  [[nodiscard]] uint64_t big_endian(uint64_t offset, size_t count) const {
    std::string bytes = read(offset, count);
    bytes.resize(count);
    uint64_t number = 0;
    for (const char byte : bytes) number = (number << 8) | static_cast<uint8_t>(byte);
    return number;
  }

  [[nodiscard]] uint64_t little_endian(uint64_t offset, size_t count) const {
    return __builtin_bswap64(big_endian(offset, count)) >> (64 - (8 * count));
  }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { (void)std::fclose(file); }
  };
  std::unique_ptr<std::FILE, Closer> file_;
};

}  // namespace cudaring::gst
