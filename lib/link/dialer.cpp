#include "link/dialer.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "os/listener.hpp"
#include "link/handshake.hpp"

namespace cudaring::control {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_time = 20ms;

/// How long "permission denied" is retried: a new socket gets its mode a moment after it appears.
constexpr auto permission_grace = 200ms;

}  // namespace

Dialer::Dialer(os::Address address, ring::Hello hello, const os::Wakeup& wakeup,
               std::function<bool()> wanted)
    : address_(std::move(address)),
      hello_(std::move(hello)),
      wakeup_(wakeup),
      wanted_(std::move(wanted)) {}

bool Dialer::connect(Timeout timeout, const std::function<void(Admission)>& accept) const {
  const Deadline deadline(timeout);
  std::string absence;
  std::string garbage;  // The last violation, which tells the user more than a later silence.
  Deadline forbidden_until;
  while (wanted_()) {
    Timeout retry = retry_time;
    try {
      if (std::optional<Admission> admission = try_once(deadline, absence)) {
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
      fail(ErrorCode::no_producer,
           "No producer at {} within {} ms: {}. Start one, or raise connection-timeout",
           address_.text(), std::chrono::ceil<std::chrono::milliseconds>(timeout).count(),
           garbage.empty() ? absence : garbage);
    }
    pause(std::min(retry, deadline.remaining()));
  }
  return false;
}

std::optional<Admission> Dialer::try_once(Deadline deadline, std::string& absence) const {
  const Clocks asked = Clocks::now();
  os::FileId listener = os::FileId::of(address_.path());
  std::optional<os::Socket> socket = say_hello(address_, hello_, &trust_, absence);
  while (socket && wanted_()) {
    const short events = wakeup_.sleep(std::min(deadline, Deadline(retry_time)), socket->fd());
    if (std::optional<os::Datagram> datagram = socket->receive(ring::max_message_bytes, 3)) {
      ring::Message answer = ring::decode(datagram->bytes);
      check_not_refused(address_.text(), answer);
      auto* const welcome = std::get_if<ring::Welcome>(&answer);
      if (!welcome) violation("it did not answer with a welcome");
      if (datagram->fds.size() != 3 || welcome->first_sequence == 0)
        violation("its welcome is malformed");
      probe::step("consumer.welcomed");
      const int64_t offset_ns = clock_offset_ns(asked, welcome->clocks, Clocks::now());
      return Admission{std::move(*socket), std::move(*welcome), std::move(datagram->fds),
                       offset_ns};
    }
    if ((events & POLLHUP) != 0 || deadline.passed()) break;
    // A frozen producer may answer yet, so it is given up only for another at its address.
    const os::FileId now = os::FileId::of(address_.path());
    if (listener == os::FileId()) listener = now;  // The socket appeared just before connect().
    if (now != listener && now != os::FileId()) break;
  }
  return std::nullopt;
}

void Dialer::pause(Timeout time) const {
  for (const Deadline end(time); wanted_() && !end.passed();) wakeup_.sleep(end);
}

}  // namespace cudaring::control
