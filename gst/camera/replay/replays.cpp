#include "gst/camera/replay/replays.hpp"

#include <thread>

namespace cudaring::camera {

/// Counts one replay, for its camera and for the process.
class Replays::Ticket {
 public:
  explicit Ticket(std::shared_ptr<Census> census) : census_(std::move(census)) {
    ++in_process;
    const Lock lock(census_->mutex);
    ++census_->running;
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    --in_process;
    const Lock lock(census_->mutex);
    --census_->running;
    census_->fallen.notify_all();
  }

  static inline std::atomic<unsigned> in_process = 0;

 private:
  const std::shared_ptr<Census> census_;
};

Replays::~Replays() {
  close();
  const Lock lock(census_->mutex);
  while (census_->running > 0) census_->fallen.wait(census_->mutex);
}

void Replays::start(const ReplayRequest& request, const Settings& settings,
                    Ref<GstCudaContext> context, int device) {
  auto ticket = std::make_unique<Ticket>(census_);
  check_limit("the number of replays", Ticket::in_process, most, "replays");
  auto replay = std::make_unique<Replay>(request, camera_, settings, std::move(context), device);
  std::thread([replay = std::move(replay), ticket = std::move(ticket)]() mutable {
    pthread_setname_np(pthread_self(), "cudaring-replay");
    replay->run();
    replay.reset();  // Before the ticket, which keeps the camera waiting.
  }).detach();
}

}  // namespace cudaring::camera
