// The pixel formats that the project knows. The elements' caps, Python's shapes and what
// to_tensor() can read all follow from this table.
#pragma once

#include <string_view>

#include "cudaring/layout.hpp"

namespace cudaring::formats {

/// What a format's planes are made of.
struct PlaneSet {
  size_t count;
  Samples first;
  Samples others = {};
  bool even_height = false;  ///< Whether GStreamer pads the height to an even one.
};

inline constexpr PlaneSet gray_8{1, {1, 1}};
inline constexpr PlaneSet gray_16{1, {2, 1}};
inline constexpr PlaneSet packed_3x8{1, {1, 3}};
inline constexpr PlaneSet packed_4x8{1, {1, 4}};
inline constexpr PlaneSet packed_4x16{1, {2, 4}};
inline constexpr PlaneSet packed_32{1, {4, 1}};
inline constexpr PlaneSet packed_422{1, {1, 4, 1, 0}};
inline constexpr PlaneSet semi_planar_420_8{2, {1, 1}, {1, 2, 1, 1}, true};
inline constexpr PlaneSet semi_planar_420_16{2, {2, 1}, {2, 2, 1, 1}, true};
inline constexpr PlaneSet planar_420_8{3, {1, 1}, {1, 1, 1, 1}, true};
inline constexpr PlaneSet planar_420_16{3, {2, 1}, {2, 1, 1, 1}, true};
inline constexpr PlaneSet planar_422_8{3, {1, 1}, {1, 1, 1, 0}};
inline constexpr PlaneSet planar_422_16{3, {2, 1}, {2, 1, 1, 0}, true};
inline constexpr PlaneSet planar_3x8{3, {1, 1}, {1, 1}};
inline constexpr PlaneSet planar_3x16{3, {2, 1}, {2, 1}};
inline constexpr PlaneSet planar_4x8{4, {1, 1}, {1, 1}};

/// What a format's samples mean.
struct Colours {
  /// A letter for each sample of a group, a space between planes. Empty if samples share a word.
  std::string_view order;
  unsigned depth = 8;  ///< The bits of a sample that count.
  unsigned shift = 0;  ///< The unused bits below those.
};

struct Format {
  std::string_view name;  ///< GStreamer's.
  PlaneSet planes;
  Colours colours;
  /// The first GStreamer minor version whose CUDA memory supports it. No API reports this.
  unsigned cuda_memory_since;
  /// Whether a tensor of this shape is taken to be in this format, if none is named.
  bool is_implied = false;
};

inline constexpr unsigned never = ~0U;
inline constexpr bool implied = true;

/// In the order in which the elements prefer them.
inline constexpr Format all[] = {
    {"NV12", semi_planar_420_8, {"Y UV"}, 24},
    {"I420", planar_420_8, {"Y U V"}, 24},
    {"YV12", planar_420_8, {"Y V U"}, 24},
    {"NV21", semi_planar_420_8, {"Y VU"}, 24},
    {"P010_10LE", semi_planar_420_16, {"Y UV", 10, 6}, 24},
    {"P012_LE", semi_planar_420_16, {"Y UV", 12, 4}, 24},
    {"P016_LE", semi_planar_420_16, {"Y UV", 16}, 24},
    {"I420_10LE", planar_420_16, {"Y U V", 10}, 24},
    {"I420_12LE", planar_420_16, {"Y U V", 12}, 24},
    {"Y42B", planar_422_8, {"Y U V"}, 24},
    {"I422_10LE", planar_422_16, {"Y U V", 10}, 24},
    {"I422_12LE", planar_422_16, {"Y U V", 12}, 24},
    {"Y444", planar_3x8, {"Y U V"}, 24},
    {"Y444_10LE", planar_3x16, {"Y U V", 10}, 24},
    {"Y444_12LE", planar_3x16, {"Y U V", 12}, 24},
    {"Y444_16LE", planar_3x16, {"Y U V", 16}, 24},
    {"YUY2", packed_422, {"YUYV"}, 24},
    {"UYVY", packed_422, {"UYVY"}, 24},
    {"RGBA", packed_4x8, {"RGBA"}, 24, implied},
    {"BGRA", packed_4x8, {"BGRA"}, 24},
    {"ARGB", packed_4x8, {"ARGB"}, 24},
    {"ABGR", packed_4x8, {"ABGR"}, 24},
    {"RGBx", packed_4x8, {"RGBx"}, 24},
    {"BGRx", packed_4x8, {"BGRx"}, 24},
    {"RGB", packed_3x8, {"RGB"}, 24, implied},
    {"BGR", packed_3x8, {"BGR"}, 24},
    {"RGB10A2_LE", packed_32, {}, 24},
    {"BGR10A2_LE", packed_32, {}, 24},
    {"RGBP", planar_3x8, {"R G B"}, 24, implied},
    {"BGRP", planar_3x8, {"B G R"}, 24},
    {"GBR", planar_3x8, {"G B R"}, 24},
    {"GBR_10LE", planar_3x16, {"G B R", 10}, 24},
    {"GBR_12LE", planar_3x16, {"G B R", 12}, 24},
    {"GBR_16LE", planar_3x16, {"G B R", 16}, 24},
    {"GBRA", planar_4x8, {"G B R A"}, 24},
    {"VUYA", packed_4x8, {"VUYA"}, 26},
    {"ARGB64", packed_4x16, {"ARGB", 16}, 28},
    {"GRAY8", gray_8, {"Y"}, never, implied},
    {"GRAY16_LE", gray_16, {"Y", 16}, never, implied},
    {"xRGB", packed_4x8, {"xRGB"}, never},
    {"xBGR", packed_4x8, {"xBGR"}, never},
    {"AYUV", packed_4x8, {"AYUV"}, never},
    {"RGBA64_LE", packed_4x16, {"RGBA", 16}, never, implied},
};

/// Null for a format that is not in the table.
constexpr const Format* find(std::string_view name) {
  for (const Format& format : all) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

}  // namespace cudaring::formats
