// PacketConsumer forwards to packets::PacketReader, and guards against use in a forked child.
#include "base/caps_text.hpp"
#include "link/field_table.hpp"
#include "packets/reader.hpp"

namespace cudaring {

const Packet::Impl& Packet::impl() const {
  if (!impl_) fail(ErrorCode::closed, "The packet is empty");
  return *impl_;
}

Bytes Packet::data() const {
  return impl().record.data;
}

bool Packet::keyframe() const {
  return impl().record.kind == packets::Kind::keyframe;
}

const FrameInfo& Packet::info() const {
  return impl().record.info;
}

Fields Packet::all_info() const {
  return link::FieldCollector::collect(info());
}

int64_t Packet::original_pts_ns() const {
  return impl().original_pts_ns;
}

uint32_t Packet::width() const {
  return number_at(caps_field(info().caps, "width"), 0).value_or(0);
}

uint32_t Packet::height() const {
  return number_at(caps_field(info().caps, "height"), 0).value_or(0);
}

uint64_t Packet::sequence() const {
  return impl().record.sequence;
}

uint64_t Packet::stream_id() const {
  return impl().stream_id;
}

int64_t Packet::publish_time_ns() const {
  return impl().record.publish_time_ns;
}

uint64_t Packet::dropped_before() const {
  return impl().dropped_before;
}

struct PacketConsumer::Impl {
  explicit Impl(const PacketConsumerOptions& options) : reader(options) {}

  /// Returns the reader. Throws in a forked child.
  packets::PacketReader& original() {
    fork.check_original("A packet consumer");
    return reader;
  }

  const os::ForkWitness fork;
  packets::PacketReader reader;
};

PacketConsumer::PacketConsumer(PacketConsumerOptions options, const Fields& more)
    : impl_(std::make_unique<Impl>(
          link::with_fields(std::move(options), more, "packet consumer option"))) {}

PacketConsumer::~PacketConsumer() {
  impl_->fork.is_copy() ? os::abandon(impl_) : close();
}

Status PacketConsumer::next(Packet& packet, Timeout timeout) {
  packet = {};
  return impl_->original().next(packet, Deadline(timeout));
}

void PacketConsumer::skip_to_keyframe() {
  impl_->original().skip_to_keyframe();
}

int PacketConsumer::fd() {
  return impl_->original().end.fd();
}

void PacketConsumer::interrupt() {
  if (!impl_->fork.is_copy()) impl_->reader.end.interrupt();
}

void PacketConsumer::resume() {
  impl_->reader.end.resume();
}

void PacketConsumer::drop_producer(const Packet& packet, const std::string& reason) {
  impl_->original().end.drop_producer(packet.stream_id(), reason);
}

void PacketConsumer::leave() {
  impl_->original().leave();
}

void PacketConsumer::close() noexcept {
  if (!impl_->fork.is_copy()) impl_->reader.close();
}

Bytes PacketConsumer::final_stream_data() const {
  return impl_->fork.is_copy() ? Bytes() : impl_->reader.end.final_stream_data();
}

ConsumerStats PacketConsumer::stats() const {
  return impl_->original().end.stats();
}

Fields PacketConsumer::all_stats() const {
  return to_fields(stats());
}

}  // namespace cudaring
