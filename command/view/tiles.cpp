#include "view/tiles.hpp"

#include <set>

#include "base/region_ring.hpp"
#include "os/thread.hpp"
#include "rings.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;

constexpr Timeout survey_interval = 1s;
/// A rate is measured over so many answers.
constexpr size_t kept_answers = 5;
/// A ring whose last frame is older is stalled, unless it is that slow or reports its own state.
constexpr Timeout stall_time = 3s;

/// The sockets in a folder, or else the ring `place` and those named `place.*`.
std::vector<std::string> sockets_at(const fs::path& place, std::error_code& error) {
  std::error_code absent;
  const bool is_folder = fs::is_directory(place, absent);
  const fs::path folder = is_folder ? place : place.parent_path();
  std::vector<std::string> addresses;
  for (const fs::path name : sockets_in(folder.empty() ? "." : folder, error)) {
    if (is_folder || name == place.filename() || name.stem() == place.filename())
      addresses.push_back((folder / name).lexically_normal());
  }
  return addresses;
}

/// "/run/door.people" gives "/run/door".
fs::path without_ending(fs::path address) {
  return address.replace_extension();
}

struct Condition {
  std::string state;
  std::string problem;
};

Condition condition_of(const RingAnswer& answer, Timeout last_pause) {
  if (answer.cause == ErrorCause::abandoned) return {"dead", "Its producer is gone"};
  if (answer.cause == ErrorCause::unresponsive) return {"frozen", "Its producer does not answer"};
  if (!answer.stats) return {"unknown", answer.error};

  const ProducerStats& stats = *answer.stats;
  if (stats.format == tensor_format) return {"tensors", "This ring has tensors, not pictures"};
  if (const std::string& state = stats.source_state; !state.empty()) {
    if (state == name_of(SourceState::live) || state == name_of(SourceState::overloaded))
      return {state};
    return {state, stats.source_error.empty() ? "Its source is " + state : stats.source_error};
  }
  const Timeout age(stats.last_frame_age_ns);
  if (stats.last_frame_age_ns == no_time) return {"waiting", "It has published no frame yet"};
  if (age > stall_time + last_pause)
    return {"stalled", fmt::format("Its last frame is {} s old", age / 1s)};
  return {std::string(name_of(SourceState::live))};
}

