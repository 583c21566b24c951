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

class BatchTensor;

struct ProducerEvent {
  enum class Kind : uint8_t {
    consumer_connected,
    consumer_disconnected,
    demand_changed,  ///< Only with ProducerOptions::on_demand.
    warning,  ///< For example, a peer was refused, a lossless consumer died, or memory is short.
    failed,   ///< The CUDA context failed, and the producer has disconnected its consumers.
  };
  Kind kind = Kind::warning;
  std::string consumer;  ///< The consumer's name, if the event is about a consumer.
  std::string message;
  Demand demand = Demand::all;  ///< The new demand, for Kind::demand_changed.
};

/// A consumer that asks for frames from the past. See ProducerOptions::on_replay.
struct ReplayRequest {
  struct Caller;

  enum class Start : uint8_t {
    rewind,   ///< At the first frame from `start_ns` on, or else at the oldest.
    exact,    ///< The same, but a time outside the history is an error.
    nearest,  ///< Only the frame that is nearest to `start_ns`, as for frame_at().
  };
  Start start = Start::rewind;
  int64_t start_ns = 0;        ///< A capture time.
  int64_t end_ns = INT64_MAX;  ///< Frames from this capture time on are not wanted.
  bool keyframes_only = false;
  Caller* caller = nullptr;  ///< Valid only during `on_replay`.
};

struct ProducerOptions {
  std::string address{default_address};
  /// By default CUDA where there is a GPU, else host. A GPU that is present but unusable is then
  /// a warning, which goes to `on_event` or else to standard error.
  std::optional<Memory> memory;
  SyncMode sync_mode = SyncMode::timeline;
  uint32_t max_slots = CUDARING_DEFAULT_MAX_SLOTS;
  bool allow_lossless = CUDARING_DEFAULT_ALLOW_LOSSLESS != 0;
  uint32_t permissions = CUDARING_DEFAULT_PERMISSIONS;

  /// For a producer that makes only the frames that Producer::demand() asks for, as a camera does.
  /// Each time that the demand rises, it should publish its present picture, even if it has
  /// published that before. Capture times have to increase otherwise, since no consumer gets a
  /// picture twice. The ring frees the slots that the demand does not need.
  bool on_demand = false;

  int device = 0;   ///< The GPU whose primary context is used, unless `context` is given.
  Context context;  ///< The context in which the frames are written.
  /// The stream on which most frames are written, if the caller has one. It has to live as long
  /// as `context.owner`.
  std::optional<Stream> stream;

  /// Runs on a thread of the library, one call at a time, even before the constructor returns. Keep
  /// it quick: no consumer joins or leaves this ring meanwhile.
  std::function<void(const ProducerEvent&)> on_event;

  /// Serves replays, as a camera does. It runs like `on_event`, and either throws the Error to
  /// refuse the consumer with, or makes another Producer with `only_for`. Without it, they are
  /// refused.
  std::function<void(const ReplayRequest&)> on_replay;
  /// Makes a private ring, which admits this consumer and does not listen on `address`.
  ReplayRequest::Caller* only_for = nullptr;
};

/// Each option with its name in Fields and in Python.
void fields(auto& field, ProducerOptions& options) {
  field("address", options.address);
  field("memory", options.memory);
  field("sync_mode", options.sync_mode);
  field("max_slots", options.max_slots);
  field("allow_lossless", options.allow_lossless);
  field("permissions", options.permissions);
  field("device", options.device);
  field("on_demand", options.on_demand);
}

/// The options by name, as the constructor's `more` takes them. Handles and callbacks are left out.
CUDARING_API Fields to_fields(const ProducerOptions& options);

/// Room for one frame, from Producer::acquire(). It can be written until it is published. It is
/// recycled once this object is gone and every consumer has released the frame, and it may outlive
/// its Producer.
///
/// After release() or a move, and in a forked child, the accessors throw ErrorCode::closed.
class CUDARING_API Slot {
 public:
  struct CUDARING_HIDDEN Impl;

