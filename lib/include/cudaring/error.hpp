#pragma once

#include <stdexcept>
#include <string>

#include "cudaring/common.hpp"

namespace cudaring {

/// The numbers are part of the wire protocol: a refusal carries one.
enum class ErrorCode : uint8_t {
  invalid_argument = 1,
  limit = 2,             ///< One of cudaring::limits was exceeded.
  address = 3,           ///< The socket path is in use, not permitted, or not a socket.
  no_producer = 4,       ///< No producer answered in time.
  refused = 5,           ///< The producer turned this consumer away.
  incompatible = 6,      ///< The other end speaks another protocol.
  protocol = 7,          ///< The other end broke the protocol.
  producer_lost = 8,     ///< The producer died, and `reconnect` forbids waiting for the next.
  out_of_resources = 9,  ///< Memory, slots or file descriptors.
  no_gpu = 10,           ///< No driver, or not the GPU that is needed.
  cuda = 11,             ///< A CUDA call failed.
  system = 12,           ///< A system call failed.
  closed = 13,           ///< The object was closed or released before this call.
};

/// Distinguishes errors that share an ErrorCode. The numbers are part of the wire protocol.
enum class ErrorCause : uint8_t {
  unspecified = 0,
  other_kind = 1,    ///< The ring has packets where frames were asked for, or the reverse.
  abandoned = 2,     ///< Nobody listens on the socket, so its producer has died.
  unresponsive = 3,  ///< The producer is there, and does not answer.
};

/// Every failure of the library. The message is safe to print, whatever a peer sent.
///
/// Each call lists the codes that are particular to it. Besides those, a call that uses the GPU or
/// the system may throw ErrorCode::cuda, ErrorCode::system or ErrorCode::out_of_resources.
class CUDARING_API Error : public std::runtime_error {
 public:
  /// what() gives `message` after printable().
  Error(ErrorCode code, const std::string& message, ErrorCause cause = ErrorCause::unspecified);
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  [[nodiscard]] ErrorCause cause() const noexcept { return cause_; }

 private:
  ErrorCode code_;
  ErrorCause cause_;
};

}  // namespace cudaring
