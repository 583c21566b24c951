// Rings of packets: compressed video, audio, or any other stream of bytes, with a history.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cudaring/consumer.hpp"
#include "cudaring/producer.hpp"

namespace cudaring {

namespace limits {
inline constexpr size_t packet_bytes = size_t{16} << 20;
inline constexpr uint64_t history_bytes = uint64_t{2} << 30;
}  // namespace limits

struct PacketProducerOptions {
  std::string address{default_address};
  std::string caps;  ///< GStreamer caps, until a packet sets new ones. Empty for plain bytes.
  /// How long packets are kept, extended back to a keyframe. 0 keeps only from the newest keyframe.
  Timeout history{0};
  /// Bounds the history, and how far a lossless consumer may fall behind before publish() waits.
  uint64_t max_bytes = CUDARING_DEFAULT_MAX_BYTES;
  bool allow_lossless = CUDARING_DEFAULT_ALLOW_LOSSLESS != 0;
  uint32_t permissions = CUDARING_DEFAULT_PERMISSIONS;

  /// As in ProducerOptions.
  std::function<void(const ProducerEvent&)> on_event;
};

/// Each option with its name in Fields and in Python.
void fields(auto& field, PacketProducerOptions& options) {
  field("address", options.address);
  field("caps", options.caps);
  field("history_ns", options.history);
  field("max_bytes", options.max_bytes);
  field("allow_lossless", options.allow_lossless);
  field("permissions", options.permissions);
}

/// The writing end of a ring of packets. It needs no GPU. Any thread may call any member. See
/// Producer for the calls that have no comment here, and for the behaviour after fork().
class CUDARING_API PacketProducer {
 public:
  /// Starts to listen.
  /// @param more Overrides `options` by name, as to_fields() gives them.
  /// @throws Error As Producer's constructor does, and ErrorCode::invalid_argument or
  ///     ErrorCode::limit if `history` is negative, or `max_bytes` is 0 or over its limit.
  explicit PacketProducer(PacketProducerOptions options, const Fields& more = {});
  PacketProducer(const PacketProducer&) = delete;
  PacketProducer& operator=(const PacketProducer&) = delete;
  ~PacketProducer();

  /// Copies a packet into the ring. H.264 and H.265 have to come as whole pictures or NAL units.
  /// @param keyframe Whether a consumer can start with it.
  /// @param info Empty caps mean the previous caps. `present_time_ns` is the CLOCK_MONOTONIC time
  ///     of the PTS (or of the DTS if there is no PTS), and synchronizes several rings. By default
  ///     the first timestamp maps to its packet's capture time.
  /// @param timeout How long to wait for a lossless consumer that is `max_bytes` behind.
  /// @param more Overrides `info` by name.
  /// @return Status::ok, even with no consumer. After Status::timeout or Status::interrupted,
  ///     nobody got the packet.
  /// @throws Error ErrorCode::limit if the packet, its caps, metadata or stream data is over its
  ///     limit. The ring is then as it was.
  Status publish(Bytes data, bool keyframe = true, const FrameInfo& info = {},
                 Timeout timeout = forever, const Fields& more = {});

  /// The ring's own copy of the last packet's data, or null before the first. It stays unchanged
  /// for as long as the pointer is kept, so a producer can use its history with no second copy.
  [[nodiscard]] std::shared_ptr<const std::byte> last_data() const;

  Status wait_for_consumers(uint32_t count, Timeout timeout = forever);
  Status finish(Timeout timeout = forever, Bytes stream_data = {});
  void interrupt();
  void resume();
  void close() noexcept;
  void abort(std::string_view reason = {}) noexcept;
  void report_source(std::string_view state, std::string_view error = {});
  void count_source_faults(uint64_t mended_times, uint64_t discarded);
  void set_access(uint32_t permissions, bool allow_lossless);
  bool drop_blocking_consumer(std::string_view reason);

  /// Changes `history` and `max_bytes`. Packets already kept stay, as far as they fit.
  /// @throws Error As the constructor does for them.
  void set_history(Timeout history, uint64_t max_bytes);

  [[nodiscard]] uint32_t num_consumers() const;
  /// `frames` counts packets, `format` is the media type, and `bytes` is the ring's memory.
  [[nodiscard]] ProducerStats stats() const;
  /// stats() as named fields.
  [[nodiscard]] Fields all_stats() const;

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

/// A packet from PacketConsumer::next(). It never changes, outlives both ends of its ring, and may
/// be copied and used on any thread. It keeps some MiB of the ring's memory mapped, so copy the
/// bytes of one that is kept for long. While it is empty, its calls throw ErrorCode::closed.
class CUDARING_API Packet {
 public:
  struct CUDARING_HIDDEN Impl;

  Packet() noexcept = default;
  explicit Packet(std::shared_ptr<const Impl> impl) noexcept : impl_(std::move(impl)) {}

