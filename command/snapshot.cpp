// `cudaring snapshot`: a ring's last frame, or a camera's earlier one, as a picture file.
#include <fcntl.h>
#include <png.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>

#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "commands.hpp"
#include "cudaring/batch.hpp"
#include "cudaring/consumer.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;

/// Encodes rows of RGB pixels as an image file.
using Encoder = std::string (*)(const std::byte* pixels, uint32_t width, uint32_t height);

std::string encode_png(const std::byte* pixels, uint32_t width, uint32_t height) {
  png_image image{
      .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels, 0, nullptr) == 0) {
    fail(ErrorCode::system, "Cannot encode the PNG: {}", image.message);
  }
  file.resize(size);
  return file;
}

std::string encode_jpeg(const std::byte* pixels, uint32_t width, uint32_t height) {
  constexpr int quality = 90;
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned long size = tjBufSize(int(width), int(height), TJSAMP_420);
  std::string file(size, '\0');
  auto* out = reinterpret_cast<unsigned char*>(file.data());
  if (tjCompress2(encoder.get(), reinterpret_cast<const unsigned char*>(pixels), int(width), 0,
                  int(height), TJPF_RGB, &out, &size, TJSAMP_420, quality, TJFLAG_NOREALLOC) != 0) {
    fail(ErrorCode::system, "Cannot encode the JPEG: {}", tjGetErrorStr2(encoder.get()));
  }
  file.resize(size);
  return file;
}

Encoder encoder_for(const fs::path& file) {
  const std::string ending = file.extension();
  const auto is = [&](const char* wanted) { return strcasecmp(ending.c_str(), wanted) == 0; };
  if (is(".png")) return encode_png;
  if (is(".jpg") || is(".jpeg")) return encode_jpeg;
  fail(ErrorCode::invalid_argument, "The file's name has to end in .png, .jpg or .jpeg, and is {}",
       file.string());
}

/// Copies the owner, group, ACL and mode of `path`, whose stat is `old`, to `file`. If the group or
/// the ACL cannot be set, the group gets no access.
void copy_permissions(const fs::path& path, const struct stat& old, int file) {
  // Only root can give a file away, but anyone can choose one of their own groups.
  bool is_same =
      fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, geteuid(), old.st_gid) == 0;
  const char* const name = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  if (const ssize_t size = getxattr(path.c_str(), name, list.data(), list.size()); size > 0) {
    is_same = is_same && fsetxattr(file, name, list.data(), size, 0) == 0;
  } else {
    fremovexattr(file, name);  // It may have inherited the folder's default ACL.
  }
  fchmod(file, old.st_mode & (is_same ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

/// Replaces the file atomically, so a reader such as a web server gets the old picture or the new.
void replace_file(const fs::path& path, const std::string& contents) {
  const fs::path draft = path.parent_path() / fmt::format(".cudaring-{}.part", getpid());
  std::remove(draft.c_str());  // A killed process with the same PID may have left it.
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  const int fd = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, exists ? 0600 : 0666);
  if (FILE* const file = fd < 0 ? nullptr : fdopen(fd, "wb")) {
    if (exists) copy_permissions(path, old, fd);
    const bool is_whole = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
    if (std::fclose(file) == 0 && is_whole && std::rename(draft.c_str(), path.c_str()) == 0) return;
  }
  const int error = errno;
  std::remove(draft.c_str());
  fail(ErrorCode::system, "Cannot write {}: {}", path.string(), explain_errno(error));
}

/// The size with square pixels. As in ffplay the height stays, unless the width would be too large.
std::pair<uint32_t, uint32_t> shown_size(const Frame& frame) {
  const double width = frame.layout().width * pixel_aspect_of(frame.info().caps).value();
  const double scale = std::min(limits::dimension / width, 1.0);
  const auto pixels = [&](double length) {
    return uint32_t(std::max(std::round(length * scale), 1.0));
  };
  return {pixels(width), pixels(frame.layout().height)};
}

Frame last_frame(const SnapshotOptions& options) {
  Consumer consumer({.address = options.address,
                     .delivery = Delivery::latest,
                     .max_held = 1,
                     .connection_timeout = options.timeout},
                    {{"join", "last"}});
  Frame frame;
  if (consumer.next(frame, options.timeout) != Status::ok) {
    const std::string source = source_of(query_stats(options.address, SurveyOptions().timeout));
    fail(ErrorCode::no_producer, "{} has published no frame{}", options.address,
         source.empty() ? "" : ". Its source is " + source);
  }
  return frame;
}

}  // namespace

int snapshot(const SnapshotOptions& options) {
  const Encoder encode = encoder_for(options.file);
  Frame frame =
      options.ago ? frame_at(options.address, std::max<int64_t>(now_ns() - options.ago->count(), 0),
                             options.timeout)
                  : last_frame(options);
  const auto [width, height] = shown_size(frame);
  const Batch batch = to_tensor(std::array{&frame}, {.width = width,
                                                     .height = height,
                                                     .fit = Fit::stretch,
                                                     .dtype = DataType::uint8,
                                                     .layout = TensorLayout::nhwc,
                                                     .interpolation = Interpolation::antialias});
  const BatchTensor pixels = batch.tensor().copy_to(Memory::host);
  replace_file(options.file, encode(pixels.read_on(), width, height));
  say(fmt::format("Saved {}: {}x{}, {} old", options.file, width, height,
                  seconds(now_ns() - frame.info().capture_time_ns)));
  return 0;
}

}  // namespace cudaring::command
