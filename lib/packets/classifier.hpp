#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "packets/nal_units.hpp"
#include "packets/shared.hpp"

namespace cudaring::packets {

/// A keyframe's bytes, with the parameter sets that it lacks inserted `at` that offset.
std::vector<std::byte> with_parameter_sets(Bytes keyframe, Bytes sets, size_t at);

/// Finds out where in a stream a consumer can start, and what it then needs. Many cameras send
/// their H.264 or H.265 parameter sets only once, so it remembers those.
class Classifier {
 public:
  struct Verdict {
    Kind kind = Kind::delta;
    /// The parameter sets to insert, if a keyframe lacks some. Valid until the next call.
    Bytes parameter_sets;
    uint32_t parameter_sets_at = 0;  ///< After the access unit delimiter, which has to come first.
    bool is_later_part = false;      ///< The packet is one NAL unit, and goes on with a picture.

    [[nodiscard]] bool starts_picture() const { return kind != Kind::header && !is_later_part; }
  };

  void set_caps(std::string_view caps);

  /// `keyframe` and `flagged_as_header` are what the producer says of the packet.
  [[nodiscard]] Verdict classify(Bytes data, bool keyframe, bool flagged_as_header);

  /// Whether a packet is one NAL unit, and not a whole picture.
  [[nodiscard]] bool is_unit_aligned() const { return unit_aligned_; }

  /// How often a sequence parameter set has been replaced by another, as for a new size.
  [[nodiscard]] uint64_t sequence_changes() const { return sequence_changes_; }

 private:
  void remember(const NalUnit& unit);

  std::optional<NalFormat> format_;
  std::string configuration_;  // The caps' codec_data, which has parameter sets of its own.
  bool unit_aligned_ = false;
  std::map<uint32_t, std::vector<std::byte>> sets_;
  std::vector<std::byte> joined_sets_;  // Empty when out of date.
  uint64_t sequence_changes_ = 0;
};

}  // namespace cudaring::packets
