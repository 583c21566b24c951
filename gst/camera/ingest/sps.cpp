// The syntax is that of ITU-T H.264, 7.3.2.1.1 and E.1.1, and of H.265, 7.3.2.2.
#include "gst/camera/ingest/sps.hpp"

#include <algorithm>

#include "base/bit_reader.hpp"

namespace cudaring::camera {
namespace {

/// Reads a unit, and writes what it reads to a copy. To replace a field, read it from `in` and
/// write the new one.
class UnitCopier {
 public:
  explicit UnitCopier(Bytes unit) : in(unit) {}

  uint32_t bits(unsigned count) {
    uint32_t value = 0;
    for (; count > 0; --count) {
      out_.push_back(in.bits(1) == 1);
      value = (value << 1) | uint32_t{out_.back()};
    }
    return value;
  }
  bool flag() { return bits(1) == 1; }
  uint32_t golomb() { return write_golomb(in.golomb()); }
  void golombs(uint32_t count) {
    for (; count > 0 && !in.is_past_end(); --count) golomb();
  }

  void write_bits(unsigned count, uint64_t value) {
    while (count > 0) out_.push_back(((value >> --count) & 1) == 1);
  }
  uint32_t write_golomb(uint32_t value) {
    const uint64_t code = uint64_t{value} + 1;
    write_bits((2 * std::bit_width(code)) - 1, code);
    return value;
  }

  void copy_rest() {
    while (!in.is_past_end()) bits(1);
    out_.pop_back();  // finish() writes the stop bit.
  }

  /// The copy, with its stop bit and its emulation prevention bytes.
  ByteVector finish() {
    write_bits(1, 1);
    write_bits((8 - (out_.size() % 8)) % 8, 0);
    ByteVector unit;
    for (size_t at = 0; at < out_.size(); at += 8) {
      unsigned byte = 0;
      for (size_t bit = at; bit < at + 8; ++bit) byte = (byte << 1) | unsigned{out_[bit]};
      if (byte <= 3 && unit.size() >= 2 && (unit.back() | unit.end()[-2]) == std::byte{0})
        unit.push_back(std::byte{3});
      unit.push_back(std::byte(byte));
    }
    return unit;
  }

  BitReader in;

