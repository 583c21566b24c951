// Properties, pad templates and GValue conversions that several elements share.
#pragma once

#include <gst/gst.h>

#include "cudaring/stats.hpp"
#include "gst/gobject/element.hpp"

namespace cudaring::gst {

inline constexpr const char* authors = "The cudaring authors";

inline constexpr double most_seconds = 1e9;
inline constexpr double default_max_delay_s = 2;

enum class MemoryChoice : uint8_t { automatic, cuda, host };

/// Registers an enum type. `values` ends with an empty entry, and must be static.
GType enum_type(const char* name, const GEnumValue* values);

GParamSpec* address_spec();
GParamSpec* device_spec(const char* blurb, GParamFlags flags = set_when_stopped);
GParamSpec* work_spec(const char* blurb);

// Properties that both the sinks and the camera have.
GParamSpec* memory_spec(GParamFlags flags);
GParamSpec* permissions_spec(GParamFlags flags);
GParamSpec* allow_lossless_spec(GParamFlags flags);
GParamSpec* max_delay_spec(GParamFlags flags);
GParamSpec* history_spec(double by_default, GParamFlags flags);
GParamSpec* max_bytes_spec(GParamFlags flags);
GParamSpec* producer_stats_spec();

/// A duration property in seconds, with default 0, and the conversion of its value.
GParamSpec* seconds_spec(const char* name, const char* nick, const char* blurb);
Timeout from_seconds(double seconds);

/// Adds the pad template "sink" or "src".
void add_pad(gpointer klass, GstPadDirection direction, const Ref<GstCaps>& caps);

/// Adds the element's only pad template, for video in CUDA memory or in system memory.
void add_video_pad(gpointer klass, GstPadDirection direction);

/// Adds the element's only pad template, for any caps.
void add_any_pad(gpointer klass, GstPadDirection direction);

/// The fields as a new GstStructure called `name`.
GstStructure* to_structure(const char* name, const Fields& fields);

}  // namespace cudaring::gst
