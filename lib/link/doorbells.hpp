// How the two ends of a connection wake each other, for a ring of any kind. An end that wants to
// sleep sets a flag on the consumer's page, and checks for work once more. The other end makes a
// system call only if that flag is set. See link::claim_wakeup().
#pragma once

#include <memory>

#include "base/mutex.hpp"
#include "link/shared.hpp"
#include "os/shared_memory.hpp"
#include "os/socket.hpp"

namespace cudaring::link {

/// What both ends have: the consumer's page, and one end of a socket pair.
class DoorbellEnd {
 public:
  DoorbellEnd(std::shared_ptr<const os::Mapping> page, os::Doorbell socket)
      : page_(std::move(page)), socket_(std::move(socket)) {}

  [[nodiscard]] const std::shared_ptr<const os::Mapping>& page() const { return page_; }
  [[nodiscard]] PageHeader& header() const { return *reinterpret_cast<PageHeader*>(page_->data()); }

  /// Readable once the other end has rung.
  [[nodiscard]] int fd() const { return socket_.fd(); }

 protected:
  std::shared_ptr<const os::Mapping> page_;
  os::Doorbell socket_;
};

/// The producer's end. Thread-safe.
class ProducerDoorbell : public DoorbellEnd {
 public:
  using DoorbellEnd::DoorbellEnd;

  /// Wakes the consumer, if it waits on its futex or has asked for that, shortly before an offer.
  void alert_consumer() const;

  /// Wakes the consumer from its futex or its poll, for a new offer or the end of the stream.
  void wake_consumer() const;

  /// Asks the consumer to ring when it next takes a frame.
  void arm() const { header().producer_asleep = 1; }

  /// Makes fd() unreadable again. False once the consumer has closed its end.
  [[nodiscard]] bool clear() const { return socket_.answer().has_value(); }
};

/// The consumer's end. Only the thread that reads frames uses it, except for close().
class ConsumerDoorbell : public DoorbellEnd {
 public:
  using DoorbellEnd::DoorbellEnd;

  /// Wakes the producer, if it waits for room in this consumer's queue.
  void wake_producer() const {
    if (!claim_wakeup(header().producer_asleep)) return;
    const Lock lock(mutex_);
    socket_.ring();
  }

  /// Asks the producer to ring once.
  void arm(Sleep sleep);

  /// Makes fd() unreadable again. False once the producer has closed its end. More wake-ups than
  /// arm() asked for are a protocol violation, since they would keep this process busy.
  [[nodiscard]] bool clear();

  /// Frees the descriptor, once the producer has gone. Nobody may be using fd().
  void close();

 private:
  mutable Mutex mutex_;  // For the socket's descriptor. Innermost.
  uint64_t rings_asked_ = 0;
  uint64_t rings_heard_ = 0;
};

}  // namespace cudaring::link
