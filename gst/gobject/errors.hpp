// From exceptions to bus messages.
#pragma once

#include <gst/gst.h>

#include <set>
#include <source_location>
#include <string>

#include "base/fail.hpp"

GST_DEBUG_CATEGORY_EXTERN(cudaring_debug);

namespace cudaring::gst {

/// Posts the exception that is being handled as an error.
void post_current_exception(GstElement* element) noexcept;

void post(GstElement* element, GstMessageType type, GQuark domain, int code,
          const std::string& text, std::source_location where = std::source_location::current());

inline void post_warning(GstElement* element, const std::string& text,
                         std::source_location where = std::source_location::current()) {
  post(element, GST_MESSAGE_WARNING, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_FAILED, text, where);
}

/// Posts each distinct warning once, for problems that can recur on every frame. Not thread-safe.
class WarnOnce {
 public:
  explicit WarnOnce(GstElement* element) : element_(element) {}

  void operator()(const std::string& text) {
    constexpr size_t most = 256;  // Bounded, since a peer can choose part of the text.
    if (posted_.size() < most && posted_.insert(text).second) post_warning(element_, text);
  }

 private:
  GstElement* element_;
  std::set<std::string> posted_;
};

}  // namespace cudaring::gst