  explicit Slot(std::shared_ptr<Impl> impl) noexcept;
  Slot(Slot&&) noexcept;
  Slot& operator=(Slot&&) noexcept;
  ~Slot();

  /// The start of the pixels, to which the planes' offsets are added.
  [[nodiscard]] std::byte* data() const;
  /// The layout that it was acquired with.
  [[nodiscard]] const Layout& layout() const;

  /// Releases the slot unpublished, while GPU work may still write it. It never blocks.
  /// @param stream The slot is not used again until the work enqueued on it so far has ended.
  /// @param stream_owner Is kept for as long as the library needs `stream`.
  void release(Stream stream, std::shared_ptr<void> stream_owner = nullptr) noexcept;

  /// A per-slot cache for the caller's own object. See Frame::slot_cache().
  [[nodiscard]] std::shared_ptr<void>& slot_cache();

 private:
  [[nodiscard]] Impl& impl() const;
  std::shared_ptr<Impl> impl_;
};

/// Pixels outside the ring, for Producer::publish_copy().
struct CopySource {
  std::span<const ConstPlaneData> planes;
  Memory memory = Memory::host;
  Stream stream = nullptr;                ///< The stream with pending GPU work on the pixels.
  CUctx_st* context = nullptr;            ///< That stream's context, if it is not the producer's.
  std::shared_ptr<void> owner;            ///< Kept alive until the copy has read the pixels.
  std::string_view reason = "requested";  ///< The key in ProducerStats::copy_reasons.
  /// The origins of received frames that the pixels were made from, besides FrameInfo::origin.
  std::span<const Origin> made_from;
};

/// The writing end of a ring. Any thread may call any member. publish(), publish_copy(), skip() and
/// finish() share a lock, and their timeouts do not cover the wait for that lock.
///
/// Once it is closed or aborted, acquire(), publish(), publish_copy() and finish() throw
/// ErrorCode::closed. After a ProducerEvent::Kind::failed they throw that failure. While stream()
/// is under a graph capture, publish(), publish_copy() and synchronize() throw
/// ErrorCode::invalid_argument, and acquire() may.
///
/// A producer does not survive fork(). In the child, memory(), device() and stream() still answer.
/// There interrupt(), resume(), close(), abort() and the destructor do nothing, and every other
/// call throws ErrorCode::closed.
class CUDARING_API Producer {
 public:
  /// Starts to listen. It makes missing folders, and replaces a socket on which nobody listens.
  /// @throws Error ErrorCode::address if the address is in use, is not a socket, or is in a folder
  ///     that this user cannot write.
  /// @throws Error ErrorCode::invalid_argument if the address is empty, `max_slots` is under 10,
  ///     `permissions` is over 0777, or an enumeration has an unknown value.
  /// @throws Error ErrorCode::limit if the address or `max_slots` is over its limit.
  /// @throws Error ErrorCode::no_gpu if the ring is to be in CUDA memory, and there is no such GPU
  ///     or it cannot share memory.
  /// @param more Overrides `options`. to_fields() gives the names.
  /// @throws Error ErrorCode::incompatible for an unknown name in `more`.
  /// @throws Error ErrorCode::invalid_argument for a value of the wrong type, or out of its range.
  explicit Producer(ProducerOptions options, const Fields& more = {});
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  ~Producer();

  /// Where the slots are.
  [[nodiscard]] Memory memory() const;
  [[nodiscard]] int device() const;  ///< The GPU's index, or -1 on host memory.
  /// The stream on which frames are cheapest to publish. Null on host memory.
  [[nodiscard]] Stream stream() const;

