#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "batch/followed_ring.hpp"

namespace cudaring::batch {

/// A Batcher's rings, in order: those of a list, or those that are in a folder now. Not
/// thread-safe.
class RingSet {
 public:
  /// Throws if the addresses cannot be used.
  RingSet(const BatcherOptions& options, std::shared_ptr<const link::WaitGroup> group,
          int64_t now_ns);

  [[nodiscard]] const std::vector<std::unique_ptr<FollowedRing>>& all() const { return rings_; }

  /// Rescans the folder, if there is one. Appends an event for each ring that has disappeared.
  void rescan(int64_t now_ns, std::vector<BatcherEvent>& events);

  /// Marks a frame as one that has been in a batch. A relay passes the mark on with the origin.
  void mark_as_batched(Frame& frame) const;

  /// Whether the frame was made from a frame with this Batcher's mark. All Batchers of one folder
  /// share a mark, so that two models do not feed each other either.
  [[nodiscard]] bool is_own_output(const Frame& frame) const;

  void clear() { rings_.clear(); }

 private:
  std::unique_ptr<FollowedRing> follow(const std::string& address, int64_t now_ns);
  [[nodiscard]] std::pair<std::filesystem::path, std::string> split_folder() const;
  [[nodiscard]] std::vector<std::string> list_sockets(const std::filesystem::path& folder,
                                                      const std::string& pattern,
                                                      std::error_code& error) const;

  const std::string folder_;
  const std::filesystem::path start_folder_ = std::filesystem::current_path();
  const ConsumerOptions consumer_options_;
  const std::shared_ptr<const link::WaitGroup> group_;
  uint32_t last_tag_ = 0;
  uint32_t mark_;  // Never 0.
  std::vector<std::unique_ptr<FollowedRing>> rings_;
  const int64_t created_ns_;
  bool reported_empty_ = false;
};

}  // namespace cudaring::batch
