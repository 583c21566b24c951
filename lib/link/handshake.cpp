#include "link/handshake.hpp"

#include <array>
#include <cerrno>
#include <system_error>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "os/wait.hpp"

namespace cudaring {
namespace control {

std::optional<os::Socket> say_hello(const os::Address& address, ring::Hello hello,
                                    const os::Trust* trust, std::string& absence) {
  os::Socket socket = os::Socket::open();
  switch (const int error = address.connect(socket)) {
    case 0: break;
    case ENOENT: absence = "there is no such socket"; return std::nullopt;
    case ECONNREFUSED: {
      std::error_code unknown;
      const auto file = std::filesystem::status(address.path(), unknown);
      absence = exists(file) && !is_socket(file) ? "it is not a socket" : "nothing listens there";
      return std::nullopt;
    }
    case EAGAIN: absence = "it accepts no connection"; return std::nullopt;
    case EPROTOTYPE:
      fail(ErrorCode::incompatible,
           "Another program, such as nvcodec's cudaipcsink, listens on {}. Use cudaringsink there, "
           "or put cudaring in its GST_TRACERS",
           address.text());
    case EACCES:
    case EPERM:
      fail(ErrorCode::address,
           "Permission denied for {}. Run as the producer's user, or widen its `permissions`",
           address.text());
    default:
      fail(ErrorCode::address, "Cannot connect to {}: {}", address.text(), explain_errno(error));
  }
  if (trust) trust->check(address, socket);
  probe::step("consumer.connected");

  hello.version = ring::protocol_version;
  // If this fails the producer has hung up, perhaps leaving a refusal to read.
  (void)socket.send(ring::encode(std::move(hello)));
  probe::step("consumer.said-hello");
  absence = "it does not answer";
  return socket;
}

void check_not_refused(const std::string& address, const ring::Message& answer) {
  const auto* const refusal = std::get_if<ring::Refusal>(&answer);
  if (!refusal) return;
  const bool telling = refusal->code == ErrorCode::limit ||
                       refusal->code == ErrorCode::incompatible ||
                       refusal->code == ErrorCode::out_of_resources;
  fail(telling ? refusal->code : ErrorCode::refused, "Refused by the producer at {}: {}", address,
       refusal->reason);
}

namespace {

ring::RingReport query_report(const std::string& address, Timeout timeout) {
  std::string absence;
  const Deadline deadline(timeout);
  const auto socket =
      say_hello(os::Address(address), {.role = ring::Role::observer}, nullptr, absence);
  try {
    while (socket) {
      std::array<pollfd, 1> fds{{{socket->fd(), POLLIN, 0}}};
      os::wait(fds, deadline);
      if (const auto datagram = socket->receive(ring::max_report_bytes, 0)) {
        ring::Message answer = ring::decode(datagram->bytes);
        check_not_refused(address, answer);
        auto* const report = std::get_if<ring::Report>(&answer);
        if (!report) violation("it sent an unexpected message");
        return std::move(report->stats);
      }
      if (deadline.passed() || (fds[0].revents & POLLHUP) != 0) break;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::protocol) throw;
    violation("No producer at {}: {}", address, error.what());
  }
  fail(ErrorCode::no_producer, "No producer at {}: {}", address, absence);
}

}  // namespace
}  // namespace control

ProducerStats query_stats(const std::string& address, Timeout timeout) {
  return ring::released_part(control::query_report(address, timeout));
}

Fields query_all_stats(const std::string& address, Timeout timeout) {
  return ring::all_fields(control::query_report(address, timeout));
}

}  // namespace cudaring
