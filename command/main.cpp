// The command line of `cudaring`.
#include <fcntl.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <csignal>

#include "base/fail.hpp"
#include "commands.hpp"
#include "gstreamer_module.hpp"
#include "json.hpp"
#include "text.hpp"
#include "times.hpp"

namespace cudaring::command {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int misuse_status = 2;

enum class Zero : uint8_t { refused, allowed };

/// Adds an option that takes seconds. `Target` is a Timeout, whose value is shown as the default,
/// or an optional Timeout.
template <class Target>
CLI::Option* add_seconds(CLI::App& command, const std::string& name, Target& target,
                         std::string help, Zero zero = Zero::refused) {
  if constexpr (std::is_same_v<Target, Timeout>) {
    help += fmt::format(" (default {})", Seconds(target).count());
  }
  const auto store = [name, zero, &target](const std::string& text) {
    constexpr double longest = 1e9;
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);  // CLI11 would read 1,5 as 15.
    if (text.empty() || *end != 0 || std::isnan(value) || value < 0 || value > longest ||
        (value == 0 && zero == Zero::refused)) {
      throw CLI::ValidationError(fmt::format("{} needs a number of seconds {}, not {}", name,
                                             zero == Zero::refused ? "above 0" : "from 0 up",
                                             text));
    }
    target = std::chrono::ceil<Timeout>(Seconds(value));
  };
  return command.add_option_function<std::string>(name, store, std::move(help))
      ->type_name("SECONDS")
      ->take_last();
}

CLI::Option* add_text(CLI::App& command, const std::string& name, const char* type,
                      std::optional<std::string>& target, const std::string& help) {
  return command
      .add_option_function<std::string>(
          name, [&target](const std::string& text) { target = text; }, help)
      ->type_name(type);
}

template <class Options>
int call_in_gstreamer_module(const char* function, const Options& options) {
  return gstreamer_function<int(const Options&)>(function)(options);
}

/// Runs a command, once the parser has filled in its options.
using Action = std::function<int()>;

Action describe_serve(CLI::App& command) {
  const auto options = std::make_shared<ServeOptions>();
  command
      .add_option("CAMERAS", options->cameras, "A TOML file, or with --dir any number of NAME=URI")
      ->required();
  CLI::Option* const folder =
      add_text(command, "--dir", "FOLDER", options->folder, "Where the rings go");
  add_seconds(command, "--history", options->history,
              "How much video and audio is kept (default 15)", Zero::allowed)
      ->needs(folder);
  add_seconds(command, "--max-delay", options->max_delay,
              "How far a lossless consumer may delay a camera (default 2, and 0 is no limit)",
              Zero::allowed)
      ->needs(folder);
  CLI::Option* const variable = add_text(command, "--password-env", "NAME", options->password_env,
                                         "The environment variable that has the cameras' password")
                                    ->needs(folder);
  add_text(command, "--password-file", "FILE", options->password_file, "The file that has it")
      ->needs(folder)
      ->excludes(variable);
  command.add_flag("--check", options->only_check, "Only check the configuration");
  return [options] { return call_in_gstreamer_module("cudaring_serve", *options); };
}

