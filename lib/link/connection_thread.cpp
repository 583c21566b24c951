#include "link/connection_thread.hpp"

#include <unistd.h>

#include <cerrno>

namespace cudaring::link {
namespace {

using Kind = ConsumerEvent::Kind;

std::string name_unfinished(const std::vector<uint64_t>& frames) {
  std::string text;
  for (const uint64_t sequence : frames) {
    text += fmt::format("{}{}", text.empty() ? ". Unfinished frames, which may be torn: " : ", ",
                        sequence);
  }
  return text;
}

}  // namespace

ReadingOptions completed(ReadingOptions options) {
  std::string& name = options.hello.name;
  check_limit("the length of the consumer's name", name.size(), limits::name_bytes, "bytes");
  if (options.hello.terms.delivery > Delivery::lossless || options.reconnect > Reconnect::always)
    fail(ErrorCode::invalid_argument, "Unknown delivery or reconnect policy");
  if (name.empty()) {
    const std::string_view program = program_invocation_short_name;
    name = fmt::format("{}[{}]", program.substr(0, limits::name_bytes - 16), getpid());
  }
  if (options.reconnect == Reconnect::automatic)
    options.reconnect = options.hello.terms.lossless() ? Reconnect::never : Reconnect::on_loss;
  return options;
}

ConsumerEvent connected_event(const std::string& address, const Link& link) {
  return {Kind::connected, link.stream_id, "Connected to the producer at " + printable(address)};
}

ConsumerEvent torn_event(const std::string& address, const Link& link, std::vector<uint64_t> torn) {
  return {Kind::unfinished, link.stream_id,
          fmt::format("The producer at {} has lost the source of frames that it passed on{}",
                      printable(address), name_unfinished(torn)),
          std::move(torn)};
}

ConsumerEvent ended_event(const std::string& address, const Link& link, const Outcome& outcome) {
  std::string message = fmt::format("The producer at {} ended", printable(address));
  if (outcome.lost) {
    message = fmt::format("Lost the producer at {}: {}", printable(address), outcome.reason);
  } else if (link.has_left()) {
    message = "Left the producer at " + printable(address);
  }
  return {outcome.lost ? Kind::lost : Kind::disconnected, link.stream_id,
          message + name_unfinished(outcome.unfinished), outcome.unfinished};
}

}  // namespace cudaring::link
