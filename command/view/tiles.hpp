// Which tiles the page has, and their states.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <thread>

#include "base/mutex.hpp"
#include "base/survey.hpp"

namespace cudaring::command {

/// A ring of regions, such as `door.people`.
struct ModelRing {
  std::string name;  ///< Such as "people".
  std::string address;
  /// In another folder, it may be for another camera of the same name.
  bool is_beside = true;
  std::string problem;  ///< Why it does not answer, or empty.
};

/// A ring of frames.
struct Tile {
  std::string name;  ///< Printable, and unique on the page.
  std::string address;
  std::string video_address;  ///< A camera's packets, or empty.
  uint64_t stream_id = 0;
  std::vector<ModelRing> models;
  bool has_pictures = false;  ///< It has answered, and does not have tensors.

  std::string state;
  std::string problem;  ///< Why it has no live picture, or empty.
  uint32_t width = 0;
  uint32_t height = 0;
  std::optional<double> rate;
};

using Tiles = std::vector<Tile>;

/// Asks all rings for their statistics every second, on its own thread. It is not a consumer.
class TileSurvey {
 public:
  /// A place is a folder of rings, or one ring. It need not exist yet.
  explicit TileSurvey(std::vector<std::string> places);
  ~TileSurvey();

  struct Report {
    Tiles tiles;
    std::string problem;  ///< Why there are none.
  };
  /// A new object after each survey, and null before the first.
  [[nodiscard]] std::shared_ptr<const Report> latest() const;

 private:
  /// What has been seen of one socket.
  struct Ring {
    std::deque<RingAnswer> answers;  ///< The last few, and never none.
    /// The last that it gave. They say what kind of ring a dead one was.
    std::optional<ProducerStats> stats;
    unsigned surveys_without_packets = 0;
    Timeout last_pause{0};  ///< About how long its newest frame came after the one before.
  };

  void run();
  Report survey();
  [[nodiscard]] bool has_tile(const std::string& address, const Ring& ring) const;
  std::string find_video(const std::string& address, Ring& ring);
  void add_models(Tiles& tiles) const;

  const std::vector<std::string> places_;
  std::map<std::string, Ring> rings_;  // By address. Only the thread uses it.

  mutable Mutex mutex_;
  ConditionVariable stop_requested_;
  bool is_stopping_ GUARDED_BY(mutex_) = false;
  std::shared_ptr<const Report> latest_ GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace cudaring::command
