#include "link/dialer.hpp"

#include <cerrno>

#include "base/fail.hpp"
#include "base/probe.hpp"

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
  hello.clocks = Clocks::now();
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

Dialer::Dialer(os::Address address, Hello hello)
    : address_(std::move(address)), hello_(std::move(hello)) {}

void Dialer::begin(Timeout timeout) {
  search_ = {.timeout = timeout,
             .deadline = Deadline(timeout),
             .answer_due = Deadline(std::max<Timeout>(timeout, least_answer_time)),
             .next_step = Deadline(0s)};
}

bool Dialer::advance(const std::function<void(Admission)>& accept) {
  if (!call_ && !search_.next_step.passed()) return false;
  Timeout retry = retry_time;
  try {
    if (!call_) dial();
    if (call_) {
      const bool waits = may_still_answer(*call_);  // First: an answer may precede a hang-up.
      if (std::optional<Admission> admission = read_answer(*call_)) {
        hang_up();
        accept(std::move(*admission));
        return true;
      }
      if (waits) {
        search_.next_step = std::min(search_.answer_due, Deadline(retry_time));
        return false;
      }
    }
    search_.forbidden_until = {};
  } catch (const Error& error) {
    retry = retry_time_after(error);
  }
  retry_in(retry);
  return false;
}

void Dialer::dial() {
  const Clocks asked = Clocks::now();
  const os::FileId listener = os::FileId::of(address_.path());
  if (std::optional<os::Socket> socket = say_hello(address_, hello_, &trust_, search_.absence))
    call_ = {std::move(*socket), asked, listener};
}

std::optional<Admission> Dialer::read_answer(Call& call) const {
  std::optional<os::Datagram> datagram = call.socket.receive(max_message_bytes, 3);
  if (!datagram) return std::nullopt;
  Message answer = decode(datagram->bytes);
  check_not_refused(address_.text(), answer);
  auto* const welcome = std::get_if<Welcome>(&answer);
  if (!welcome) violation("it did not answer with a welcome");
  if (datagram->fds.size() != 3 || welcome->first_sequence == 0)
    violation("its welcome is malformed");
  probe::step("consumer.welcomed");
  const int64_t offset_ns = clock_offset_ns(call.asked, welcome->clocks, Clocks::now());
  return Admission{std::move(call.socket), std::move(*welcome), std::move(datagram->fds),
                   offset_ns};
}

/// A frozen producer may still answer, so it is waited for unless a new socket replaces its file.
bool Dialer::may_still_answer(Call& call) const {
  if (call.socket.hung_up() || search_.answer_due.passed()) return false;
  const os::FileId now = os::FileId::of(address_.path());
  if (call.listener == os::FileId()) call.listener = now;  // It appeared just before connect().
  return now == call.listener || now == os::FileId();
}

/// Rethrows an error that a retry would not cure. Call it only inside a catch block.
Timeout Dialer::retry_time_after(const Error& error) {
  if (error.code() == ErrorCode::protocol) {
    search_.garbage = error.what();
    return retry_time_after_garbage;
  }
  if (error.code() != ErrorCode::address || search_.forbidden_until.passed() ||
      search_.deadline.passed()) {
    throw;
  }
  search_.forbidden_until = std::min(search_.forbidden_until, Deadline(permission_grace));
  return retry_time;
}

/// Throws if the search is out of time.
void Dialer::retry_in(Timeout time) {
  hang_up();
  search_.next_step = std::min(search_.deadline, Deadline(time));
  if (!search_.deadline.passed()) return;
  throw Error(
      ErrorCode::no_producer,
      fmt::format("No producer at {} within {} ms: {}. Start one, or raise connection-timeout",
                  address_.text(),
                  std::chrono::ceil<std::chrono::milliseconds>(search_.timeout).count(),
                  search_.garbage.empty() ? search_.absence.text : search_.garbage),
      search_.absence.cause);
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
