// `cudaring record`: a clip from a camera's rings of packets.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "base/deadline.hpp"
#include "commands.hpp"
#include "record/mp4_file.hpp"
#include "record/read_ahead.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;

constexpr Timeout longest_clip = 3600s;
constexpr Timeout poll_time = 100ms;

/// How much later than its picture a camera's sound may come.
constexpr Timeout sound_delay = 500ms;

volatile std::sig_atomic_t interrupted = 0;

/// One line, which is redrawn on a terminal and repeated now and then in a log.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void show(const std::string& text) {
    if (!next_.passed()) return;
    next_ = Deadline(is_terminal_ ? poll_time : 5s);
    clear();
    fmt::print(stderr, "{}{}", printable(text), is_terminal_ ? "" : "\n");
  }

  void clear() const {
    if (is_terminal_) std::fputs("\r\x1b[K", stderr);
  }

 private:
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Deadline next_{0s};
};

/// The video leads. The sound is written up to each picture, and a change of either's format starts
/// another file at the next keyframe.
class Recording {
 public:
  Recording(const RecordOptions& options, const std::string& video_address,
            std::string sound_address)
      : options_(options),
        end_ns_(options.asked_ns + options.after.count()),
        sound_address_(std::move(sound_address)),
        video_({.address = video_address,
                .rewind = options.before + Timeout(now_ns() - options.asked_ns),
                .duration = options.before + options.after,
                .reconnect = Reconnect::always}) {}

  /// False if there was no video.
  bool run() {
    load_gstreamer();
    for (Status status = Status::ok;
         status != Status::ended && (interrupted == 0 || video_.oldest());) {
      Packet packet;
      status = video_.next(packet, poll_time);
      if (packet) write(packet);
      progress_.show(fmt::format("Recording: {:.1f} s so far, {:.1f} s to go",
                                 double(file_ ? file_->length_ns() : 0) / 1e9,
                                 double(std::max<int64_t>(end_ns_ - now_ns(), 0)) / 1e9));
    }
    if (!file_) return false;
    write_sound_until(last_ns_, Deadline(sound_delay));
    finish_file();
    return true;
  }

 private:
  /// Loading can take longer than the rings keep their packets, so they are read meanwhile.
  void load_gstreamer() {
    const auto loading = std::async(std::launch::async, [] { gst_init(nullptr, nullptr); });
    do {
      video_.catch_up();
      if (const Packet first = video_.oldest()) join_sound(first.info().present_time_ns);
      if (sound_) sound_->catch_up();
    } while (loading.wait_for(poll_time) == std::future_status::timeout);
  }

  void join_sound(int64_t start_ns) {
    if (sound_ || sound_address_.empty()) return;
    sound_.emplace(
        PacketConsumerOptions{.address = sound_address_,
                              .rewind = std::max(Timeout(now_ns() - start_ns), Timeout(0)),
                              .connection_timeout = forever,
                              .reconnect = Reconnect::always});
  }

  void write(const Packet& video) {
    last_ns_ = std::max(last_ns_, video.info().present_time_ns);
    write_sound_until(last_ns_, Deadline(0s));
    const bool sound_is_stuck = next_sound_ && next_sound_.info().present_time_ns <= last_ns_;
    if (video.keyframe() && (!file_ || !file_->takes_video(video) || sound_is_stuck))
      start_file(video);
    if (file_ && file_->takes_video(video)) file_->write_video(video);
  }

  /// Stops early at a packet that the file does not take.
  void write_sound_until(int64_t time_ns, Deadline patience) {
    while (file_ && peek_sound(patience) && next_sound_.info().present_time_ns <= time_ns &&
           file_->takes_sound(next_sound_)) {
      file_->write_sound(std::exchange(next_sound_, {}));
    }
  }

  bool peek_sound(Deadline patience) {
    if (!next_sound_ && sound_) sound_->next(next_sound_, patience.remaining());
    return bool(next_sound_);
  }

  void start_file(const Packet& video) {
    const int64_t start_ns = video.info().present_time_ns;
    if (file_) finish_file();
    join_sound(start_ns);
    for (const Deadline patience(sound_delay);
         peek_sound(patience) && next_sound_.info().present_time_ns < start_ns;)
      next_sound_ = {};

    fs::path path = options_.file;
    if (++files_ > 1)
      path.replace_filename(
          fmt::format("{}-{}{}", path.stem().string(), files_, path.extension().string()));
    // The keyframe may lie before an outage, and an outage has nothing to index.
    const Timeout longest = std::clamp<Timeout>(Timeout(end_ns_ - start_ns), 0s,
                                                options_.before + options_.after + 60s) +
                            5s;
    file_.emplace(Mp4File::Options{path, options_.overwrite, longest}, video, next_sound_);
  }

  void finish_file() {
    file_->finish();
    progress_.clear();
    say(fmt::format("Saved {}: {:.1f} s, {}", file_->path(), double(file_->length_ns()) / 1e9,
                    mebibytes(fs::file_size(file_->path()))));
    file_.reset();
  }

  const RecordOptions& options_;
  const int64_t end_ns_;
  const std::string sound_address_;  // Empty if there is no such ring.
  ReadAhead video_;
  std::optional<ReadAhead> sound_;  // It joins at the time of the first picture.
  Packet next_sound_;
  int64_t last_ns_ = 0;  // Of the video.
  std::optional<Mp4File> file_;
  unsigned files_ = 0;
  ProgressLine progress_;
};

void check_request(const RecordOptions& options) {
  const Timeout length = options.before + options.after;
  if (length == 0s || length > longest_clip) {
    fail(ErrorCode::limit,
         "--before and --after have to add up to more than 0, and to at most {} s",
         longest_clip / 1s);
  }
  if (!options.overwrite && fs::exists(options.file)) {
    fail(ErrorCode::invalid_argument, "{} exists. Choose another name, or add --force",
         options.file);
  }
}

}  // namespace

int cudaring_record(const RecordOptions& options) {
  check_request(options);
  const bool is_camera = fs::is_socket(options.address + ".video");
  const std::string video_address = options.address + (is_camera ? ".video" : "");
  const std::string sound_address = fs::path(video_address).extension() == ".video"
                                        ? fs::path(video_address).replace_extension(".audio")
                                        : "";
  const Fields stats = query_all_stats(video_address);
  if (stats.get<std::string>("kind") != "packets") {
    fail(ErrorCode::incompatible, "{0} has frames, and there is no {0}.video with their packets",
         options.address);
  }

  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the file's size is then an error like a full disk.
  for (const int number : {SIGHUP, SIGINT, SIGTERM})
    std::signal(number, [](int) { interrupted = 1; });
  if (Recording(options, video_address, fs::is_socket(sound_address) ? sound_address : "").run())
    return 0;
  const auto error = stats.get<std::string>("source_error");
  fail(ErrorCode::no_producer, "{} has had no video, so there is no file{}", video_address,
       error.empty() ? "" : ". " + error);
}

}  // namespace cudaring::command
