#include "link/connection_task.hpp"

#include <unistd.h>

#include <cerrno>

namespace cudaring::link {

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

}  // namespace cudaring::link
