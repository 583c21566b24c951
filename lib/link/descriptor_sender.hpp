#pragma once

#include "os/socket.hpp"

namespace cudaring::link {

/// Sends messages to one consumer, and limits how many descriptors are in flight to it.
///
/// Until a descriptor is read it counts against the sender's `ulimit -n`, unless that is root. So
/// that frozen consumers cannot use the limit up, each is guaranteed only one unread descriptor.
/// More come out of an allowance that the whole process shares. Not thread-safe.
class DescriptorSender {
 public:
  /// Whether the descriptor can wait in the producer until the consumer reads again.
  enum class Urgency : uint8_t { can_wait, now };

  explicit DescriptorSender(const os::Socket& socket) : socket_(socket) {}
  DescriptorSender(const DescriptorSender&) = delete;
  DescriptorSender& operator=(const DescriptorSender&) = delete;
  ~DescriptorSender() { set_unread(0); }

  /// Whether one more descriptor may be in flight.
  [[nodiscard]] bool may_send(Urgency urgency);

  /// False if the message was not sent, and has to be retried later.
  bool send(Bytes message, std::span<const int> fds = {});

  /// Counts descriptors that went over the socket in another message.
  void count_sent(size_t descriptors) { set_unread(unread_ + descriptors); }

  /// Resets the count of unread descriptors if the consumer has drained its socket. False if not.
  bool update_unread();

  /// Throws if the last send failed in a way that a retry is unlikely to fix: a protocol violation
  /// if the consumer caused it, and otherwise the system's error.
  void check_last_send() const;

 private:
  void set_unread(size_t descriptors);

  const os::Socket& socket_;
  size_t unread_ = 0;  // An upper bound on the descriptors that the consumer has not read.
  int lasting_error_ = 0;
};

}  // namespace cudaring::link