Action describe_record(CLI::App& command) {
  const auto options = std::make_shared<RecordOptions>();
  command.add_option("ADDRESS", options->address, "A camera, or any ring of video packets")
      ->required();
  command.add_option("FILE", options->file, "The MP4 file to write")->required();
  add_seconds(command, "--before", options->before, "How far to reach into the history",
              Zero::allowed);
  add_seconds(command, "--after", options->after, "How long to go on", Zero::allowed);
  const auto at = [options = options.get()](const std::string& text) {
    const std::optional<int64_t> time_ns = capture_time_in(text);
    if (!time_ns) {
      throw CLI::ValidationError(
          "--at needs a capture time in nanoseconds, or a time such as 2026-05-01T14:30:05.2Z, "
          "not " +
          text);
    }
    options->asked_ns = *time_ns;
    options->is_in_the_past = true;
  };
  command
      .add_option_function<std::string>(
          "--at", at, "Count from this capture time or ISO 8601 time, and not from now")
      ->type_name("TIME");
  command
      .add_option("--regions", options->regions,
                  "Also save this model's results, in a .jsonl file. It may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command.add_flag("--force", options->overwrite, "Replace the file if it exists");
  command.add_flag_callback(
      "--json",
      [options = options.get()] {
        options->on_report = [](const Fields& report) { print(to_json(report) + "\n"); };
      },
      "Print the files and the gaps, as one line of JSON");
  return [options] { return call_in_gstreamer_module("cudaring_record", *options); };
}

void add_places(CLI::App& command, std::vector<std::string>& places, const char* name) {
  command.add_option(name, places, "Folders of rings, or single rings")
      ->envname("CUDARING_DIR")
      ->required();
}

void add_survey(CLI::App& command, SurveyOptions& options, const char* places) {
  add_places(command, options.places, places);
  add_seconds(command, "--timeout", options.timeout, "How long to wait for an answer");
}

Action describe_list(CLI::App& command) {
  const auto options = std::make_shared<SurveyOptions>();
  add_survey(command, *options, "DIR");
  command.add_flag("--json", options->json, "Print every statistic, as one line of JSON");
  return [options] { return list(*options); };
}

Action describe_top(CLI::App& command) {
  const auto options = std::make_shared<TopOptions>();
  add_survey(command, *options, "ADDRESS");
  command.add_flag("--once", options->once, "Print one report and exit");
  command.add_flag("--json", options->json, "Print each report as one line of JSON");
  add_seconds(command, "--interval", options->interval,
              "The time between reports, over which rates are measured");
  return [options] { return top(*options); };
}

void add_listen(CLI::App& command, ListenAddress& target, const std::string& help) {
  const auto store = [&target](const std::string& text) {
    const size_t colon = text.rfind(':');
    target.host = colon == std::string::npos ? "" : text.substr(0, colon);
    std::erase_if(target.host, [](char sign) { return sign == '[' || sign == ']'; });  // IPv6.
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + (colon + 1), end, target.port);
    if (target.host.empty() || error != std::errc() || stop != end) {
      throw CLI::ValidationError("--listen needs a host and a port, such as 127.0.0.1:9464, not " +
                                 text);
    }
  };
  command.add_option_function<std::string>("--listen", store, help)->type_name("HOST:PORT");
}

Action describe_metrics(CLI::App& command) {
  const auto options = std::make_shared<MetricsOptions>();
  add_survey(command, *options, "DIR");
  add_listen(command, options->listen, "Serve them over HTTP, at /metrics");
  return [options] { return metrics(*options); };
}

Action describe_view(CLI::App& command) {
  const auto options = std::make_shared<ViewOptions>();
  add_places(command, options->places, "DIR");
  add_listen(command, options->listen, "Where to serve the page. By default a free loopback port");
  command
      .add_option("--allow-host", options->allowed_hosts,
                  "Another name by which browsers reach it, such as a proxy's")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_seconds(command, "--latency", options->latency,
              "The longest that a picture waits for its regions", Zero::allowed);
  return [options] { return view(*options); };
}

Action describe_check(CLI::App& command) {
  const auto options = std::make_shared<CheckOptions>();
  command.add_option("ADDRESS", options->address, "The producer's socket")->required();
  add_seconds(command, "--max-age", options->max_age,
              "Also require a frame that is no older than this");
  CLI::Option* const consumer = add_text(command, "--consumer", "NAME", options->consumer,
                                         "Also require a consumer of this name");
  add_seconds(command, "--max-idle", options->max_idle,
              "Fail if frames wait for that consumer, and it has taken none for this long")
      ->needs(consumer);
  add_seconds(command, "--timeout", options->timeout, "How long to wait for an answer");
  return [options] { return check(*options); };
}

Action describe_snapshot(CLI::App& command) {
  const auto options = std::make_shared<SnapshotOptions>();
  command.add_option("ADDRESS", options->address, "A ring of frames")->required();
  command.add_option("FILE", options->file, "The .png or .jpg file to write, or to replace")
      ->required();
  add_seconds(command, "--ago", options->ago, "Take a camera's frame from so long ago",
              Zero::allowed);
  add_seconds(command, "--timeout", options->timeout, "How long to wait for a frame");
  return [options] { return snapshot(*options); };
}

