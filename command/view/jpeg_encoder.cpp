#include "view/jpeg_encoder.hpp"

#include "base/records.hpp"
#include "image.hpp"
#include "os/thread.hpp"

namespace cudaring::command {
namespace {

/// Not the consumer's `max_fps`, which goes by capture times. A producer's may stand still.
constexpr Timeout least_jpeg_interval = Timeout(std::chrono::seconds(1)) / 15;
constexpr int jpeg_quality = 80;

}  // namespace

JpegEncoder::JpegEncoder(std::string address, uint32_t longest_side)
    : address_(std::move(address)),
      longest_side_(longest_side),
      thread_(os::start_thread("cudaring-jpeg", [this] { run(); })) {}

JpegEncoder::~JpegEncoder() {
  Lock lock(mutex_);
  is_stopping_ = true;
  if (consumer_) consumer_->interrupt();
  lock.unlock();
  stop_requested_.notify_all();
  thread_.join();
}

JpegEncoder::Latest JpegEncoder::latest() const {
  const Lock lock(mutex_);
  return latest_;
}

void JpegEncoder::run() {
  do {
    try {
      encode_until_stopped();
    } catch (const std::exception& error) {
      const Lock lock(mutex_);
      latest_.error = error.what();
    }
  } while (pause(std::chrono::seconds(2)));
}

void JpegEncoder::encode_until_stopped() {
  Consumer consumer({.address = address_,
                     .name = viewer_name,
                     .delivery = Delivery::latest,
                     .max_held = 1,
                     .connection_timeout = forever,
                     .reconnect = Reconnect::always,
                     .join = Join::last});
  const auto expose = [this](Consumer* exposed) {
    const Lock lock(mutex_);
    consumer_ = exposed;
    if (is_stopping_ && consumer_) consumer_->interrupt();
  };
  expose(&consumer);
  const ScopeExit hide([&] { expose(nullptr); });

  for (Frame frame; consumer.next(frame) == Status::ok;) {
    const Deadline next(least_jpeg_interval);
    // All encoders share a stream. A wait on it would let one frozen producer stop them all.
    while (frame.progress() == Progress::pending) {
      if (!pause(std::chrono::milliseconds(2))) return;
    }
    if (frame.progress() == Progress::unfinished) continue;
    const auto picture = std::make_shared<Picture>(picture_of(frame));
    Lock lock(mutex_);
    latest_ = {picture};
    lock.unlock();
    if (!pause(next.remaining())) return;
  }
}

Picture JpegEncoder::picture_of(Frame& frame) const {
  Picture picture{.key = {frame.info().capture_time_ns, frame.origin()},
                  .publish_time_ns = frame.publish_time_ns(),
                  .own_regions = {.width = frame.layout().width,
                                  .height = frame.layout().height,
                                  .regions = frame.regions()}};
  const RgbImage image = to_image(frame, longest_side_);
  frame.release();
  const auto file = std::make_shared<std::string>(encode_jpeg(image, jpeg_quality));
  picture.data = bytes_of(*file);
  picture.owner = file;
  return picture;
}

bool JpegEncoder::pause(Timeout time) {
  const Deadline end(time);
  const Lock lock(mutex_);
  while (!is_stopping_ && !end.passed()) stop_requested_.wait(mutex_, end);
  return !is_stopping_;
}

}  // namespace cudaring::command