  /// Gets a slot to write a frame into. It waits for no consumer.
  ///
  /// To give a slot up unpublished while GPU work on it is pending, use Slot::release(). Work on
  /// stream() does not need that.
  /// @param layout The frame's layout, usually from make_layout().
  /// @param stream The stream that will write it. Work enqueued on it from now on runs after the
  ///     slot's previous write.
  /// @return The slot, or nothing while memory is short or the caller holds its whole share of the
  ///     slots. That share is half of the slots not reserved for consumers, and at least 7.
  /// @throws Error ErrorCode::invalid_argument or ErrorCode::limit as validate() does.
  /// @throws Error ErrorCode::out_of_resources if memory is short and the ring has no slot at all.
  [[nodiscard]] std::optional<Slot> acquire(const Layout& layout, Stream stream = nullptr);

  /// Offers a slot to every consumer. It waits until each lossless consumer has room, and in
  /// SyncMode::stream for `stream` too.
  /// @param slot From this producer's acquire(). It may be published again, but not written again.
  /// @param info Is copied, with what its views point to.
  /// @param stream Consumers read the frame after the work that is now pending on it.
  /// @param timeout How long to wait for lossless consumers.
  /// @return Status::ok, even with no consumer. After Status::timeout or Status::interrupted, the
  ///     frame was not published. Status::dropped if its origin is an unfinished frame that this
  ///     process has read. If the origin turns out unfinished only later, consumers are notified.
  /// @throws Error ErrorCode::limit if the caps, the metadata or the stream data is over its limit.
  /// @throws Error ErrorCode::invalid_argument if the slot is another producer's.
  /// @throws Error ErrorCode::closed if the slot has been given up.
  /// @param more Overrides `info`. Frame::all_info() gives the names.
  /// @throws Error ErrorCode::incompatible for an unknown name in `more`.
  /// @throws Error ErrorCode::invalid_argument for a value of the wrong type, or out of its range.
  Status publish(const Slot& slot, const FrameInfo& info = {}, Stream stream = nullptr,
                 Timeout timeout = forever, const Fields& more = {});

