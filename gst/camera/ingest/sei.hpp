// The SEI messages of H.264 and H.265 that a camera's stream is searched for.
#pragma once

#include "gst/camera/ingest/nal.hpp"
#include "gst/camera/orientation.hpp"

namespace cudaring::camera {

/// Whether the unit is an SEI that belongs ahead of a picture's slices.
bool is_prefix_sei(Codec codec, Bytes unit);

/// If a prefix SEI has a recovery point message: how many pictures it takes to get a complete one.
std::optional<uint32_t> recovery_point_in(Codec codec, Bytes sei);

/// From a prefix SEI's display orientation message, if it has one.
std::optional<Orientation> orientation_in(Codec codec, Bytes sei);

}  // namespace cudaring::camera
