#pragma once

#include <functional>

#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Gives each message of a pipeline to `handler`, on the thread that posts it. None is queued.
inline void on_messages(GstElement* pipeline, std::function<void(GstMessage*)> handler) {
  using Handler = decltype(handler);
  const auto call = [](GstBus*, GstMessage* message, gpointer kept) {
    (*static_cast<Handler*>(kept))(Ref(message).get());
    return GST_BUS_DROP;
  };
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline), call, new Handler(std::move(handler)),
                           [](gpointer kept) { delete static_cast<Handler*>(kept); });
}

/// A parsed error or warning message from a bus.
struct Complaint {
  explicit Complaint(GstMessage* message) {
    g_autoptr(GError) error = nullptr;
    gchar* debug = nullptr;
    (message->type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(
        message, &error, &debug);
    domain = error->domain;
    code = error->code;
    text = error->message;
    // The first line of the details is a place in the source code.
    const std::string details = take_string(debug);
    const size_t end = details.find('\n');
    if (end == std::string::npos) return;
    const std::string more = details.substr(end + 1);
    const bool repeats_text = g_ascii_strncasecmp(more.c_str(), text.c_str(), text.size()) == 0;
    text = repeats_text ? more : text + " " + more;
  }

  GQuark domain;
  int code;
  std::string text;
};

}  // namespace cudaring::gst
