// `cudaring snapshot`: a ring's last frame, or a camera's earlier one, as a picture file.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>

#include "base/fail.hpp"
#include "commands.hpp"
#include "cudaring/consumer.hpp"
#include "image.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;

using Encoder = std::string (*)(const RgbImage&);

Encoder encoder_for(const fs::path& file) {
  const std::string ending = file.extension();
  const auto is = [&](const char* wanted) { return strcasecmp(ending.c_str(), wanted) == 0; };
  if (is(".png")) return encode_png;
  if (is(".jpg") || is(".jpeg"))
    return [](const RgbImage& image) { return encode_jpeg(image, 90); };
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
  const RgbImage image = to_image(frame);
  replace_file(options.file, encode(image));
  say(fmt::format("Saved {}: {}x{}, {} old", options.file, image.width, image.height,
                  seconds(now_ns() - frame.info().capture_time_ns)));
  return 0;
}

}  // namespace cudaring::command
