// AAC as ADTS, which has a header on each frame in place of the caps. See ISO/IEC 14496-3.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cudaring::command {

/// Makes the ADTS frames of one AAC configuration.
class Adts {
 public:
  /// From an AudioSpecificConfig, which is the caps' codec_data.
  /// @throws Error If ADTS cannot describe it.
  static Adts from_codec_data(std::string_view codec_data);

  /// From the first header of a packet that is ADTS already. Nothing if it starts with none.
  static std::optional<Adts> from_frames(std::string_view packet);

  /// A raw AAC frame with all that a decoder needs ahead of it.
  [[nodiscard]] std::string framed(std::string_view raw) const;

  /// One frame of silence. Empty if the configuration does not list the channels.
  [[nodiscard]] std::string silence() const;

  [[nodiscard]] double frame_seconds() const;

  /// How many AAC frames those ADTS frames hold.
  static int64_t frames_in(std::string_view packet);

 private:
  class BitReader;

  /// The syntactic elements that carry channels, with their ids in a frame.
  enum class Element : uint8_t { single = 0, pair = 1, low_frequency = 3 };
  struct Instance {
    Element element;
    uint32_t tag;
  };

  void list_standard_channels();
  void copy_program_config(BitReader& config);

  uint32_t object_type_ = 0;
  uint32_t rate_index_ = 0;
  uint32_t channel_configuration_ = 0;
  /// A layout with no standard number, such as quad, is described by this element in each frame.
  std::string program_config_;
  std::vector<Instance> channels_;
};

}  // namespace cudaring::command
