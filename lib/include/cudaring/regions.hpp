// Publishes what a model found, beside the cameras and with none of their pixels.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cudaring/batch.hpp"
#include "cudaring/producer.hpp"

namespace cudaring {

struct RegionProducerOptions {
  /// The regions of the camera `door` are at `door.NAME`. It is made of letters, digits, - and _,
  /// and is neither "video" nor "audio".
  std::string name;
  Timeout history{CUDARING_DEFAULT_REGION_HISTORY_NS};  ///< How long results are kept.
  std::string dir;  ///< The folder for the rings. By default each is beside its camera.

  /// As in ProducerOptions, for all the rings. Calls for different rings may overlap.
  std::function<void(const ProducerEvent&)> on_event;
};

/// Keeps a ring of packets for each camera, or other ring of frames, with one packet for each frame
/// that a model has seen. A PacketConsumer reads them: see Packet::regions().
///
/// A ring starts with its camera's first result, and has the camera's permissions. It outlasts a
/// restart of the camera's server, and ends once the camera has been gone for 5 s. Any thread may
/// call any member, and none waits for a consumer. See Producer for the behaviour after fork().
class CUDARING_API RegionProducer {
 public:
  /// @throws Error ErrorCode::invalid_argument or ErrorCode::limit for an option.
  explicit RegionProducer(RegionProducerOptions options);
  RegionProducer(const RegionProducer&) = delete;
  RegionProducer& operator=(const RegionProducer&) = delete;
  /// Closes the rings, or aborts them if an exception is unwinding the stack.
  ~RegionProducer();

  /// Publishes a packet for each frame, with its regions, origin, size and capture time. Frames may
  /// come in any order. Several frames' packets are written just after it returns, on the library's
  /// thread, and the next call throws any error from that.
  /// @param regions A list for each frame, in its pixels, as from Batch::to_regions(). An empty
  ///     list says that the model found nothing.
  /// @throws Error ErrorCode::invalid_argument or ErrorCode::limit for the number of lists, or as
  ///     with_regions() does. Nothing has been published then.
  /// @throws Error As PacketProducer's constructor does, if a camera's ring cannot be made. The
  ///     other cameras' regions have been published, and the next call tries again.
  /// @throws Error ErrorCode::closed after close() or abort().
  void publish(std::span<const FrameId> frames, std::span<const std::vector<Region>> regions);
  void publish(const Batch& batch, std::span<const std::vector<Region>> regions);
  void publish(const Frame& frame, std::span<const Region> regions);

  /// Ends every ring. Consumers read what is left, and then see the end.
  void close() noexcept;

  /// Like close(), but consumers see a lost producer, with that reason, and wait for the next.
  void abort(std::string_view reason = {}) noexcept;

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
