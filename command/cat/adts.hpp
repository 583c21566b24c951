// AAC as ADTS, where a header on each frame replaces the caps. See ISO/IEC 14496-3.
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

  /// From the first header of a packet that is already ADTS. Nothing if the packet has no header.
  static std::optional<Adts> from_frames(std::string_view packet);

  /// Prepends the ADTS header, and any program_config_element, to a raw AAC frame.
  [[nodiscard]] std::string framed(std::string_view raw) const;

  /// One frame of silence. Empty if the configuration does not list the channels.
  [[nodiscard]] std::string silence() const;

  [[nodiscard]] double frame_seconds() const;

  /// Counts the AAC frames in a packet of ADTS frames.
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
  /// The program_config_element. Sent in each frame if the layout has no standard number, as quad.
  std::string program_config_;
  std::vector<Instance> channels_;
};

}  // namespace cudaring::command
