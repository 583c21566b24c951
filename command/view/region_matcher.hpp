#pragma once

#include <deque>
#include <map>

#include "view/picture.hpp"
#include "view/tiles.hpp"

namespace cudaring::command {

/// One model's regions for one picture, as fractions of its width and height.
struct ModelRegions {
  std::string model;  ///< Empty for those that came with the frame.
  std::vector<Region> regions;
};

struct MatchedPicture {
  Picture picture;
  std::vector<ModelRegions> models;
};

/// Holds one tile's pictures until its models' regions for them are known.
///
/// A model that sees every fifth frame settles five pictures at once, so sending each as soon as it
/// is settled would make the video jerk. Instead all are delayed by the longest recent wait.
class RegionMatcher {
 public:
  /// No picture waits longer than `latency`.
  explicit RegionMatcher(Timeout latency) : latency_(latency) {}

  /// Starts to read the tile's models, and stops reading any other.
  void follow(const Tile& tile);

  void push(Picture picture);
  /// The pictures that are due, in the order of push().
  std::vector<MatchedPicture> take_due();

  /// What is wrong with a model, or empty.
  [[nodiscard]] std::string note() const;

 private:
  struct Model {
    ModelRing ring;
    std::optional<PacketConsumer> consumer;  ///< None after an error, until the next follow().
    RegionTimeline timeline;
    bool has_results = false;
    bool is_foreign = false;  ///< Whether the last result was for another camera.
    Timeout lateness{0};      ///< Of the last result, if it missed its picture.
    std::string error;
  };

  void read_results(Model& model);
  [[nodiscard]] static bool is_awaited(const Model& model, const Picture& picture);
  bool is_due(const Picture& picture, int64_t now);
  MatchedPicture match(Picture picture);

  const Timeout latency_;
  const int64_t created_ns_ = now_ns();
  std::map<std::string, Model> models_;  // By address.
  std::deque<Picture> pictures_;
  uint64_t stream_id_ = 0;         // The tile's.
  uint64_t origin_stream_id_ = 0;  // Of its last picture. A relay's frames have another.
  Timeout delay_{0};
  int64_t last_call_ns_ = created_ns_;
  bool has_waited_ = false;         // The first picture has waited for longer than `delay_`.
  int64_t last_sent_ns_ = no_time;  // A capture time.
};

}  // namespace cudaring::command
