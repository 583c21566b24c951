#include "gst/camera/ingest/bitstream_parser.hpp"

#include <algorithm>
#include <functional>

#include "base/bit_reader.hpp"
#include "gst/camera/ingest/sei.hpp"

namespace cudaring::camera {
namespace {

/// Real parameter sets have tens of bytes. This bounds the memory that a damaged stream can use.
constexpr size_t max_parameter_set_bytes = 4096;

bool is_slice(UnitRole role) {
  return role == UnitRole::first_slice || role == UnitRole::later_slice;
}

}  // namespace

std::optional<BitstreamParser::Headers> BitstreamParser::parse(Bytes access_unit) {
  const bool is_h264 = codec_ == Codec::h264;
  Headers headers;
  std::optional<uint32_t> recovery_point;
  bool is_intra = is_h264;
  for (const Bytes unit : split_units(access_unit)) {
    const unsigned type = type_of(codec_, unit);
    const UnitRole role = role_of(codec_, unit);
    if (is_parameter_set(codec_, unit) && !headers.sps) {
      remember(unit);
      headers.has_sps |= is_sps(codec_, unit);
    } else if (is_prefix_sei(codec_, unit)) {
      headers.has_late_sei = headers.sps != nullptr;
      if (!recovery_point) recovery_point = recovery_point_in(codec_, unit);
      orientation_ = orientation_in(codec_, unit).value_or(orientation_);
    } else if (!is_h264 && type == h265::end_of_sequence) {
      restart();
    } else if (role == UnitRole::first_slice && !headers.sps) {
      if (!(is_h264 ? read_h264_slice(unit, headers) : read_h265_slice(unit, headers)))
        return std::nullopt;
    } else if (role == UnitRole::later_slice && !headers.sps) {
      return std::nullopt;
    }
    if (is_slice(role)) {
      is_intra = is_intra && is_h264_intra_slice(unit);
      headers.has_late_sei = false;
    }
  }
  if (!headers.sps) return headers;

  if (recovery_point && !headers.keyframe) {
    headers.keyframe = true;
    headers.recovery_pictures = *recovery_point;
  }
  headers.is_bad_start &= headers.recovery_pictures > 0;
  has_marked_keyframes_ |= headers.keyframe;
  // Later pictures may refer past a plain I picture. But some cameras have no other keyframes.
  if (is_intra && (headers.has_sps || headers.sps->references <= 1 || !has_marked_keyframes_))
    headers.keyframe = true;
  return headers;
}

void BitstreamParser::remember(Bytes unit) {
  if (unit.size() > max_parameter_set_bytes) return;
  const unsigned type = type_of(codec_, unit);
  BitReader bits(unit);
  bits.bits(codec_ == Codec::h264 ? 8 : 16);
  if (is_sps(codec_, unit)) {
    if (const std::optional<Sps> sps = read_sps(codec_, unit)) {
      units_[{type, sps->id}] = sps->unit;
      sps_[sps->id] = *sps;
    }
  } else if (codec_ == Codec::h265 && type == h265::vps) {
    units_[{type, bits.bits(4)}].assign(unit.begin(), unit.end());
  } else if (const uint32_t id = bits.golomb(); id < 256) {
    Pps& pps = pps_[id];
    pps.sps_id = bits.golomb();
    pps.has_output_flag = (bits.bits(2) & 1) == 1;
    pps.extra_header_bits = bits.bits(3);
    units_[{type, id}].assign(unit.begin(), unit.end());
  }
}

std::pair<const BitstreamParser::Pps*, const Sps*> BitstreamParser::sets_for(
    uint32_t pps_id) const {
  const auto pps = pps_.find(pps_id);
  if (pps == pps_.end() || !sps_.contains(pps->second.sps_id)) return {};
  return {&pps->second, &sps_.at(pps->second.sps_id)};
}

/// ITU-T H.264, 7.3.3.
bool BitstreamParser::read_h264_slice(Bytes unit, Headers& headers) {
  BitReader bits(unit);
  const bool is_reference = bits.bits(3) != 0;
  const bool is_idr = bits.bits(5) == h264::idr;
  bits.golomb();  // The first macroblock.
  bits.golomb();  // The slice's type.
  const Sps* const sps = headers.sps = sets_for(bits.golomb()).second;
  if (!sps) return false;
  bits.bits(sps->separate_planes ? 2 : 0);
  headers.is_bad_start = bits.bits(sps->frame_number_bits) == 0;
  headers.is_field = sps->interlaced && bits.bits(1) == 1;
  if (headers.is_field) bits.bits(1);
  headers.keyframe = headers.resets_order = is_idr;
  if (is_idr) {
    bits.golomb();
    restart();
  }
  if (sps->poc_type == 0) {
    headers.order = order_of(bits.bits(sps->poc_bits), sps->poc_bits, is_reference);
    // Most encoders step the POC by 2, one per field, even in progressive video.
    has_odd_counts_ |= !sps->interlaced && headers.order->count % 2 != 0;
    headers.counts_per_picture = has_odd_counts_ ? 1 : 2;
  } else if (sps->max_reorder == 0) {
    headers.order = order_of(uint32_t(anchor_.count + 1) & 0xff, 8, true);
    headers.counts_per_picture = headers.is_field ? 2 : 1;
  }
  return true;
}

/// ITU-T H.265, 7.3.6.1.
bool BitstreamParser::read_h265_slice(Bytes unit, Headers& headers) {
  const unsigned type = type_of(codec_, unit);
  BitReader bits(unit);
  const bool is_lowest_layer = (bits.bits(16) & 7) == 1;
  headers.keyframe = type >= h265::first_irap;
  bits.bits(headers.keyframe ? 2 : 1);
  const auto [pps, sps] = sets_for(bits.golomb());
  headers.sps = sps;
  if (!sps) return false;
  bits.bits(pps->extra_header_bits);
  bits.golomb();  // The slice's type.
  bits.bits((pps->has_output_flag ? 1 : 0) + (sps->separate_planes ? 2 : 0));

  headers.resets_order = headers.keyframe && type != h265::cra;
  if (headers.resets_order) restart();
  const bool is_idr = type == h265::idr_w_radl || type == h265::idr_n_lp;
  const bool is_reference = headers.keyframe || type % 2 == 1;
  const bool leads = type >= h265::first_leading && type <= h265::last_leading;
  headers.order = order_of(is_idr ? 0 : bits.bits(sps->poc_bits), sps->poc_bits,
                           is_lowest_layer && is_reference && !leads);
  return true;
}

/// A slice header has only the POC's low bits. Picks the matching POC nearest to the anchor's.
PictureOrder BitstreamParser::order_of(uint32_t low_bits, unsigned bits, bool is_anchor) {
  if (std::exchange(restarts_, false)) anchor_ = {anchor_.sequence + 1, low_bits};
  const int64_t period = int64_t{1} << bits;
  int64_t ahead = (low_bits - anchor_.count) & (period - 1);
  if (ahead > period / 2) ahead -= period;
  const PictureOrder order{anchor_.sequence, anchor_.count + ahead};
  if (is_anchor) anchor_ = order;
  return order;
}

ByteVector BitstreamParser::with_parameter_sets(Bytes access_unit) const {
  const unsigned delimiter = codec_ == Codec::h264 ? h264::delimiter : h265::delimiter;
  ByteVector whole;
  whole.reserve(access_unit.size() + 256);
  bool has_sets = false;
  for (const Bytes unit : split_units(access_unit)) {
    if (type_of(codec_, unit) != delimiter && !std::exchange(has_sets, true)) {
      for (const auto& [key, set] : units_) append_unit(whole, set);
    }
    if (!is_parameter_set(codec_, unit)) append_unit(whole, unit);
  }
  return whole;
}

ByteVector BitstreamParser::with_seis_first(Bytes access_unit) const {
  std::vector<Bytes> units = split_units(access_unit);
  const auto holds_slice = [&](Bytes unit) { return is_slice(role_of(codec_, unit)); };
  const auto first = std::ranges::find_if(units, holds_slice);
  const auto late = std::find_if(units.rbegin(), units.rend(), holds_slice).base();
  std::rotate(first, late,
              std::stable_partition(late, units.end(), std::bind_front(is_prefix_sei, codec_)));
  ByteVector whole;
  for (const Bytes unit : units) append_unit(whole, unit);
  return whole;
}

}  // namespace cudaring::camera
