#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "cudaring/common.hpp"
#include "cudaring/error.hpp"
#include "cudaring/frame.hpp"
#include "cudaring/layout.hpp"
#include "cudaring/stats.hpp"

namespace cudaring {

struct ProducerEvent {
  enum class Kind : uint8_t {
    consumer_connected,
    consumer_disconnected,
    warning,  ///< A peer was refused or thrown out, a pacing consumer died, or memory is short.
    failed,   ///< The CUDA context failed, and the producer has hung up on its consumers.
  };
  Kind kind = Kind::warning;
  std::string consumer;  ///< Its name, where the event is about one.
  std::string message;
};

struct ProducerOptions {
  std::string address{default_address};
  std::optional<Memory> memory;  ///< By default CUDA where there is a GPU, else host.
  SyncMode sync_mode = SyncMode::timeline;
  uint32_t max_slots = CUDARING_DEFAULT_MAX_SLOTS;
  bool allow_lossless = CUDARING_DEFAULT_ALLOW_LOSSLESS != 0;
  uint32_t permissions = CUDARING_DEFAULT_PERMISSIONS;

  int device = 0;   ///< The GPU whose primary context is used, unless `context` is given.
  Context context;  ///< The context in which the frames are written.
  /// The stream on which most frames are written, if the caller has one. It has to live as long
  /// as `context.owner`.
  std::optional<Stream> stream;

  /// Runs on the producer's own thread, perhaps before the constructor returns. It should return
  /// promptly.
  std::function<void(const ProducerEvent&)> on_event;
};

/// The options by name, as the constructor's `more` takes them. Handles and callbacks are left out.
CUDARING_API Fields to_fields(const ProducerOptions& options);

/// Room for one frame. It can be written until it is published, and is recycled once this object
/// is gone and every consumer has released it. It may outlive its Producer.
class CUDARING_API Slot {
 public:
  struct Impl;

  explicit Slot(std::shared_ptr<Impl> impl) noexcept;
  Slot(Slot&&) noexcept;
  Slot& operator=(Slot&&) noexcept;
  ~Slot();

  /// The start of the pixels, to which the planes' offsets are added.
  [[nodiscard]] std::byte* data() const;
  [[nodiscard]] const Layout& layout() const;

  /// Gives the slot up unpublished. It is lent again once the work enqueued so far on `stream` has
  /// ended. It never blocks, and keeps `stream_owner` for as long as it needs the stream.
  void release(Stream stream, std::shared_ptr<void> stream_owner = nullptr) noexcept;

  /// A place for what the caller builds on this slot. See Frame::slot_cache().
  [[nodiscard]] std::shared_ptr<void>& slot_cache();

 private:
  [[nodiscard]] Impl& impl() const;
  std::shared_ptr<Impl> impl_;
};

/// Pixels outside the ring, for Producer::publish_copy().
struct CopySource {
  std::span<const ConstPlaneData> planes;
  Memory memory = Memory::host;
  Stream stream = nullptr;                ///< Where GPU work on them is pending.
  CUctx_st* context = nullptr;            ///< That stream's context, if it is not the producer's.
  std::shared_ptr<void> owner;            ///< Kept until the copy has read them.
  std::string_view reason = "requested";  ///< The key in ProducerStats::copy_reasons.
};

/// The writing end of a ring. Any thread may call any member, and those that publish take turns.
class CUDARING_API Producer {
 public:
  /// Starts to listen. A stale socket is reclaimed, and a live producer's address refused.
  explicit Producer(ProducerOptions options);
  /// The same, with `more` options by name, which override the struct's.
  Producer(ProducerOptions options, const Fields& more);
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  ~Producer();

  [[nodiscard]] Memory memory() const;
  [[nodiscard]] int device() const;  ///< The GPU's index, or -1 on host memory.
  /// The stream on which frames are cheapest to publish.
  [[nodiscard]] Stream stream() const;

  /// Lends a slot to be written on `stream`. It waits for no consumer, and gives nothing while the
  /// caller holds its whole share of the slots or memory is short. A slot that is given up
  /// unpublished with GPU work pending, other than on stream(), needs Slot::release().
  [[nodiscard]] std::optional<Slot> acquire(const Layout& layout, Stream stream = nullptr);

  /// Offers the slot to every consumer, behind the work pending on `stream`. It waits only for
  /// lossless consumers; if it gives up, nobody got the frame. A slot may be published again.
  Status publish(const Slot& slot, const FrameInfo& info = {}, Stream stream = nullptr,
                 Timeout timeout = forever);
  /// The same, with `more` to say about the frame by name, which overrides `info`.
  Status publish(const Slot& slot, const FrameInfo& info, Stream stream, Timeout timeout,
                 const Fields& more);

  /// Copies pixels into a slot of that layout, counts the copy, and publishes the slot. With no
  /// slot to be had the frame is dropped, or waits if a consumer is lossless.
  Status publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info = {},
                      Timeout timeout = forever);
  /// The same, with `more` to say about the frame by name, which overrides `info`.
  Status publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                      Timeout timeout, const Fields& more);

  /// Waits until the GPU has written every frame so far, and so has read each copy's source.
  void synchronize();

  /// Counts a frame that the caller leaves out, so that consumers see the gap.
  void skip();

  Status wait_for_consumers(uint32_t count, Timeout timeout = forever);

  /// Ends the stream, and waits until each lossless consumer has taken its last frame. Publishing
  /// again resumes it. `stream_data` reaches Consumer::final_stream_data().
  Status finish(Timeout timeout = forever, Bytes stream_data = {});

  /// Makes every wait, now and until resume(), return Status::interrupted.
  void interrupt();
  void resume();

  /// Finishes its own GPU work, marks the ring closed and frees the address. It waits for no
  /// consumer: they drain their queues, then see the end. The destructor calls it.
  void close() noexcept;

  /// Like close(), but consumers see a lost producer and not an end.
  void abort() noexcept;

  /// The same, and tells them why.
  void abort(std::string_view reason) noexcept;

  [[nodiscard]] uint32_t num_consumers() const;
  [[nodiscard]] ProducerStats stats() const;
  /// Every statistic by name, those that ProducerStats lacks too.
  [[nodiscard]] Fields all_stats() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