  /// Copies pixels from outside the ring into a slot, publishes the slot, and counts the copy.
  /// @param layout The layout that the frame gets in its slot.
  /// @param source The pixels. On a GPU the copy may still be running on return: see
  ///     CopySource::owner and synchronize().
  /// @param info, more As for publish().
  /// @param timeout How long to wait for lossless consumers, and for a slot on their behalf.
  /// @return As for publish(), or Status::dropped if there is no slot and no consumer is lossless.
  /// @throws Error ErrorCode::invalid_argument if `source` has the wrong number of planes, one has
  ///     no address or a stride shorter than its rows, or it is in CUDA memory and the ring is not.
  ///     Also what acquire() and publish() throw.
  Status publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info = {},
                      Timeout timeout = forever, const Fields& more = {});

  /// Relays a received frame with its format, caps, timestamps, metadata and origin. It costs one
  /// copy, and the frame may be released on return. For a clone it blocks: first for the work on
  /// the clone's streams, and then for the copy.
  /// @param regions Replace those that the frame has.
  /// @param more Overrides the rest of its description, as for publish().
  /// @return As for publish_copy(). Status::dropped also if the frame is unfinished. If it is
  ///     pending and turns out unfinished, so does the copy.
  /// @throws Error What publish_copy() and with_regions() throw.
  Status publish(Frame& frame, std::optional<std::span<const Region>> regions = std::nullopt,
                 Timeout timeout = forever, const Fields& more = {});

  /// Like acquire(), for a tensor. Slot::data() is its first element, and publish() gives it its
  /// caps.
  /// @throws Error What tensor_bytes() and acquire() throw.
  [[nodiscard]] std::optional<Slot> acquire_tensor(const TensorType& type, Stream stream = nullptr);

  /// Like publish_copy(), for a compact tensor.
  /// @param source Has one plane, whose stride is not read.
  /// @throws Error What tensor_bytes() and publish_copy() throw.
  Status publish_tensor(const TensorType& type, const CopySource& source,
                        const FrameInfo& info = {}, Timeout timeout = forever,
                        const Fields& more = {});

  /// Publishes a copy of a Batch's tensor. On a GPU, the copy runs on stream(). If the tensor is an
  /// OutTensor, this waits for the copy.
  Status publish_tensor(const BatchTensor& tensor, const FrameInfo& info = {},
                        Timeout timeout = forever, const Fields& more = {});

  /// Waits until the GPU has written every frame so far, and so has read each copy's source.
  void synchronize();

  /// Counts a frame that the caller has dropped, so that consumers see the gap.
  void skip();

  /// What the consumers want, or Demand::all unless the producer is `on_demand`. It rises as soon
  /// as a consumer joins, and falls 3 s after it was last needed. A consumer whose process has not
  /// run for 3 s does not count, unless it is lossless.
  [[nodiscard]] Demand demand() const;

  /// Counts a frame that comes while the demand is not for all, so that `frames` and
  /// `last_frame_age_ns` in the stats still show a live source. Consumers see no gap. If the frame
  /// is published after all, it is not counted again.
  void count_undemanded(int64_t capture_time_ns);

  /// Waits until at least `count` consumers are connected.
  /// @return Status::ok, Status::timeout, or Status::interrupted, which is also the result once the
  ///     producer has closed or failed.
  /// @throws Error ErrorCode::limit if `count` is over limits::consumers.
  Status wait_for_consumers(uint32_t count, Timeout timeout = forever);

  /// Ends the stream, and waits until each lossless consumer has taken its last frame. Publishing
  /// again resumes the stream.
  /// @param timeout How long to wait for those consumers.
  /// @param stream_data Reaches Consumer::final_stream_data(). It is ignored if the stream is
  ///     already at its end.
  /// @return Status::ok, Status::timeout or Status::interrupted. The stream has ended in each case.
  /// @throws Error ErrorCode::limit if `stream_data` is over limits::stream_data_bytes.
  Status finish(Timeout timeout = forever, Bytes stream_data = {});

  /// Makes every call that has to wait for consumers, now and until resume(), return
  /// Status::interrupted. A call that need not wait still succeeds.
  void interrupt();
  /// Undoes interrupt().
  void resume();

  /// Finishes its own GPU work, marks the ring closed and frees the address. It waits for no
  /// consumer: they drain their queues, then see the end. The destructor calls it, or abort() if
  /// an exception is what destroys the producer.
  void close() noexcept;

  /// Like close(), but consumers see a lost producer and not an end.
  /// @param reason Goes into their error. Only its first 3000 bytes are sent.
  void abort(std::string_view reason = {}) noexcept;

  /// Sets `source_state` and `source_error` in the stats, as for a camera.
  /// @param state A word of up to 64 bytes. "live" means that all is well.
  /// @param error Unless empty, it is counted and replaces the previous error. Its first 1000 bytes
  ///     are kept.
  /// @throws Error ErrorCode::limit if `state` is too long.
  void report_source(std::string_view state, std::string_view error = {});

  /// Adds to `source_mended_times` and `source_discarded` in the stats.
  void count_source_faults(uint64_t mended_times, uint64_t discarded);

  /// Changes `permissions` and `allow_lossless`. Connected consumers stay connected.
  /// @throws Error ErrorCode::invalid_argument if `permissions` is over 0777.
  void set_access(uint32_t permissions, bool allow_lossless);

  /// Disconnects the lossless consumer that the last call to give Status::timeout was waiting for.
  /// @param reason Ends the sentence "it threw this consumer out, as", in that consumer's error.
  /// @return False if there is no such consumer.
  bool drop_blocking_consumer(std::string_view reason);

  /// How many consumers get new frames. One that has left and still holds frames does not count.
  [[nodiscard]] uint32_t num_consumers() const;
  /// The ring's counters, and those of each consumer.
  [[nodiscard]] ProducerStats stats() const;
  /// stats() as named fields.
  [[nodiscard]] Fields all_stats() const;

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
