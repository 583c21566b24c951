// The command line of `cudaring`.
#include <getopt.h>

#include <cmath>
#include <cstdlib>

#include "commands.hpp"
#include "cudaring/error.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

constexpr const char* usage =
    R"(Usage: cudaring top ADDRESS... [--once] [--json] [--interval SECONDS]
       cudaring check ADDRESS [--max-age SECONDS]
       cudaring doctor

  top       shows each ring and its consumers, live. It is not itself a consumer
    --once      print one report and exit
    --json      print each report as one line of JSON
    --interval  the time between reports, over which rates are measured (default 1)
  check     exits with 0 if the producer answers, and with 1 if not
    --max-age   also require a frame that is no older than this
  doctor    tries this machine's driver, GPU and GStreamer, and says how to mend what fails

  --timeout SECONDS   how long top and check wait for an answer (default 2)
  --help, --version
)";

struct Misuse : std::runtime_error {
  using runtime_error::runtime_error;
};

Timeout parse_seconds(const std::string& option, const char* text) {
  constexpr double longest = 1e9;
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  if (*end != '\0' || std::isnan(value) || value <= 0 || value > longest) {
    throw Misuse(option + " needs a number of seconds above 0, not \"" + text + "\"");
  }
  return std::chrono::ceil<Timeout>(std::chrono::duration<double>(value));
}

/// `words` starts with the command's name. `letters` are those of the options that it takes.
Options parse(std::span<char*> words, std::string_view letters) {
  constexpr option known[] = {
      {"once", no_argument, nullptr, 'o'},           {"json", no_argument, nullptr, 'j'},
      {"interval", required_argument, nullptr, 'i'}, {"timeout", required_argument, nullptr, 't'},
      {"max-age", required_argument, nullptr, 'a'},  {}};
  Options options;
  int index = 0;
  for (int letter = 0; (letter = getopt_long(static_cast<int>(words.size()), words.data(), ":",
                                             known, &index)) != -1;) {
    std::string name = words[optind - 1];
    if (letter == ':') throw Misuse(name + " needs a value");
    if (letter != '?') {
      name = std::string("--") + known[index].name;
    } else if (!name.starts_with("--")) {
      name = {'-', static_cast<char>(optopt)};
    }
    if (letters.find(static_cast<char>(letter)) == std::string_view::npos) {
      throw Misuse(words[0] + (" has no option " + name));
    }
    if (letter == 'o') options.once = true;
    if (letter == 'j') options.json = true;
    if (letter == 'i') options.interval = parse_seconds(name, optarg);
    if (letter == 't') options.timeout = parse_seconds(name, optarg);
    if (letter == 'a') options.max_age = parse_seconds(name, optarg);
  }
  options.addresses.assign(words.begin() + optind, words.end());
  return options;
}

int run(std::span<char*> words) {
  for (const std::string_view word : words) {
    if (word == "--help" || word == "-h") return print(usage) ? 0 : 1;
    if (word == "--version") return print("cudaring " + std::string(version()) + "\n") ? 0 : 1;
  }
  if (words.empty()) throw Misuse("name a command");
  const std::string name = words[0];
  if (name == "top") {
    const Options options = parse(words, "ojit");
    if (options.addresses.empty()) throw Misuse("top needs an address");
    return top(options);
  }
  if (name == "check") {
    const Options options = parse(words, "ta");
    if (options.addresses.size() != 1) throw Misuse("check needs one address");
    return check(options);
  }
  if (name != "doctor") throw Misuse("there is no command \"" + name + "\"");
  if (!parse(words, "").addresses.empty()) throw Misuse("doctor takes no address");
  return doctor();
}

}  // namespace
}  // namespace cudaring::command

int main(int count, char** words) {
  using namespace cudaring;
  try {
    return command::run(std::span(words, count).subspan(std::min(count, 1)));
  } catch (const command::Misuse& misuse) {
    std::fprintf(stderr, "cudaring: %s\n\n%s", printable(misuse.what()).c_str(), command::usage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cudaring: %s\n", printable(error.what()).c_str());
    return 1;
  }
}
