#include "gst/camera/source/picture_assembler.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/records.hpp"
#include "cudaring/packets.hpp"
#include "gst/camera/ingest/sei.hpp"

namespace cudaring::camera {
namespace {

// The packet types that RTP adds to the NAL unit types: STAP-A, FU-A, AP and FU.
constexpr unsigned h264_aggregate = 24;
constexpr unsigned h264_fragment = 28;
constexpr unsigned h265_aggregate = 48;
constexpr unsigned h265_fragment = 49;

/// How many pictures, from a keyframe on, must have a correct marker before it is trusted. Some
/// encoders split only their keyframes into slices.
constexpr unsigned pictures_to_prove_markers = 3;

/// Whether a decoder may start at a picture, from its first slice and the units ahead of that.
bool starts_keyframe(Codec codec, Bytes prefix, Bytes slice) {
  if (codec == Codec::h264 ? is_h264_intra_slice(slice) : type_of(codec, slice) >= h265::first_irap)
    return true;
  return std::ranges::any_of(split_units(prefix), [&](Bytes unit) {
    return is_prefix_sei(codec, unit) && recovery_point_in(codec, unit);
  });
}

}  // namespace

PictureAssembler::PictureAssembler(Codec codec, bool has_order_numbers,
                                   std::function<void(Picture)> output)
    : codec_(codec),
      header_bytes_(codec == Codec::h264 ? 1 : 2),
      order_number_bytes_(has_order_numbers ? 2 : 0),
      output_(std::move(output)),
      proofs_needed_(pictures_to_prove_markers) {}

void PictureAssembler::push(const Payload& payload) {
  const Bytes bytes = payload.bytes;
  if (bytes.size() < header_bytes_ + order_number_bytes_) return;
  const unsigned type = type_of(codec_, bytes);
  const bool is_h264 = codec_ == Codec::h264;
  if (type == (is_h264 ? h264_fragment : h265_fragment)) {
    add_fragment(payload);
  } else if (type <= (is_h264 ? h264_aggregate : h265_aggregate)) {
    finish_fragments();
    if (type == (is_h264 ? h264_aggregate : h265_aggregate)) {
      add_aggregate(bytes.subspan(header_bytes_ + order_number_bytes_), payload);
    } else {
      ByteVector unit(bytes.begin(), bytes.end());
      unit.erase(unit.begin() + header_bytes_, unit.begin() + header_bytes_ + order_number_bytes_);
      add_units(unit, payload);
    }
  }
  const size_t size = fragments_.size() + prefix_.size() + (picture_ ? picture_->bytes.size() : 0);
  if (size > limits::packet_bytes)
    fail(ErrorCode::limit, "It sent a picture over the limit of {} bytes", limits::packet_bytes);

  if (!payload.marker || !picture_ || !fragments_.empty()) return;
  is_marked_ = true;
  if (proofs_needed_ == 0 && !markers_are_wrong_) finish_picture();
}

void PictureAssembler::add_aggregate(Bytes units, const Payload& payload) {
  while (units.size() > 2) {
    const size_t size =
        (std::to_integer<size_t>(units[0]) << 8) | std::to_integer<size_t>(units[1]);
    if (size > units.size() - 2) return note_loss();
    add_units(units.subspan(2, size), payload);
    units = units.subspan(std::min(2 + size + (order_number_bytes_ / 2), units.size()));
  }
}

void PictureAssembler::add_fragment(const Payload& payload) {
  const Bytes bytes = payload.bytes;
  if (bytes.size() <= header_bytes_) return;
  const std::byte flags = bytes[header_bytes_];
  size_t start = header_bytes_ + 1;
  if ((flags & std::byte{0x80}) != std::byte{0}) {
    finish_fragments();
    append_bytes(fragments_, bytes.first(header_bytes_));
    fragments_[0] = codec_ == Codec::h264
                        ? (bytes[0] & std::byte{0xe0}) | (flags & std::byte{0x1f})
                        : (bytes[0] & std::byte{0x81}) | ((flags & std::byte{0x3f}) << 1);
    start += order_number_bytes_;
    first_fragment_ = {.timestamp_ns = payload.timestamp_ns, .arrival_ns = payload.arrival_ns};
  } else if (fragments_.empty()) {
    return note_loss();
  }
  append_bytes(fragments_, bytes.subspan(std::min(start, bytes.size())));
  if (role_of(codec_, fragments_) == UnitRole::first_slice) finish_picture();
  if ((flags & std::byte{0x40}) != std::byte{0}) finish_fragments();
}

/// Some cameras never set a fragment's end bit. If no packet was lost, the unit is complete anyway.
void PictureAssembler::finish_fragments() {
  add_units(fragments_, first_fragment_);
  fragments_.clear();
}

/// Some cameras put several NAL units, with start codes, where RTP allows only one.
void PictureAssembler::add_units(Bytes units, const Payload& payload) {
  for (const Bytes unit : split_units(units)) add_unit(unit, payload);
}

void PictureAssembler::add_unit(Bytes unit, const Payload& payload) {
  const UnitRole role = role_of(codec_, unit);
  if (role == UnitRole::prefix) return append_unit(prefix_, unit);
  if (role == UnitRole::suffix) {
    if (picture_) append_unit(picture_->bytes, unit);
    return;
  }
  if (role == UnitRole::first_slice) {
    finish_picture();
    has_had_keyframe_ = has_had_keyframe_ || starts_keyframe(codec_, prefix_, unit);
    is_marked_ = false;
    picture_ = {.timestamp_ns = payload.timestamp_ns, .arrival_ns = payload.arrival_ns};
  }
  markers_are_wrong_ |= is_marked_;
  if (!picture_) return note_loss();
  append_bytes(picture_->bytes, std::exchange(prefix_, {}));
  append_unit(picture_->bytes, unit);
}

void PictureAssembler::finish_picture() {
  std::optional<Picture> picture = std::exchange(picture_, {});
  if (!picture) return;
  if (is_marked_ && has_had_keyframe_ && proofs_needed_ > 0) --proofs_needed_;
  picture->after_loss = std::exchange(has_loss_, false);
  output_(std::move(*picture));
}

void PictureAssembler::note_loss() {
  fragments_.clear();
  // An SEI may belong to a picture that is lost, and would mark the next one as a keyframe.
  const ByteVector prefix = std::exchange(prefix_, {});
  for (const Bytes unit : split_units(prefix)) {
    if (is_parameter_set(codec_, unit)) append_unit(prefix_, unit);
  }
  picture_.reset();
  is_marked_ = false;
  has_loss_ = true;
}

}  // namespace cudaring::camera
