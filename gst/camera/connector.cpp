#include "gst/camera/connector.hpp"

#include "gst/camera/source/source.hpp"

namespace cudaring::camera {
namespace {

using namespace std::chrono_literals;

constexpr Timeout retry_time = 500ms;

/// Some cameras lock an account after too many failed logins.
constexpr Timeout retry_time_after_refusal = 3s;

/// Longer than most cameras' keyframe interval. After this the camera is reported as broken.
constexpr Timeout keyframe_patience = 20s;

/// Reconnecting restarts the wait for a first keyframe, so it is the last resort.
constexpr Timeout first_keyframe_patience = 300s;

/// A still image has no duration, and would otherwise be decoded in a busy loop.
constexpr Timeout shortest_pass = 100ms;

Timeout age_of(int64_t time_ns) {
  return Timeout(now_ns() - time_ns);
}

}  // namespace

class Connector::Loop {
 public:
  Loop(ConnectionSettings settings, CameraRings& rings)
      : settings_(std::move(settings)), outlet_(rings) {}

  void run() {
    pthread_setname_np(pthread_self(), "cudaring-camera");
    try {
      for (Timeout pause{0}; sleep(Deadline(pause));) pause = connect_once();
    } catch (const std::exception& error) {
      outlet_.fail(Error(ErrorCode::system, error.what()));
    }
    const Lock lock(mutex_);
    has_ended_ = true;
    changed_.notify_all();
  }

  void stop() {
    outlet_.close();
    const Lock lock(mutex_);
    is_stopped_ = true;
    changed_.notify_all();
  }

  bool wait_until_ended(Deadline deadline) {
    const Lock lock(mutex_);
    while (!has_ended_ && !deadline.passed()) changed_.wait(mutex_, deadline);
    return has_ended_;
  }

 private:
  /// Runs one connection, or one pass through a file. Returns the delay before the next.
  Timeout connect_once() {
    const int64_t start_ns = now_ns();
    Connection connection(settings_, outlet_, std::exchange(pass_end_, {}), [this] { wake(); });
    std::unique_ptr<Source> source;
    try {
      source = make_source(connection, skips_audio_);
      source->start();
    } catch (const Error& error) {
      connection.give_up({State::broken, error.what()});
    }
    const std::optional<CameraStatus> failure = watch(connection, source.get());
    connection.close();
    outlet_.end_pictures();

    // If the camera refused the audio, retry without it. The connection after that asks again.
    const bool skipped_audio =
        std::exchange(skips_audio_, failure && source && source->audio_was_refused());
    if (skips_audio_ && !skipped_audio) {
      outlet_.warn("It is served without its audio, which it refuses: " + failure->error);
      return 0s;
    }
    if (!failure) return shortest_pass - age_of(start_ns);
    outlet_.report(*failure);  // Report now: destroying a stuck source can block.
    return failure->state == State::refused ? retry_time_after_refusal : retry_time;
  }

  /// Waits for the connection to fail, and returns why. Nothing at a file's end, or after stop().
  std::optional<CameraStatus> watch(Connection& connection, const Source* source) {
    const Timeout timeout = gst::from_seconds(settings_.timeout_s);
    CameraStatus no_keyframe{State::broken, "It sends video, but no keyframe that can be decoded"};
    bool has_reported = false;
    for (Timeout left{0}; wait_for_news(Deadline(std::min(left, GpuInterrupts::period)));) {
      connection.threads.keep_off(GpuInterrupts::of_this_machine().cores());
      const Connection::Progress progress = connection.progress();
      const bool has_pictures = progress.picture_ns != no_time;
      if (progress.failure) return progress.failure;
      if (progress.has_ended) {
        if (!has_pictures)
          return CameraStatus{State::broken, "It has no picture that can be decoded"};
        if (!progress.is_recording) return CameraStatus{State::absent, "It has ended its stream"};
        pass_end_ = progress.end;
        pass_end_.time_ns =
            std::max(pass_end_.time_ns, progress.first_video_ns + shortest_pass.count());
        // The sound of the last pictures is still to be played.
        if (const auto lead_ns = progress.audio_lead_ns)
          sleep(Deadline(-age_of(progress.end.time_ns + *lead_ns)));
        return std::nullopt;
      }
      left = timeout - age_of(progress.heard_ns);
      if (left <= 0s) return source->describe_silence();

      if (progress.first_video_ns == no_time) continue;
      const Timeout wait = age_of(std::max(progress.first_video_ns, progress.picture_ns));
      if (wait < std::max(timeout, keyframe_patience)) continue;
      if (has_pictures || wait > first_keyframe_patience) return no_keyframe;
      if (!std::exchange(has_reported, true)) outlet_.report(no_keyframe);
    }
    return std::nullopt;
  }

  void wake() {
    const Lock lock(mutex_);
    has_news_ = true;
    changed_.notify_all();
  }

  // These two give false after stop().

  bool wait_for_news(Deadline deadline) {
    const Lock lock(mutex_);
    while (!is_stopped_ && !std::exchange(has_news_, false) && !deadline.passed())
      changed_.wait(mutex_, deadline);
    return !is_stopped_;
  }

  bool sleep(Deadline deadline) {
    while (wait_for_news(deadline)) {
      if (deadline.passed()) return true;
    }
    return false;
  }

  const ConnectionSettings settings_;
  Outlet outlet_;

  // For the thread.
  Pacer::Seam pass_end_;
  bool skips_audio_ = false;

  Mutex mutex_;
  ConditionVariable changed_;
  bool has_news_ GUARDED_BY(mutex_) = false;
  bool is_stopped_ GUARDED_BY(mutex_) = false;
  bool has_ended_ GUARDED_BY(mutex_) = false;
};

Connector::Connector(const ConnectionSettings& settings, CameraRings& rings,
                     const Connector* previous)
    : loop_(std::make_shared<Loop>(settings, rings)),
      thread_([loop = loop_, before = previous ? previous->loop_ : nullptr]() mutable {
        if (before) std::exchange(before, {})->wait_until_ended(Deadline(retry_time));
        loop->run();
      }) {}

Connector::~Connector() {
  stop();
  wait_until_ended(Deadline(0s)) ? thread_.join() : thread_.detach();
}

void Connector::stop() {
  loop_->stop();
}

bool Connector::wait_until_ended(Deadline deadline) const {
  return loop_->wait_until_ended(deadline);
}

}  // namespace cudaring::camera