  /// False while it is empty.
  explicit operator bool() const noexcept { return impl_ != nullptr; }

  /// The producer's bytes. After a late start or a gap, an H.264 or H.265 keyframe also has the
  /// parameter sets that it needs.
  [[nodiscard]] Bytes data() const;
  [[nodiscard]] bool keyframe() const;

  /// The producer's description of the packet. The timestamps are shifted if the producer's went
  /// backwards or jumped relative to `present_time_ns`, as after a restart.
  [[nodiscard]] const FrameInfo& info() const;
  [[nodiscard]] Fields all_info() const;
  [[nodiscard]] int64_t original_pts_ns() const;  ///< The PTS before that shift.

  /// The regions in info().metadata, as from a RegionProducer. See results.hpp.
  [[nodiscard]] std::vector<Region> regions() const { return regions_in(info().metadata); }
  /// The frame that the packet was made from. All zero if there is none.
  [[nodiscard]] Origin origin() const { return info().origin; }
  // The size of the picture that its caps describe, or 0. Regions are in the pixels of that size.
  [[nodiscard]] uint32_t width() const;
  [[nodiscard]] uint32_t height() const;

  [[nodiscard]] uint64_t sequence() const;   ///< Counts a producer's packets from 1.
  [[nodiscard]] uint64_t stream_id() const;  ///< New for each run of a producer.
  [[nodiscard]] int64_t publish_time_ns() const;
  [[nodiscard]] uint64_t dropped_before() const;  ///< Packets missed since the last one.

 private:
  [[nodiscard]] const Impl& impl() const;
  std::shared_ptr<const Impl> impl_;
};

struct PacketConsumerOptions {
  std::string address{default_address};
  std::string name;  ///< Shown in the producer's stats. By default the program and its PID.
  /// Starts at the last keyframe that is at least this old, or else at the oldest keyframe.
  Timeout rewind{0};
  /// Ends the stream this long after the time that `rewind` or `start_ns` selects. 0 is no limit.
  Timeout duration{0};
  /// With Delivery::drop_oldest, a consumer that is overrun resumes at the oldest keyframe.
  Delivery delivery = Delivery::drop_oldest;

  // As in ConsumerOptions.
  Timeout connection_timeout{CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS};
  Reconnect reconnect = Reconnect::automatic;
  std::function<void(const ConsumerEvent&)> on_event;

  /// In place of `rewind`, starts at the last keyframe at or before this `present_time_ns`, which
  /// for a camera is the capture time. next() throws ErrorCode::refused if it is outside the
  /// history.
  int64_t start_ns = no_time;
};

/// Each option with its name in Fields and in Python.
void fields(auto& field, PacketConsumerOptions& options) {
  field("address", options.address);
  field("name", options.name);
  field("rewind_ns", options.rewind);
  field("start_ns", options.start_ns);
  field("duration_ns", options.duration);
  field("delivery", options.delivery);
  field("connection_timeout_ns", options.connection_timeout);
  field("reconnect", options.reconnect);
}

/// The reading end of a ring of packets. Its output is always decodable: it starts and resumes at a
/// keyframe, and timestamps never go backwards. Any thread may call any member. See Consumer for
/// the calls that have no comment here, and for the behaviour after fork().
class CUDARING_API PacketConsumer {
 public:
  /// Starts to connect in the background, and never blocks.
  /// @param more Overrides `options` by name, as to_fields() gives them.
  /// @throws Error As Consumer's constructor does, and ErrorCode::invalid_argument for
  ///     Delivery::latest, a negative time, or both `rewind` and `start_ns`.
  explicit PacketConsumer(PacketConsumerOptions options, const Fields& more = {});
  PacketConsumer(const PacketConsumer&) = delete;
  PacketConsumer& operator=(const PacketConsumer&) = delete;
  ~PacketConsumer();

  /// Waits for the next packet. What a dead producer had published is still delivered.
  /// @param packet Stays empty unless the result is Status::ok.
  /// @return As Consumer::next(). Status::ended also comes once `duration` is over, and 1 s later
  ///     if the ring is silent then.
  /// @throws Error As Consumer::next(). A ring of frames gives ErrorCode::incompatible.
  Status next(Packet& packet, Timeout timeout = forever);

  /// Call it after discarding a packet. The next packet delivered will be a keyframe.
  void skip_to_keyframe();

  [[nodiscard]] int fd();
  void interrupt();
  void resume();
  void drop_producer(const Packet& packet, const std::string& reason);
  void leave();
  void close() noexcept;

  [[nodiscard]] Bytes final_stream_data() const;
  [[nodiscard]] ConsumerStats stats() const;
  [[nodiscard]] Fields all_stats() const;

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

/// The options by name, as the constructors' `more` takes them. The callbacks are left out.
CUDARING_API Fields to_fields(const PacketProducerOptions& options);
CUDARING_API Fields to_fields(const PacketConsumerOptions& options);

}  // namespace cudaring
