#include "view/region_matcher.hpp"

namespace cudaring::command {
namespace {

/// The delay shrinks by this part of the time that passes, so the video runs that much faster.
constexpr int catch_up_ratio = 10;
constexpr size_t most_waiting_pictures = 1024;
constexpr int most_results_at_once = 256;

std::vector<Region> as_fractions(RegionResult result) {
  for (Region& region : result.regions) {
    region.x /= result.width;
    region.width /= result.width;
    region.y /= result.height;
    region.height /= result.height;
  }
  return std::move(result.regions);
}

}  // namespace

void RegionMatcher::follow(const Tile& tile) {
  const std::vector<ModelRing>& rings = tile.models;
  stream_id_ = tile.stream_id;
  std::erase_if(models_, [&](const auto& model) {
    return std::ranges::find(rings, model.first, &ModelRing::address) == rings.end();
  });
  for (const ModelRing& ring : rings) {
    Model& model = models_[ring.address];
    model.ring = ring;
    if (model.consumer) continue;
    // The first pictures may be a whole GOP old, but the page shows only the newest of those.
    model.consumer.emplace(PacketConsumerOptions{.address = ring.address,
                                                 .name = viewer_name,
                                                 .rewind = latency_ + RegionTimeline::default_hold,
                                                 .connection_timeout = forever,
                                                 .reconnect = Reconnect::always});
  }
}

void RegionMatcher::push(Picture picture) {
  origin_stream_id_ = picture.key.origin.stream_id;
  pictures_.push_back(std::move(picture));
}

std::vector<MatchedPicture> RegionMatcher::take_due() {
  for (auto& [address, model] : models_) read_results(model);
  const int64_t now = now_ns();
  const Timeout elapsed(now - std::exchange(last_call_ns_, now));
  delay_ = std::max(delay_ - (elapsed / catch_up_ratio), Timeout(0));

  std::vector<MatchedPicture> due;
  for (; !pictures_.empty() && is_due(pictures_.front(), now); pictures_.pop_front()) {
    due.push_back(match(std::move(pictures_.front())));
    has_waited_ = false;
  }
  return due;
}

void RegionMatcher::read_results(Model& model) try {
  Packet packet;
  for (int count = 0; count < most_results_at_once && model.consumer &&
                      model.consumer->next(packet, Timeout(0)) == Status::ok;
       ++count) {
    std::optional<RegionResult> result = result_in(packet);
    if (!result) continue;
    model.has_results = true;
    const uint64_t seen = result->origin.stream_id;
    model.is_foreign = !model.ring.is_beside && seen != stream_id_ && seen != origin_stream_id_;
    if (model.is_foreign) continue;
    const Timeout age(packet.publish_time_ns() - result->capture_time_ns);
    model.lateness = result->capture_time_ns <= last_sent_ns_ && age > latency_ ? age : Timeout(0);
    model.error.clear();
    model.timeline.add(std::move(*result));
  }
} catch (const Error& error) {
  model.error = error.what();
  model.consumer.reset();
}

bool RegionMatcher::is_awaited(const Model& model, const Picture& picture) {
  if (!model.consumer || !model.ring.problem.empty() || model.is_foreign) return false;
  const bool has_left = model.has_results && !model.consumer->stats().connected;
  return !has_left && !model.timeline.is_settled(picture.key);
}

bool RegionMatcher::is_due(const Picture& picture, int64_t now) {
  const Timeout age(now - picture.publish_time_ns);
  if (pictures_.size() > most_waiting_pictures) return true;
  if (age < delay_) return false;
  const auto awaits = [&](const auto& model) { return is_awaited(model.second, picture); };
  if (age < latency_ && std::ranges::any_of(models_, awaits)) {
    has_waited_ = true;
    return false;
  }
  if (has_waited_) delay_ = std::max(delay_, std::min({age, latency_, Timeout(now - created_ns_)}));
  return true;
}

MatchedPicture RegionMatcher::match(Picture picture) {
  std::vector<ModelRegions> found;
  if (!picture.own_regions.regions.empty())
    found.push_back({"", as_fractions(std::move(picture.own_regions))});
  for (auto& [address, model] : models_) {
    found.push_back({model.ring.name, model.timeline.regions_of(picture.key, 1, 1)});
    // By the picture before, since B-frames that are shown before this one may follow it.
    model.timeline.forget_before(std::min(last_sent_ns_, picture.key.capture_time_ns));
  }
  last_sent_ns_ = picture.key.capture_time_ns;
  return {std::move(picture), std::move(found)};
}

std::string RegionMatcher::note() const {
  for (const auto& [address, model] : models_) {
    const std::string& name = model.ring.name;
    if (!model.error.empty()) return fmt::format("No boxes from {}: {}", name, model.error);
    if (!model.ring.problem.empty()) return fmt::format("{} {}", name, model.ring.problem);
    if (model.lateness > Timeout(0)) {
      return fmt::format(
          "{}'s boxes come {:.1f} s after capture, so they lag or are missing. Raise --latency",
          name, std::chrono::duration<double>(model.lateness).count());
    }
  }
  return "";
}

}  // namespace cudaring::command
