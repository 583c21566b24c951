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

/// What a consumer has once a producer has admitted it. What is particular to its kind of ring has
/// not been checked yet.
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
  /// How long to leave a producer alone that has broken the protocol.
  static constexpr std::chrono::milliseconds retry_time_after_garbage{500};

  /// Every wait ends once `wanted` is false. Whoever makes it so has to signal `wakeup`.
  Dialer(os::Address address, Hello hello, const os::Wakeup& wakeup, std::function<bool()> wanted);

  /// Passes an admission to `accept`. If that throws a violation, the search goes on. False if no
  /// producer is wanted any more. A refusal, or the end of `timeout`, is thrown.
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