/// A tile has its socket's name, or its whole address if another folder has that name too.
void name_tiles(Tiles& tiles) {
  std::multiset<fs::path> names;
  for (const Tile& tile : tiles) names.insert(fs::path(tile.address).filename());
  for (Tile& tile : tiles) {
    const fs::path name = fs::path(tile.address).filename();
    tile.name = printable(names.count(name) == 1 ? name.native() : tile.address);
  }
  // So that camera-2 comes before camera-10.
  std::ranges::sort(tiles, [](const Tile& a, const Tile& b) {
    return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
}

}  // namespace

TileSurvey::TileSurvey(std::vector<std::string> places)
    : places_(std::move(places)), thread_(os::start_thread("cudaring-survey", [this] { run(); })) {}

TileSurvey::~TileSurvey() {
  Lock lock(mutex_);
  is_stopping_ = true;
  lock.unlock();
  stop_requested_.notify_all();
  thread_.join();
}

std::shared_ptr<const TileSurvey::Report> TileSurvey::latest() const {
  const Lock lock(mutex_);
  return latest_;
}

void TileSurvey::run() {
  for (;;) {
    const Deadline next(survey_interval);
    const auto report = std::make_shared<Report>();
    try {
      *report = survey();
    } catch (const std::exception& error) {
      report->problem = fmt::format("Cannot ask the rings for their state: {}", error.what());
    }
    const Lock lock(mutex_);
    latest_ = report;
    while (!is_stopping_ && !next.passed()) stop_requested_.wait(mutex_, next);
    if (is_stopping_) return;
  }
}

TileSurvey::Report TileSurvey::survey() {
  Report report;
  std::set<std::string> addresses;
  for (const std::string& place : places_) {
    std::error_code error;
    for (const std::string& address : sockets_at(place, error)) addresses.insert(address);
    report.problem += fmt::format("No cameras or rings of frames in {} yet{}. ", place,
                                  error ? ": " + error.message() : "");
    if (std::error_code absent; fs::is_socket(place, absent))
      report.problem += "It has packets or regions. Name its camera, or the folder. ";
  }
  std::erase_if(rings_, [&](const auto& ring) { return !addresses.contains(ring.first); });
  for (RingAnswer& answer : query_each({addresses.begin(), addresses.end()}, survey_interval)) {
    Ring& ring = rings_[answer.address];
    if (answer.stats && ring.stats && answer.stats->frames > ring.stats->frames)
      ring.last_pause = Timeout(std::max<int64_t>(ring.stats->last_frame_age_ns, 0));
    if (answer.stats) ring.stats = answer.stats;
    ring.answers.push_back(std::move(answer));
    if (ring.answers.size() > kept_answers) ring.answers.pop_front();
  }

  for (auto& [address, ring] : rings_) {
    if (!has_tile(address, ring)) continue;
    const auto [state, problem] = condition_of(ring.answers.back(), ring.last_pause);
    Tile& tile = report.tiles.emplace_back(Tile{.address = address,
                                                .video_address = find_video(address, ring),
                                                .state = state,
                                                .problem = problem});
    if (ring.stats) tile.stream_id = ring.stats->stream_id;
    tile.has_pictures = ring.stats && ring.stats->format != tensor_format;
    if (tile.has_pictures)
      std::tie(tile.width, tile.height) = std::pair(ring.stats->width, ring.stats->height);
    for (size_t i = 0; !tile.rate && i + 1 < ring.answers.size(); ++i)
      tile.rate = rate_between(ring.answers[i], ring.answers.back());
  }
  name_tiles(report.tiles);
  add_models(report.tiles);
  if (!report.tiles.empty()) report.problem.clear();
  return report;
}

/// A socket that has never answered is taken for frames, unless it is named as `door.video` is.
bool TileSurvey::has_tile(const std::string& address, const Ring& ring) const {
  if (ring.stats) return !has_packets(*ring.stats);
  return !fs::path(address).has_extension() || !rings_.contains(without_ending(address));
}

/// The ring with a camera's packets. A raw source has such a ring too, but publishes nothing in it.
std::string TileSurvey::find_video(const std::string& address, Ring& ring) {
  const auto video = rings_.find(address + ".video");
  if (video == rings_.end() || (ring.stats && !is_cameras_frames(*ring.stats))) return "";

  const std::optional<ProducerStats>& frames = ring.answers.back().stats;
  const std::optional<ProducerStats>& packets = video->second.answers.back().stats;
  if (frames && packets && frames->last_frame_age_ns != no_time) {
    const bool lacks_packets =
        packets->keyframes == 0 ||
        Timeout(packets->last_frame_age_ns) - stall_time > Timeout(frames->last_frame_age_ns);
    ring.surveys_without_packets = lacks_packets ? ring.surveys_without_packets + 1 : 0;
  }
  // One survey proves nothing: the camera may have started between the two rings' answers.
  return ring.surveys_without_packets > 1 ? "" : video->first;
}

/// A ring of regions belongs to the ring beside it, or else to those of its name in other folders.
void TileSurvey::add_models(Tiles& tiles) const {
  for (const auto& [address, ring] : rings_) {
    const std::string ending = fs::path(address).extension();
    if (!ring.stats || ring.stats->format != regions_media_type || ending.size() < 2) continue;
    const fs::path camera = without_ending(address);
    ModelRing model{printable(ending.substr(1)), address, rings_.contains(camera)};
    if (const RingAnswer& answer = ring.answers.back(); !answer.stats)
      model.problem = answer.cause == ErrorCause::abandoned ? "has died" : "does not answer";
    for (Tile& tile : tiles) {
      const fs::path its = tile.address;
      if (model.is_beside ? its == camera : its.filename() == camera.filename())
        tile.models.push_back(model);
    }
  }
}

}  // namespace cudaring::command
