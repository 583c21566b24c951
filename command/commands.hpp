// The subcommands. Each returns its exit status: 0 for success, and 1 otherwise.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cudaring/fields.hpp"

namespace cudaring::command {

using namespace std::chrono_literals;

/// For the commands that ask many rings for their stats.
struct SurveyOptions {
  std::vector<std::string> places;  ///< Sockets, and folders of them.
  Timeout timeout = 500ms;
  bool json = false;
};

struct TopOptions : SurveyOptions {
  TopOptions() { timeout = 2s; }
  bool once = false;
  Timeout interval = 1s;
};

/// Where an HTTP server listens.
struct ListenAddress {
  std::string host;
  uint16_t port = 0;  ///< 0 is any free port.
};

struct MetricsOptions : SurveyOptions {
  ListenAddress listen;  ///< With no host, the metrics are printed once.
};

struct ViewOptions {
  std::vector<std::string> places;  ///< Sockets, and folders of them.
  ListenAddress listen{"127.0.0.1"};
  std::vector<std::string> allowed_hosts;
  Timeout latency = 1s;  ///< The longest that a picture waits for its regions.
};

struct CheckOptions {
  std::string address;
  Timeout timeout = 2s;
  std::optional<Timeout> max_age;
  std::optional<std::string> consumer;
  std::optional<Timeout> max_idle;
};

struct SnapshotOptions {
  std::string address;
  std::string file;
  Timeout timeout = 5s;
  std::optional<Timeout> ago;
};

struct CatOptions {
  enum class Format : uint8_t { automatic, matroska, raw };

  std::string address;
  Format format = Format::automatic;
  Timeout timeout = 5s;
  Timeout rewind{0};
  bool lossless = false;
};

struct ServeOptions {
  std::vector<std::string> cameras;  ///< Each as NAME=URI. With no `folder`, one TOML file.
  std::optional<std::string> folder;
  std::optional<Timeout> history;
  std::optional<Timeout> max_delay;
  std::optional<std::string> password_env;
  std::optional<std::string> password_file;
  bool only_check = false;
};

struct RecordOptions {
  std::string address;
  std::string file;
  Timeout before = 10s;
  Timeout after = 10s;
  bool overwrite = false;
  std::vector<std::string> regions;  ///< The models' names, or the paths of their rings.
  std::function<void(const Fields&)> on_report;  ///< For --json.
  int64_t asked_ns = now_ns();                   ///< `before` and `after` count from here.
  bool is_in_the_past = false;                   ///< `asked_ns` is from --at.
};

int list(const SurveyOptions& options);
int top(const TopOptions& options);
int metrics(const MetricsOptions& options);
int view(const ViewOptions& options);
int check(const CheckOptions& options);
int snapshot(const SnapshotOptions& options);
int cat(const CatOptions& options);
int doctor();

// These are in a module that is loaded on demand, so that the others run without GStreamer.
extern "C" {
CUDARING_API int cudaring_serve(const ServeOptions& options);
CUDARING_API int cudaring_record(const RecordOptions& options);
}

}  // namespace cudaring::command
