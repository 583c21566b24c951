// The command line of `cudaring`.
#include <CLI/CLI.hpp>
#include <cmath>

#include "commands.hpp"
#include "cudaring/error.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int misuse_status = 2;

/// Adds an option that takes seconds above 0. `Target` is a Timeout, whose value is shown as the
/// default, or an optional Timeout.
template <class Target>
void add_seconds(CLI::App& command, const std::string& name, Target& target, std::string help) {
  if constexpr (std::is_same_v<Target, Timeout>) {
    help += fmt::format(" (default {})", Seconds(target).count());
  }
  const auto store = [name, &target](double value) {
    constexpr double longest = 1e9;
    if (std::isnan(value) || value <= 0 || value > longest) {
      throw CLI::ValidationError(
          fmt::format("{} needs a number of seconds above 0, not {}", name, value));
    }
    target = std::chrono::ceil<Timeout>(Seconds(value));
  };
  command.add_option_function<double>(name, store, std::move(help))
      ->type_name("SECONDS")
      ->take_last();
}

int run(int count, char** words) {
  CLI::App program("Looks at rings, and at this machine.", "cudaring");
  program.require_subcommand(0, 1);
  Options options;

  CLI::App& top_command = *program.add_subcommand(
      "top", "Show each ring and its consumers, live. It is not itself a consumer");
  top_command.add_option("ADDRESS", options.addresses, "The producers' sockets")->required();
  top_command.add_flag("--once", options.once, "Print one report and exit");
  top_command.add_flag("--json", options.json, "Print each report as one line of JSON");
  add_seconds(top_command, "--interval", options.interval,
              "The time between reports, over which rates are measured");

  CLI::App& check_command =
      *program.add_subcommand("check", "Exit with 0 if the producer answers, and with 1 if not");
  check_command.add_option("ADDRESS", options.addresses, "The producer's socket")
      ->required()
      ->expected(1);
  add_seconds(check_command, "--max-age", options.max_age,
              "Also require a frame that is no older than this");

  for (CLI::App* const asking : {&top_command, &check_command}) {
    add_seconds(*asking, "--timeout", options.timeout, "How long to wait for an answer");
  }
  CLI::App& doctor_command = *program.add_subcommand(
      "doctor", "Try this machine's driver, GPU and GStreamer, and say how to mend what fails");
  for (CLI::App* const each : {&program, &top_command, &check_command, &doctor_command}) {
    each->set_version_flag("--version", fmt::format("cudaring {}", version()));
  }

  try {
    program.parse(count, words);
    if (program.get_subcommands().empty()) throw CLI::RequiredError("A command");
  } catch (const CLI::Success& answered) {
    return program.exit(answered);
  } catch (const CLI::ParseError& misuse) {
    fmt::print(stderr, "cudaring: {}\n\n{}", printable(misuse.what()), program.help());
    return misuse_status;
  }
  if (top_command.parsed()) return top(options);
  return check_command.parsed() ? check(options) : doctor();
}

}  // namespace
}  // namespace cudaring::command

int main(int count, char** words) {
  try {
    return cudaring::command::run(count, words);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cudaring: %s\n", cudaring::printable(error.what()).c_str());
    return 1;
  }
}
