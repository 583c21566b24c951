#include "gst/camera/source/connection.hpp"

namespace cudaring::camera {
namespace {

Location with_password(const ConnectionSettings& settings) {
  Location location(settings.uri);
  if (!settings.password.empty()) location.password = settings.password;
  return location;
}

}  // namespace

Connection::Connection(const ConnectionSettings& given, Outlet& outlet, Pacer::Seam start,
                       std::function<void()> on_news)
    : settings(given),
      location(with_password(given)),
      outlet_(outlet),
      ingest_(outlet, start),
      on_news_(std::move(on_news)) {}

void Connection::add(Track track, Sample sample, Pace pace) noexcept {
  if (track == Track::video) {
    is_recording_ = pace == Pace::recording;
    note_video();
  }
  guard([&] {
    threads.add_caller();
    ingest_.add(track, std::move(sample), pace);
  });
}

void Connection::note_video() {
  note_answer();
  if (first_video_ns_ == no_time) first_video_ns_ = now_ns();
}

void Connection::end() {
  {
    const Lock lock(mutex_);
    has_ended_ = true;
  }
  on_news_();
}

void Connection::give_up(CameraStatus failure) {
  failure.error = location.redact(std::move(failure.error));
  {
    const Lock lock(mutex_);
    if (!failure_) failure_ = std::move(failure);
  }
  on_news_();
}

void Connection::give_up_audio(const std::string& error) {
  if (!has_warned_.exchange(true))
    outlet_.warn("It is served without its audio: " + location.redact(error));
}

Connection::Progress Connection::progress() const {
  const Pacer& pacer = ingest_.pacer();
  const int64_t due_ns =
      is_recording_ ? pacer.video_due_ns() : 0;  // A gap in a file is no timeout.
  const Lock lock(mutex_);
  return {.failure = failure_,
          .has_ended = has_ended_,
          .is_recording = is_recording_,
          .heard_ns = std::max(heard_ns_.load(), due_ns),
          .first_video_ns = first_video_ns_,
          .picture_ns = ingest_.last_picture_ns(),
          .end = pacer.video_end(),
          .audio_lead_ns = pacer.audio_lead_ns()};
}

void Connection::close() {
  ingest_.stop();
  // Give them all their cores back. GStreamer may reuse them in the application's own pipeline.
  threads.keep_off({});
}

}  // namespace cudaring::camera
