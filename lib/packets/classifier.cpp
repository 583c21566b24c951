#include "packets/classifier.hpp"

#include <set>

#include "base/caps_text.hpp"
#include "base/records.hpp"

namespace cudaring::packets {
namespace {

/// Real parameter sets have tens of bytes. This bounds the memory that a corrupt stream can use.
constexpr size_t max_set_bytes = 4096;

}  // namespace

std::vector<std::byte> with_parameter_sets(Bytes keyframe, Bytes sets, size_t at) {
  std::vector<std::byte> joined;
  for (const Bytes part : {keyframe.first(at), sets, keyframe.subspan(at)})
    append_bytes(joined, part);
  return joined;
}

void Classifier::set_caps(std::string_view caps) {
  // A parser also sends caps when it has only learned more, such as the frame rate.
  const std::optional<NalFormat> format = NalFormat::of(caps);
  const std::string_view configuration = caps_field(caps, "codec_data");
  if (format != format_ || configuration != configuration_) {
    sets_.clear();
    joined_sets_.clear();
  }
  format_ = format;
  configuration_ = configuration;
  unit_aligned_ = caps_field(caps, "alignment") == "nal";
}

void Classifier::remember(const NalUnit& unit) {
  std::vector<std::byte>& set = sets_[unit.key];
  if (as_text(set) == as_text(unit.framed)) return;
  if (unit.is_sequence_set && !set.empty()) ++sequence_changes_;
  set.assign(unit.framed.begin(), unit.framed.end());
  joined_sets_.clear();
}

Classifier::Verdict Classifier::classify(Bytes data, bool keyframe, bool flagged_as_header) {
  Verdict verdict{keyframe ? Kind::keyframe : (flagged_as_header ? Kind::header : Kind::delta)};
  if (!format_) return verdict;

  std::set<uint32_t> own_sets;
  NalUnit last;
  for (Bytes rest = data; const std::optional<NalUnit> unit = take_nal_unit(rest, *format_);) {
    last = *unit;
    if (last.type == NalUnit::Type::delimiter && own_sets.empty()) {
      verdict.parameter_sets_at = static_cast<uint32_t>(data.size() - rest.size());
    } else if (last.type == NalUnit::Type::parameter_set && last.framed.size() <= max_set_bytes) {
      remember(last);
      own_sets.insert(last.key);
    }
  }

  if (unit_aligned_ && (last.type == NalUnit::Type::later_slice || last.is_suffix))
    return {.is_later_part = true};
  if (!last.is_slice() && (unit_aligned_ || !own_sets.empty())) return {Kind::header};
  // A producer may have flagged only the picture's first unit, which is not its slice.
  if (!keyframe && !(unit_aligned_ && last.is_random_access)) return {Kind::delta};
  verdict.kind = Kind::keyframe;
  if (own_sets.size() < sets_.size()) {
    if (joined_sets_.empty()) {
      for (const auto& [key, set] : sets_) append_bytes(joined_sets_, set);
    }
    verdict.parameter_sets = joined_sets_;
  }
  return verdict;
}

}  // namespace cudaring::packets
