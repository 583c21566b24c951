#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "link/messages.hpp"
#include "os/address.hpp"
#include "os/trust.hpp"
#include "os/wait.hpp"

namespace cudaring::link {

/// The result of a successful handshake. The fields that are specific to a kind of ring have not
/// been validated yet.
struct Admission {
  os::Socket socket;
  Welcome welcome;
  std::vector<os::Fd> fds;      ///< The ring, the page and the doorbell.
  int64_t clock_offset_ns = 0;  ///< How far our CLOCK_MONOTONIC is ahead of the producer's.
};

/// Why no producer has answered.
struct Absence {
  std::string_view text;
  ErrorCause cause = ErrorCause::unspecified;
};

/// The consumer's half of the handshake, for a ring of any kind. It tries an address until a
/// producer admits it. For one thread.
class Dialer {
 public:
  /// How long to wait before reconnecting to a producer that has broken the protocol.
  static constexpr std::chrono::milliseconds retry_time_after_garbage{500};

  /// Every wait ends once `wanted` returns false. Signal `wakeup` after making it false.
  Dialer(os::Address address, Hello hello, const os::Wakeup& wakeup, std::function<bool()> wanted);

  /// Connects, and passes the admission to `accept`. Retries if `accept` throws a protocol
  /// violation. Returns false once `wanted` is false. Throws on a refusal or a timeout.
  bool connect(Timeout timeout, const std::function<void(Admission)>& accept) const;

  void pause(Timeout time) const;

 private:
  std::optional<Admission> try_once(Deadline deadline, Absence& absence) const;

  const os::Address address_;
  const os::Trust trust_;
  const Hello hello_;
  const os::Wakeup& wakeup_;
  const std::function<bool()> wanted_;
};

}  // namespace cudaring::link
