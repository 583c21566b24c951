// The SEI messages of H.264 and H.265 that a camera's stream is searched for.
#pragma once

#include "gst/camera/ingest/nal.hpp"
#include "gst/camera/orientation.hpp"

namespace cudaring::camera {

/// Whether the unit is an SEI that belongs ahead of a picture's slices. The other two take only
/// such.
bool is_prefix_sei(Codec codec, Bytes unit);

/// The count of pictures in its recovery point message, if it has one.
std::optional<uint32_t> recovery_point_in(Codec codec, Bytes sei);

/// From its display orientation message, if it has one.
std::optional<Orientation> orientation_in(Codec codec, Bytes sei);

}  // namespace cudaring::camera
