// From exceptions to bus messages.
#pragma once

#include <gst/gst.h>

#include <source_location>
#include <string>

#include "cudaring/error.hpp"
#include "gst/common/heat.hpp"

GST_DEBUG_CATEGORY_EXTERN(cudaring_debug);

namespace cudaring::gst {

/// Posts the exception that is being handled as an error.
PLUGIN_COLD void post_current_exception(GstElement* element) noexcept;

PLUGIN_COLD void post(GstElement* element, GstMessageType type, GQuark domain, int code,
                      const std::string& text,
                      std::source_location where = std::source_location::current());

inline void post_warning(GstElement* element, const std::string& text,
                         std::source_location where = std::source_location::current()) {
  post(element, GST_MESSAGE_WARNING, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_FAILED, text, where);
}

}  // namespace cudaring::gst
