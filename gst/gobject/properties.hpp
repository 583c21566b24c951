// Parts of the elements' descriptions that more than one has.
#pragma once

#include <gst/gst.h>

#include "cudaring/stats.hpp"

namespace cudaring::gst {

inline constexpr const char* authors = "The cudaring authors";

/// An enumeration type with those values, which end with an empty one and are never freed.
GType enum_type(const char* name, const GEnumValue* values);

GParamSpec* address_spec();
GParamSpec* device_spec(const char* blurb);
GParamSpec* work_spec(const char* blurb);

/// Adds the one pad, which has video in CUDA memory or in system memory.
void add_video_pad(gpointer klass, GstPadDirection direction);

/// A new structure of that name.
GstStructure* to_structure(const char* name, const Fields& fields);

}  // namespace cudaring::gst
