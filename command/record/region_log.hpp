#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <map>

#include "record/coverage.hpp"
#include "record/region_reader.hpp"

namespace cudaring::command {

/// "event.jsonl" for "event.mp4".
inline std::string regions_path_for(std::filesystem::path video) {
  return video.replace_extension(".jsonl");
}

/// Deletes the regions beside a clip that has been overwritten. Any other file of that name stays.
void remove_old_regions(const std::string& video_path);

/// Writes the results of some models beside each of a recording's files. A result gets the time of
/// its picture in that file, and is left out if no file has the picture. It writes as the results
/// come, so a recording that is killed has them too. No failure here stops the video.
class RegionLog {
 public:
  struct Model {
    Model(const std::string& address, Timeout rewind);

    const std::string name;
    RegionReader reader;
    bool has_exact_times = false;  ///< Whether a result has had the very time of a picture.
    uint64_t results = 0;          ///< That were written.
    Coverage coverage;             ///< Their times, on the clock of the video's `present_time_ns`.
  };

  /// @param rewind How long ago the recording's first picture may have been captured.
  RegionLog(const std::vector<std::string>& addresses, Timeout rewind);
  RegionLog(const RegionLog&) = delete;
  RegionLog& operator=(const RegionLog&) = delete;
  ~RegionLog();

  /// Starts the file for a clip that has just been created, with `first` as its first picture.
  void start_file(const std::string& video_path, const Packet& first, bool overwrite);

  /// Notes a picture of the newest clip, and its time there.
  void add_picture(const Packet& video, int64_t clip_time_ns);

  /// Reads the models' rings, and writes the results whose pictures are known. It never blocks.
  void catch_up();

  /// Waits a few seconds at most for the results of the last pictures, and writes the rest.
  /// @param is_interrupted Ends the wait early.
  void finish(const std::function<bool()>& is_interrupted);

  [[nodiscard]] const std::list<Model>& models() const { return models_; }

  /// Why a file is missing or cut short. Empty if none is.
  [[nodiscard]] const std::string& error() const { return error_; }

 private:
  struct File {
    std::string path;
    int fd = -1;  ///< -1 after an error.
    off_t bytes = 0;
  };
  struct Picture {
    size_t file;
    int64_t clip_time_ns;
    int64_t present_time_ns;
  };
  using Pictures = std::map<int64_t, Picture>;  ///< By capture time.

  [[nodiscard]] int64_t last_capture_ns() const;
  [[nodiscard]] int64_t period_near(Pictures::const_iterator picture) const;
  [[nodiscard]] const Pictures::value_type* picture_at(int64_t capture_time_ns,
                                                       bool is_exact) const;
  void write_results();
  bool append(File& file, std::string_view line);

  std::list<Model> models_;
  std::vector<File> files_;
  Pictures pictures_;
  int64_t settled_ns_ = INT64_MIN;  // Every picture captured up to this one has come.
  std::string error_;
};

}  // namespace cudaring::command
