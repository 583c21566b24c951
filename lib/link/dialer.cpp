#include "link/dialer.hpp"

#include <cerrno>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "os/listener.hpp"

namespace cudaring::link {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_time = 20ms;

/// A producer that listens gets this long to answer, however short the timeout is.
constexpr auto least_answer_time = 250ms;

/// How long "permission denied" is retried: a new socket gets its mode a moment after it appears.
constexpr auto permission_grace = 200ms;

/// Connects and says hello. Gives nothing while no producer listens. An observer passes no `trust`,
/// since it takes no frames.
std::optional<os::Socket> say_hello(const os::Address& address, Hello hello, const os::Trust* trust,
                                    Absence& absence) {
  os::Socket socket = os::Socket::open();
  switch (const int error = address.connect(socket)) {
    case 0: break;
    case ENOENT: absence = {"there is no such socket"}; return std::nullopt;
    case ECONNREFUSED: {
      std::error_code unknown;
      const auto file = std::filesystem::status(address.path(), unknown);
      absence = exists(file) && !is_socket(file)
                    ? Absence{"it is not a socket"}
                    : Absence{"nothing listens there", ErrorCause::abandoned};
      return std::nullopt;
    }
    case EAGAIN:
      absence = {"it accepts no connection", ErrorCause::unresponsive};
      return std::nullopt;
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

  hello.version = protocol_version;
  // If this fails the producer has hung up, perhaps leaving a refusal to read.
  (void)socket.send(encode(std::move(hello)));
  probe::step("consumer.said-hello");
  absence = {"it does not answer", ErrorCause::unresponsive};
  return socket;
}

void check_not_refused(const std::string& address, const Message& answer) {
  const auto* const refusal = std::get_if<Refusal>(&answer);
  if (!refusal) return;
  const bool telling = refusal->code == ErrorCode::limit ||
                       refusal->code == ErrorCode::incompatible ||
                       refusal->code == ErrorCode::out_of_resources;
  throw Error(telling ? refusal->code : ErrorCode::refused,
              fmt::format("Refused by the producer at {}: {}", address, refusal->reason),
              refusal->cause);
}

}  // namespace

Dialer::Dialer(os::Address address, Hello hello, const os::Wakeup& wakeup,
               std::function<bool()> wanted)
    : address_(std::move(address)),
      hello_(std::move(hello)),
      wakeup_(wakeup),
      wanted_(std::move(wanted)) {}

bool Dialer::connect(Timeout timeout, const std::function<void(Admission)>& accept) const {
  const Deadline deadline(timeout);
  const Deadline answer_due(std::max<Timeout>(timeout, least_answer_time));
  Absence absence;
  std::string garbage;  // The last protocol violation, which says more than a later timeout.
  Deadline forbidden_until;
  while (wanted_()) {
    Timeout retry = retry_time;
    try {
      if (std::optional<Admission> admission = try_once(answer_due, absence)) {
        accept(std::move(*admission));
        return true;
      }
      forbidden_until = {};
    } catch (const Error& error) {
      if (error.code() == ErrorCode::protocol) {
        garbage = error.what();
        retry = retry_time_after_garbage;
      } else if (error.code() == ErrorCode::address && !forbidden_until.passed() &&
                 !deadline.passed()) {
        forbidden_until = std::min(forbidden_until, Deadline(permission_grace));
      } else {
        throw;
      }
    }
    if (deadline.passed()) {
      throw Error(
          ErrorCode::no_producer,
          fmt::format("No producer at {} within {} ms: {}. Start one, or raise connection-timeout",
                      address_.text(),
                      std::chrono::ceil<std::chrono::milliseconds>(timeout).count(),
                      garbage.empty() ? absence.text : garbage),
          absence.cause);
    }
    pause(std::min(retry, deadline.remaining()));
  }
  return false;
}

std::optional<Admission> Dialer::try_once(Deadline deadline, Absence& absence) const {
  const Clocks asked = Clocks::now();
  os::FileId listener = os::FileId::of(address_.path());
  std::optional<os::Socket> socket = say_hello(address_, hello_, &trust_, absence);
  while (socket && wanted_()) {
    const short events = wakeup_.sleep(std::min(deadline, Deadline(retry_time)), socket->fd());
    if (std::optional<os::Datagram> datagram = socket->receive(max_message_bytes, 3)) {
      Message answer = decode(datagram->bytes);
      check_not_refused(address_.text(), answer);
      auto* const welcome = std::get_if<Welcome>(&answer);
      if (!welcome) violation("it did not answer with a welcome");
      if (datagram->fds.size() != 3 || welcome->first_sequence == 0)
        violation("its welcome is malformed");
      probe::step("consumer.welcomed");
      const int64_t offset_ns = clock_offset_ns(asked, welcome->clocks, Clocks::now());
      return Admission{std::move(*socket), std::move(*welcome), std::move(datagram->fds),
                       offset_ns};
    }
    if ((events & POLLHUP) != 0 || deadline.passed()) break;
    // A frozen producer may still answer, so keep waiting unless a new socket replaces its file.
    const os::FileId now = os::FileId::of(address_.path());
    if (listener == os::FileId()) listener = now;  // The socket appeared just before connect().
    if (now != listener && now != os::FileId()) break;
  }
  return std::nullopt;
}

void Dialer::pause(Timeout time) const {
  for (const Deadline end(time); wanted_() && !end.passed();) wakeup_.sleep(end);
}

}  // namespace cudaring::link

cudaring::ProducerStats cudaring::query_stats(const std::string& address, Timeout timeout) {
  using namespace link;
  Absence absence;
  const Deadline deadline(timeout);
  const auto socket =
      say_hello(os::Address(address), {.role = link::Role::observer}, nullptr, absence);
  try {
    while (socket) {
      std::array<pollfd, 1> fds{{{socket->fd(), POLLIN, 0}}};
      os::wait(fds, deadline);
      if (const auto datagram = socket->receive(link::max_report_bytes, 0)) {
        link::Message answer = link::decode(datagram->bytes);
        check_not_refused(address, answer);
        auto* const report = std::get_if<link::Report>(&answer);
        if (!report) violation("it sent an unexpected message");
        return std::move(report->stats);
      }
      if (deadline.passed() || (fds[0].revents & POLLHUP) != 0) break;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::protocol) throw;
    violation("No producer at {}: {}", address, error.what());
  }
  throw Error(ErrorCode::no_producer, fmt::format("No producer at {}: {}", address, absence.text),
              absence.cause);
}
