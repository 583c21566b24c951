#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "consumer/counters.hpp"
#include "consumer/slot_inbox.hpp"
#include "consumer/timeline_reader.hpp"
#include "consumer/wakeups.hpp"
#include "consumer/write_watchdog.hpp"
#include "cudaring/consumer.hpp"
#include "os/shared_memory.hpp"
#include "os/socket.hpp"
#include "os/wait.hpp"
#include "ring/entries.hpp"
#include "ring/messages.hpp"
#include "ring/offer_queue.hpp"

namespace cudaring::consumer {

/// One connection to one producer, which lasts until its last frame is released. It makes no CUDA
/// call, so it can free a stream while every other thread is stuck behind that stream. Thread-safe.
class Connection {
 public:
  /// Throws a violation if the welcome makes no sense.
  Connection(os::Socket socket, ring::Welcome welcome, std::vector<os::Fd> fds,
             const ring::Terms& terms, int64_t clock_offset_ns,
             std::shared_ptr<const Wakeups> wakeups, std::shared_ptr<Counters> counters);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  [[nodiscard]] const ring::Welcome& welcome() const { return welcome_; }
  [[nodiscard]] const std::shared_ptr<const os::Mapping>& page() const { return page_; }
  [[nodiscard]] const os::Socket& socket() const { return socket_; }
  [[nodiscard]] const os::Doorbell& doorbell() const { return doorbell_; }
  [[nodiscard]] const std::shared_ptr<TimelineReader>& timeline() const { return timeline_; }

  // For the reader.

  enum class State : uint8_t {
    empty,  ///< No frame is on offer.
    full,   ///< One is, but `max_held` frames are out.
    ready,
    ended,  ///< The stream has ended, and nothing is left to take.
    over,   ///< The connection is severed, and nothing is left to take.
  };
  [[nodiscard]] State state();

  struct Taken {
    ring::OfferQueue::Ticket ticket;
    ring::Entry entry;
    uint64_t dropped_before = 0;
    SlotInbox::Slot slot;
  };
  /// Gives nothing if the producer took its offer back first.
  [[nodiscard]] std::optional<Taken> take();
  void set_mapped(uint64_t slot_id, const std::shared_ptr<MappedSlot>& mapped);
  void release(const ring::OfferQueue::Ticket& ticket);

  /// Releases a frame that was taken but cannot be delivered, and counts it as dropped.
  void reject(const ring::OfferQueue::Ticket& ticket);

  /// To nap on. Set its word, and look at the state once more before sleeping.
  [[nodiscard]] ring::PageHeader& header() const { return header_; }

  /// Asks for the doorbell to be rung. Look at the state once more before sleeping.
  void arm_doorbell();
  /// Clears the doorbell. False once it has no more to say.
  bool answer_doorbell();

  [[nodiscard]] bool holds(uint64_t sequence) const;
  [[nodiscard]] uint32_t held() const;
  [[nodiscard]] std::vector<std::byte> final_stream_data() const;

  /// A stream is about to wait for the timeline, so the connector has to watch that it moves.
  void note_wait();

  /// Takes no more frames, and has the connector disconnect the connection.
  void mark_faulty(const std::string& reason);

  /// Takes no more frames, and tells the producer.
  void leave();

  /// Unmaps the slots that will not be used again, but for those that frames still have.
  void unmap_discarded_slots();

  // For the connector.

  void read_messages();

  /// Throws a violation if a frame has been pending too long. Call it now and then if watched().
  void watch_timeline();
  [[nodiscard]] bool watched() const;
  [[nodiscard]] bool is_faulty() const;
  [[nodiscard]] bool left() const;
  [[nodiscard]] bool has_pending_frame() const;

  /// Frames that the reader could still take.
  [[nodiscard]] size_t queued() const;

  struct Outcome {
    bool lost = false;
    std::string reason;
    std::vector<uint64_t> unfinished;
  };
  /// Stops relying on the producer, and frees every stream that waits for it.
  Outcome disconnect();
  [[nodiscard]] std::optional<Outcome> outcome() const;

 private:
  [[nodiscard]] std::optional<ring::OfferQueue::Ticket> next_offer() const;
  void read_messages_locked();
  void handle(ring::Message message, std::vector<os::Fd> fds);
  void count_unexpected_message();
  void mark_faulty_locked(const std::string& reason);
  void stop_taking();
  void reject_locked(const ring::OfferQueue::Ticket& ticket);
  void keep_streams_free();

  const os::Socket socket_;
  const ring::Welcome welcome_;
  const ring::Terms terms_;
  const std::shared_ptr<const Wakeups> wakeups_;
  const std::shared_ptr<Counters> counters_;
  const std::shared_ptr<const os::Mapping> page_;
  const os::Doorbell doorbell_;
  ring::PageHeader& header_;
  const std::shared_ptr<TimelineReader> timeline_;

  mutable std::mutex mutex_;  // Guards the rest. Nothing waits while it is held.
  ring::OfferQueue queue_;
  ring::EntryReader entries_;
  SlotInbox slots_;
  WriteWatchdog watchdog_;
  uint64_t rings_asked_ = 0;
  uint64_t rings_heard_ = 0;
  uint32_t unknown_messages_ = 0;
  bool reader_wants_release_ = false;
  bool left_ = false;
  bool taking_ = true;
  std::string fault_;
  std::string cause_of_death_ = "it died";

  std::optional<Outcome> outcome_;
  bool destroying_ = false;
  std::condition_variable destroyed_;
  std::thread stream_freer_;
};

}  // namespace cudaring::consumer
