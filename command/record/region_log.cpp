#include "record/region_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "packets/packet_times.hpp"
#include "region_lines.hpp"

namespace cudaring::command {
namespace {

using namespace std::chrono_literals;

/// How long B-frames are waited for, unless a picture's DTS shows that they take longer.
constexpr Timeout longest_reordering = 2s;

/// How much two processes' conversions of one time may differ.
constexpr Timeout clock_error = 1ms;

/// How long after the last picture's capture its result may come.
constexpr Timeout longest_model_delay = 5s;

/// Even for a clip from the past, reading the results takes a moment.
constexpr Timeout least_final_wait = 500ms;

/// The capture time that the picture's decoded frame has. For a camera, that is the packet's. In a
/// file's pipeline nothing has one, so each ring uses the time of publication, and a frame is
/// published when it is due.
int64_t capture_time_of_frame(const Packet& video) {
  const FrameInfo& info = video.info();
  return info.capture_time_ns == video.publish_time_ns() ? info.present_time_ns
                                                         : info.capture_time_ns;
}

}  // namespace

void remove_old_regions(const std::string& video_path) {
  const std::string path = regions_path_for(video_path);
  std::string start(region_file_start.size(), '\0');
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path).read(start.data(), std::ssize(start));
  if (start == region_file_start) std::filesystem::remove(path, ignored);
}

RegionLog::Model::Model(const std::string& address, Timeout rewind)
    : name(model_at(address)), reader(address, rewind) {}

RegionLog::RegionLog(const std::vector<std::string>& addresses, Timeout rewind) {
  for (const std::string& address : addresses) models_.emplace_back(address, rewind);
}

RegionLog::~RegionLog() {
  for (const File& file : files_) {
    if (file.fd >= 0) close(file.fd);
  }
}

void RegionLog::start_file(const std::string& video_path, const Packet& first, bool overwrite) {
  File& file = files_.emplace_back(File{regions_path_for(video_path)});
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (overwrite ? O_TRUNC : O_EXCL);
  file.fd = open(file.path.c_str(), flags, 0666);
  if (file.fd < 0) error_ = fmt::format("Cannot create {}: {}", file.path, explain_errno(errno));

  std::vector<std::string> names;
  for (const Model& model : models_) names.push_back(model.name);
  const std::string video = std::filesystem::path(video_path).filename();
  append(file, header_line(video, capture_time_of_frame(first), names));
}

void RegionLog::add_picture(const Packet& video, int64_t clip_time_ns) {
  const FrameInfo& info = video.info();
  const int64_t capture_time_ns = capture_time_of_frame(video);
  pictures_[capture_time_ns] = {files_.size() - 1, clip_time_ns, info.present_time_ns};

  const int64_t reordering_ns = std::max(packets::decode_lead_of(info), longest_reordering.count());
  const auto after = pictures_.upper_bound(capture_time_ns - reordering_ns);
  if (after != pictures_.begin()) settled_ns_ = std::max(settled_ns_, std::prev(after)->first);
}

int64_t RegionLog::last_capture_ns() const {
  return pictures_.empty() ? no_time : pictures_.rbegin()->first;
}

void RegionLog::catch_up() {
  for (Model& model : models_) model.reader.catch_up();
  write_results();
}

void RegionLog::finish(const std::function<bool()>& is_interrupted) {
  const int64_t earliest_end_ns = now_ns() + least_final_wait.count();
  const int64_t latest_end_ns = std::min(last_capture_ns(), now_ns()) + longest_model_delay.count();
  const auto may_still_send = [&](const Model& model) {
    return model.reader.may_still_send(last_capture_ns());
  };
  for (bool waits = true; waits; catch_up()) {
    waits = std::ranges::any_of(models_, may_still_send) &&
            (now_ns() < earliest_end_ns || (now_ns() < latest_end_ns && !is_interrupted()));
    if (waits) std::this_thread::sleep_for(10ms);
  }
  settled_ns_ = INT64_MAX;
  write_results();
}

/// The usual spacing of the pictures around that one.
int64_t RegionLog::period_near(Pictures::const_iterator picture) const {
  constexpr int reach = 4;
  const std::ranges::subrange around(std::ranges::prev(picture, reach, pictures_.begin()),
                                     std::ranges::next(picture, reach + 1, pictures_.end()));
  return usual_spacing(std::views::keys(around));
}

/// A camera's picture has the very capture time of its result. Other producers' times differ a
/// little, as do a sub-stream's. Unless `is_exact`, this takes the nearest within half a period.
auto RegionLog::picture_at(int64_t capture_time_ns, bool is_exact) const
    -> const Pictures::value_type* {
  if (pictures_.empty()) return nullptr;
  const auto distance = [&](auto picture) { return std::abs(picture->first - capture_time_ns); };
  auto nearest = pictures_.lower_bound(capture_time_ns);
  if (nearest == pictures_.end() ||
      (nearest != pictures_.begin() && distance(std::prev(nearest)) < distance(nearest))) {
    --nearest;
  }
  const int64_t tolerance_ns = is_exact ? clock_error.count() : period_near(nearest) / 2;
  return distance(nearest) <= tolerance_ns ? &*nearest : nullptr;
}

void RegionLog::write_results() {
  for (Model& model : models_) {
    for (auto& waiting = model.reader.waiting; !waiting.empty(); waiting.pop_front()) {
      const RegionResult& result = waiting.front();
      const bool is_exact = pictures_.contains(result.capture_time_ns);
      if (!is_exact && result.capture_time_ns > settled_ns_) break;
      model.has_exact_times |= is_exact;
      const auto* const found = picture_at(result.capture_time_ns, model.has_exact_times);
      if (!found) continue;
      const auto& [capture_time_ns, picture] = *found;
      if (append(files_[picture.file], result_line(picture.clip_time_ns, model.name, result))) {
        ++model.results;
        model.coverage.add(picture.present_time_ns + (result.capture_time_ns - capture_time_ns));
      }
    }
  }
}

/// After an error, the file ends with its last whole line.
bool RegionLog::append(File& file, std::string_view line) {
  if (file.fd < 0) return false;
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(file.fd, rest.data(), rest.size());
    if (written < 0) {
      error_ = fmt::format("{} is cut short: {}", file.path, explain_errno(errno));
      std::ignore = ftruncate(file.fd, file.bytes);
      close(std::exchange(file.fd, -1));
      return false;
    }
    rest.remove_prefix(written);
  }
  file.bytes += std::ssize(line);
  return true;
}

}  // namespace cudaring::command
