#include "gst/camera/supervisor.hpp"

#include "gst/gobject/properties.hpp"

namespace cudaring::gst {
namespace {

using namespace std::chrono_literals;

constexpr Timeout retry_time = 500ms;

/// Some cameras lock an account that is tried too often.
constexpr Timeout retry_time_after_refusal = 3s;

/// More than any camera leaves between keyframes by default.
constexpr Timeout picture_patience = 20s;

Timeout age_of(int64_t time_ns) {
  return Timeout(now_ns() - time_ns);
}

int64_t paced_ns_of(const Ref<GstElement>& sink) {
  g_autoptr(GstStructure) stats = nullptr;
  g_object_get(sink.get(), "ring-stats", &stats, nullptr);
  gint64 paced_ns = 0;
  gst_structure_get_int64(stats, "paced_ns", &paced_ns);
  return paced_ns;
}

}  // namespace

CameraSupervisor::CameraSupervisor(GstElement* camera, CameraSinks sinks, CameraSource source,
                                   Report report)
    : camera_(camera),
      sinks_(std::move(sinks)),
      report_(std::move(report)),
      source_(std::move(source)),
      thread_([this] { never_throw([&] { run(); }); }) {}

CameraSupervisor::~CameraSupervisor() {
  {
    const Lock lock(mutex_);
    source_.reset();
  }
  wake();
  thread_.join();
}

void CameraSupervisor::switch_to(const CameraSource& source) {
  const Lock lock(mutex_);
  source_ = source;
  changed_.notify_all();
}

void CameraSupervisor::run() {
  pthread_setname_np(pthread_self(), "cudaring-camera");
  while (true) {
    Lock lock(mutex_);
    if (!source_) return;
    const CameraSource source = *source_;
    lock.unlock();

    const std::optional<Trouble> trouble = attend(source);
    if (!trouble) continue;
    const Deadline retry(trouble->state == "refused" ? retry_time_after_refusal : retry_time);
    while (!retry.passed() && wait(source, retry)) {
    }
  }
}

/// Runs one connection. There is no trouble if a file has ended, or the source is no longer wanted.
std::optional<Trouble> CameraSupervisor::attend(const CameraSource& source) {
  const CameraConnection connection(camera_, sinks_, source, std::exchange(file_end_ns_, 0),
                                    [this] { wake(); });
  std::optional<Trouble> trouble = watch(connection, source);
  // The report comes before the disconnection, which a stuck source holds up.
  if (trouble) {
    is_live_ = false;
    report_(trouble->state, trouble->error);
  }
  return trouble;
}

/// Waits until the connection is of no more use.
std::optional<Trouble> CameraSupervisor::watch(const CameraConnection& connection,
                                               const CameraSource& source) {
  const Timeout timeout = from_seconds(source.timeout_s);
  int64_t excused_ns = no_time;   // When this end was last seen to hold the camera up.
  int64_t starting_ns = no_time;  // When the decoder was last seen at work on its first picture.
  for (Timeout left = timeout; wait(source, Deadline(left));) {
    const CameraConnection::Progress progress = connection.progress();
    const bool has_pictures = progress.picture_ns != no_time;
    if (progress.trouble) return progress.trouble;
    if (has_pictures && !std::exchange(is_live_, true)) report_("live", "");
    if (progress.ended) {
      if (connection.is_live()) return Trouble{"absent", "It has ended its stream"};
      if (!has_pictures) return Trouble{"broken", "It has no picture that can be decoded"};
      // A still picture lasts no time, and would be decoded flat out.
      for (const Deadline rest(100ms - age_of(progress.video_ns));
           !rest.passed() && wait(source, rest);) {
      }
      file_end_ns_ = progress.end_ns;
      return std::nullopt;
    }

    // The time that a decoder takes to set itself up is not the camera's silence.
    if (!has_pictures && !progress.is_loading && connection.is_decoding()) starting_ns = now_ns();
    const auto silence = [&] {
      return age_of(std::max({progress.data_ns, progress.picture_ns, excused_ns, starting_ns}));
    };
    const bool is_silent = silence() >= timeout;
    const bool is_blind = progress.video_ns != no_time &&
                          age_of(std::max({progress.video_ns, progress.picture_ns, excused_ns})) >=
                              std::max(timeout, picture_patience);
    if ((is_silent || is_blind) && (progress.is_loading || is_paced())) {
      excused_ns = now_ns();
    } else if (is_silent) {
      return Trouble{"silent", fmt::format("It has sent no video for {} s", source.timeout_s)};
    } else if (is_blind) {
      return Trouble{"broken", "It sends video, but no keyframe that can be decoded"};
    }
    left = timeout - silence();
  }
  is_live_ = false;
  return std::nullopt;
}

/// Whether a sink waits for a lossless consumer just now, which makes the time that it has waited
/// grow.
bool CameraSupervisor::is_paced() const {
  const auto total = [&] {
    return paced_ns_of(sinks_.pictures) + paced_ns_of(sinks_.video) + paced_ns_of(sinks_.audio);
  };
  const int64_t before_ns = total();
  return total() > before_ns;
}

/// Waits for news or the deadline. False once that source is no longer wanted.
bool CameraSupervisor::wait(const CameraSource& source, Deadline deadline) {
  const Lock lock(mutex_);
  while (source_ == source && !std::exchange(has_news_, false) && !deadline.passed())
    changed_.wait(mutex_, deadline);
  return source_ == source;
}

void CameraSupervisor::wake() {
  const Lock lock(mutex_);
  has_news_ = true;
  changed_.notify_all();
}

}  // namespace cudaring::gst
