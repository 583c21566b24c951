// `cudaring serve`: keeps the cameras that are running in line with the configuration.
#include <malloc.h>

#include <csignal>
#include <future>

#include "base/deadline.hpp"
#include "base/fail.hpp"
#include "serve/running_camera.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

using Cameras = std::map<std::string, std::unique_ptr<RunningCamera>>;

constexpr timespec time_between_repairs{.tv_sec = 1};
constexpr unsigned seconds_to_end_rings = 2;
constexpr unsigned seconds_to_disconnect = 1;

/// Each connection has new threads, and each of malloc's arenas keeps the most that its threads
/// ever needed. With the default of eight arenas a core, memory grows over hundreds of outages.
constexpr int malloc_arenas = 2;

/// What is freed between the blocks in use stays resident, until malloc is told to give it back.
constexpr std::chrono::seconds time_between_trims{10};

class Server {
 public:
  /// @throws Error If any camera's rings cannot start, as when another server has them.
  explicit Server(Configuration configuration) : configuration_(std::move(configuration)) {
    for (const auto& [name, properties] : configuration_.cameras) start(name, properties);
  }

  /// Ends those of all cameras together. The futures' destructors wait for that.
  void end_rings() {
    std::vector<std::future<void>> ends;
    for (const auto& [name, camera] : running_)
      ends.push_back(std::async(std::launch::async, &RunningCamera::end_rings, camera.get()));
  }

  void change_to(Configuration configuration) {
    configuration_ = std::move(configuration);
    start_errors_.clear();
    repair();
  }

  /// Brings the running cameras in line with the configuration, and starts those that are missing.
  void repair() {
    change_or_stop_cameras();
    std::erase_if(running_, [](const auto& entry) { return !entry.second; });
    for (const auto& [name, properties] : configuration_.cameras) {
      try {
        if (!running_.contains(name)) start(name, properties);
      } catch (const Error& error) {
        if (std::exchange(start_errors_[name], error.what()) != error.what()) say(error.what());
      }
    }
  }

  [[nodiscard]] std::string summary() const {
    const size_t count = configuration_.cameras.size();
    return fmt::format("{} camera{} in {}", count, count == 1 ? "" : "s",
                       configuration_.folder.string());
  }

 private:
  /// Leaves null in place of each camera that has failed, gone or changed too much. They all
  /// disconnect together.
  void change_or_stop_cameras() {
    std::vector<std::future<void>> changes;
    for (auto& entry : running_) {
      std::unique_ptr<RunningCamera>& camera = entry.second;
      const auto wanted = configuration_.cameras.find(entry.first);
      const bool may_stay = wanted != configuration_.cameras.end() && !camera->has_failed();
      if (may_stay && camera->properties() == wanted->second) continue;
      changes.push_back(std::async(std::launch::async, [&camera, wanted, may_stay] {
        if (!may_stay || !camera->change_to(wanted->second)) camera.reset();
      }));
    }
  }

  void start(const std::string& name, const Properties& properties) {
    std::error_code error;
    std::filesystem::create_directories(configuration_.folder, error);
    if (error)
      fail(ErrorCode::address, "Cannot make the folder {}: {}", configuration_.folder.string(),
           error.message());
    auto camera = std::make_unique<RunningCamera>(name, properties, contexts_);
    running_[name] = std::move(camera);
  }

  Configuration configuration_;
  CudaContexts contexts_;
  Cameras running_;
  std::map<std::string, std::string> start_errors_;  // So that each is logged once.
};

void reload(Server& server, const ServeOptions& options) try {
  server.change_to(configuration_from(options));
  say("Reloaded: " + server.summary());
} catch (const std::exception& error) {
  say(std::string("Not reloaded, so nothing changes. ") + error.what());
}

/// Call it before there are threads, which inherit the mask.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // The reader of the log may go away.
  return signals;
}

/// Has the process exit after that time, whatever it is doing. This replaces an earlier limit.
template <int Status>
void exit_after(unsigned seconds) {
  std::signal(SIGALRM, [](int) { std::_Exit(Status); });
  alarm(seconds);
}

}  // namespace

int cudaring_serve(const ServeOptions& options) {
  const sigset_t signals = block_signals();
  mallopt(M_ARENA_MAX, malloc_arenas);
  gst_init(nullptr, nullptr);
  Configuration configuration = configuration_from(options);
  if (options.only_check) {
    for (const auto& [name, properties] : configuration.cameras)
      print(printable(std::get<std::string>(properties.at("address"))) + "\n");
    return 0;
  }

  Server server(std::move(configuration));
  say("Serving " + server.summary());
  Deadline trim(time_between_trims);
  for (int number = 0; number != SIGINT && number != SIGTERM;) {
    number = sigtimedwait(&signals, nullptr, &time_between_repairs);
    if (number == SIGHUP) reload(server, options);
    if (number < 0) server.repair();
    if (trim.passed()) {
      malloc_trim(0);
      trim = Deadline(time_between_trims);
    }
  }

  // The rings go first. A source may be stuck, and decoders that close keep the GPU's driver busy.
  exit_after<1>(seconds_to_end_rings);
  server.end_rings();
  exit_after<0>(seconds_to_disconnect);
  server.change_to({});
  return 0;
}

}  // namespace cudaring::command