Action describe_cat(CLI::App& command) {
  const auto options = std::make_shared<CatOptions>();
  command.add_option("ADDRESS", options->address, "A ring of frames or of packets")->required();
  add_seconds(command, "--rewind", options->rewind, "Start so far back in the history of packets",
              Zero::allowed);
  using Format = CatOptions::Format;
  static const std::map<std::string, Format> formats{
      {"auto", Format::automatic}, {"matroska", Format::matroska}, {"raw", Format::raw}};
  command
      .add_option_function<std::string>(
          "--format", [options](const std::string& name) { options->format = formats.at(name); },
          "auto keeps the ring's timing. matroska keeps every timestamp, and needs GStreamer. raw "
          "adds no container, repeated frame or silence (default auto)")
      ->check(CLI::IsMember(formats));
  command.add_flag("--lossless", options->lossless,
                   "Miss nothing: a slow reader holds the producer up");
  add_seconds(command, "--timeout", options->timeout, "How long to wait for the producer");
  return [options] { return cat(*options); };
}

struct Command {
  const char* name;
  const char* summary;
  Action (*describe)(CLI::App&);
};

constexpr Command commands[] = {
    {"serve", "Keep cameras connected, decode them once, and share them", describe_serve},
    {"view", "Show every camera live in a browser, with its models' boxes", describe_view},
    {"record", "Save the seconds before and after now, with no encoder", describe_record},
    {"snapshot", "Save a ring's last frame as PNG or JPEG", describe_snapshot},
    {"cat", "Write a ring to standard output, in a form that `ffmpeg -i -` reads", describe_cat},
    {"ls", "List the rings in a folder, with their cameras' states", describe_list},
    {"top", "Show each ring and its consumers, live. It is not itself a consumer", describe_top},
    {"metrics", "Give the rings' statistics in Prometheus's format", describe_metrics},
    {"check", "Exit with 0 if the producer answers, and with 1 if not", describe_check},
    {"doctor", "Try this machine's driver, GPU and GStreamer, and say how to fix what fails",
     [](CLI::App&) -> Action { return doctor; }},
};

/// Raises the open file limit. A server or a survey of many rings needs more than the usual 1024.
void allow_many_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// Erases the URIs in argv. Any user can read a process's arguments, and a URI may have a secret.
void hide_uris(std::span<char*> words) {
  for (char* const word : words) {
    if (char* const scheme_end = std::strstr(word, "://"))
      std::memset(scheme_end + 3, 0, std::strlen(scheme_end + 3));
  }
}

/// Opens /dev/null on each closed standard stream. Otherwise the next file that is opened would get
/// that descriptor, and the stream's output with it.
void fill_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

int run(int count, char** words) {
  CLI::App program("Serves cameras, and looks at rings and at this machine.", "cudaring");
  program.require_subcommand(0, 1);
  const std::string release = fmt::format("cudaring {}", version());
  program.set_version_flag("--version", release);
  std::map<const CLI::App*, Action> actions;
  for (const Command& command : commands) {
    CLI::App* const parser = program.add_subcommand(command.name, command.summary);
    parser->set_version_flag("--version", release);
    actions[parser] = command.describe(*parser);
  }

  try {
    program.parse(count, words);
    if (program.get_subcommands().empty()) throw CLI::RequiredError("A command");
  } catch (const CLI::Success& answered) {
    return program.exit(answered);
  } catch (const CLI::ParseError& misuse) {
    fmt::print(stderr, "cudaring: {}\n\n{}", printable(without_uri(misuse.what())), program.help());
    return misuse_status;
  }
  hide_uris({words, size_t(count)});
  fill_standard_streams();
  allow_many_descriptors();
  std::signal(SIGXFSZ, SIG_IGN);  // Exceeding the file size limit then fails like a full disk.
  return actions.at(program.get_subcommands().front())();
}

}  // namespace
}  // namespace cudaring::command

int main(int count, char** words) {
  try {
    return cudaring::command::run(count, words);
  } catch (const std::exception& error) {
    cudaring::command::say(std::string("cudaring: ") + error.what());
    return 1;
  }
}