 private:
  std::vector<bool> out_;
};

/// Crop offsets are in chroma samples, and in field rows if the video is interlaced.
void copy_crop(UnitCopier& copier, uint32_t chroma_format, SpsEdits edits, Sps& sps) {
  const auto offset = [&] {
    const uint32_t samples = copier.in.golomb();
    copier.write_golomb(edits.no_crop_offset ? 0 : samples);
    return std::min(samples, limits::dimension);
  };
  if (!copier.flag()) return;
  sps.crop.left = offset() * (chroma_format == 1 || chroma_format == 2 ? 2 : 1);
  copier.golomb();
  sps.crop.top = offset() * (chroma_format == 1 ? 2 : 1) * (sps.interlaced ? 2 : 1);
  copier.golomb();
}

void copy_scaling_lists(UnitCopier& copier, unsigned lists) {
  for (unsigned list = 0; list < lists; ++list) {
    if (!copier.flag()) continue;
    uint8_t scale = 8;
    for (unsigned left = list < 6 ? 16 : 64; left > 0 && scale != 0; --left) {
      const uint32_t code = copier.golomb();  // A signed difference.
      scale += (code & 1) == 1 ? (code + 1) / 2 : -(code / 2);
    }
  }
}

bool copy_hrd(UnitCopier& copier) {
  if (!copier.flag()) return false;
  const uint32_t schedules = std::min(copier.golomb(), 31U) + 1;
  copier.bits(8);
  for (uint32_t i = 0; i < schedules; ++i) {
    copier.golombs(2);
    copier.flag();
  }
  copier.bits(20);
  return true;
}

/// Everything of an H.264 VUI that comes before `bitstream_restriction_flag`.
void copy_vui_start(UnitCopier& copier, Sps& sps) {
  constexpr uint32_t explicit_aspect_ratio = 255;
  if (copier.flag() && copier.bits(8) == explicit_aspect_ratio) copier.bits(32);
  if (copier.flag()) copier.flag();  // Overscan.
  if (copier.flag()) {
    copier.bits(3);
    sps.full_range = copier.flag();
    if (copier.flag()) copier.bits(24);  // The primaries, the transfer and the matrix.
  }
  if (copier.flag()) copier.golombs(2);  // Where the chroma samples lie.
  if (copier.flag()) copier.bits(65);    // The frame rate.
  const bool has_nal_hrd = copy_hrd(copier);
  if (copy_hrd(copier) || has_nal_hrd) copier.flag();
  copier.flag();
}

/// Copies the VUI, from `vui_parameters_present_flag` on. False if it is truncated.
bool copy_vui(UnitCopier& copier, bool no_reordering, Sps& sps) {
  const bool has_vui = copier.in.bits(1) == 1;
  copier.write_bits(1, has_vui || no_reordering ? 1 : 0);
  if (has_vui) copy_vui_start(copier, sps);
  if (!has_vui && !no_reordering) return true;
  if (!has_vui) copier.write_bits(8, 0);

  const bool has_restriction = has_vui && copier.in.bits(1) == 1;
  copier.write_bits(1, has_restriction || no_reordering ? 1 : 0);
  if (has_restriction) {
    copier.flag();
    copier.golombs(4);
    sps.max_reorder = std::min(copier.in.golomb(), 16U);
    const uint32_t buffering = copier.in.golomb();
    if (!no_reordering) {
      copier.write_golomb(sps.max_reorder);
      copier.write_golomb(buffering);
    }
  } else if (no_reordering) {
    copier.write_bits(1, 1);
    for (const uint32_t no_limit : {0, 0, 15, 15}) copier.write_golomb(no_limit);
  }
  if (no_reordering) {
    copier.write_golomb(0);
    // max_dec_frame_buffering. GStreamer's decoders output a picture early only while the DPB has a
    // free slot, besides the references and the new picture.
    copier.write_golomb(std::min(sps.references + 2, 16U));
  }
  return !copier.in.is_past_end();
}

bool copy_h264(UnitCopier& copier, SpsEdits edits, Sps& sps) {
  constexpr uint32_t baseline = 66;
  const uint32_t profile = copier.bits(16) & 0xff;
  copier.bits(16);
  sps.id = copier.golomb();
  uint32_t chroma_format = 1;
  if (profile != baseline && profile != 77 && profile != 88) {
    chroma_format = copier.golomb();
    sps.separate_planes = chroma_format == 3 && copier.flag();
    copier.golombs(2);
    copier.flag();
    if (copier.flag()) copy_scaling_lists(copier, chroma_format == 3 ? 12 : 8);
  }
  sps.frame_number_bits = std::min(copier.golomb(), 13U) + 4;
  sps.poc_type = copier.golomb();
  if (sps.poc_type == 0) sps.poc_bits = std::min(copier.golomb(), 13U) + 4;
  if (sps.poc_type == 1) {
    copier.flag();
    copier.golombs(2);
    copier.golombs(copier.golomb());
  }
  sps.references = copier.golomb();
  copier.flag();
  copier.golombs(2);  // The size.
  sps.interlaced = !copier.flag();
  copier.bits(sps.interlaced ? 2 : 1);
  copy_crop(copier, chroma_format, edits, sps);
  if (copier.in.is_past_end() || sps.id > 31 || sps.references > 16 || sps.poc_type > 2)
    return false;

  const bool no_reordering = edits.no_reordering && !sps.interlaced;
  const std::pair before_vui(copier, sps);
  if (!copy_vui(copier, no_reordering, sps)) {
    std::tie(copier, sps) = before_vui;
    copier.in = BitReader({});  // Parse again as if there were no VUI.
    copy_vui(copier, no_reordering, sps);
  }
  if (sps.poc_type == 2 || profile == baseline) sps.max_reorder = 0;
  return sps.frame_number_bits <= 16;
}

bool copy_h265(UnitCopier& copier, SpsEdits edits, Sps& sps) {
  constexpr unsigned profile_bits = 88;
  constexpr unsigned level_bits = 8;
  const uint32_t sub_layers = (copier.bits(24) >> 1) & 7;
  copier.bits(profile_bits + level_bits);
  unsigned more_bits = 0;
  for (uint32_t layer = 0; sub_layers > 0 && layer < 8; ++layer) {
    const uint32_t present = copier.bits(2);
    if (layer < sub_layers)
      more_bits += ((present >> 1) * profile_bits) + ((present & 1) * level_bits);
  }
  copier.bits(more_bits);
  sps.id = copier.golomb();
  const uint32_t chroma_format = copier.golomb();
  sps.separate_planes = chroma_format == 3 && copier.flag();
  copier.golombs(2);  // The size.
  copy_crop(copier, chroma_format, edits, sps);
  copier.golombs(2);  // The bit depths.
  sps.poc_bits = std::min(copier.golomb(), 13U) + 4;
  for (uint32_t layer = copier.flag() ? 0 : sub_layers; layer <= sub_layers; ++layer) {
    sps.references = copier.golomb();
    sps.max_reorder = std::min(copier.in.golomb(), 16U);
    copier.write_golomb(edits.no_reordering ? 0 : sps.max_reorder);
    copier.golomb();
  }
  if (copier.in.is_past_end()) return false;
  copier.copy_rest();
  return sps.id <= 15;
}

}  // namespace

std::optional<Sps> read_sps(Codec codec, Bytes unit, SpsEdits edits) {
  UnitCopier copier(unit);
  Sps sps;
  const bool is_valid = (codec == Codec::h264 ? copy_h264 : copy_h265)(copier, edits, sps);
  if (!is_valid || sps.poc_bits > 16) return std::nullopt;
  sps.unit = copier.finish();
  return sps;
}

ByteVector with_edited_sps(Codec codec, Bytes stream, SpsEdits edits) {
  ByteVector edited;
  edited.reserve(stream.size() + 64);
  for (const Bytes unit : split_units(stream)) {
    const std::optional<Sps> sps =
        is_sps(codec, unit) ? read_sps(codec, unit, edits) : std::nullopt;
    append_unit(edited, sps ? Bytes(sps->unit) : unit);
  }
  return edited;
}

}  // namespace cudaring::camera
