#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "link/messages.hpp"
#include "os/address.hpp"
#include "os/listener.hpp"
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
/// producer admits it, and never blocks. For one task.
class Dialer {
 public:
  /// How long to wait before reconnecting to a producer that has broken the protocol.
  static constexpr std::chrono::milliseconds retry_time_after_garbage{500};

  Dialer(os::Address address, Hello hello);

  /// Starts a search for a producer.
  void begin(Timeout timeout);

  /// Takes the step that is due, if any. Returns true once it has passed an admission to `accept`,
  /// and retries if that throws a protocol violation. Throws on a refusal or a timeout.
  [[nodiscard]] bool advance(const std::function<void(Admission)>& accept);

  /// advance() is due again at next_step(), or when fd() is readable. That may be -1.
  [[nodiscard]] Deadline next_step() const { return search_.next_step; }
  [[nodiscard]] int fd() const { return call_ ? call_->socket.fd() : -1; }

  /// Drops a connection that has not been answered yet.
  void hang_up() { call_.reset(); }

 private:
  /// A connection on which the Hello has been sent.
  struct Call {
    os::Socket socket;
    Clocks asked;
    os::FileId listener;
  };

  struct Search {
    Timeout timeout{};
    Deadline deadline;
    Deadline answer_due;
    Deadline next_step;
    Deadline forbidden_until;
    Absence absence;
    std::string garbage;  ///< The last protocol violation, which says more than a later timeout.
  };

  void dial();
  [[nodiscard]] std::optional<Admission> read_answer(Call& call) const;
  [[nodiscard]] bool may_still_answer(Call& call) const;
  [[nodiscard]] Timeout retry_time_after(const Error& error);
  void retry_in(Timeout time);

  const os::Address address_;
  const os::Trust trust_;
  const Hello hello_;
  Search search_;
  std::optional<Call> call_;
};

}  // namespace cudaring::link
