#include "gst/gobject/errors.hpp"

GST_DEBUG_CATEGORY(cudaring_debug);

namespace cudaring::gst {
namespace {

GstResourceError resource_error(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::limit: return GST_RESOURCE_ERROR_SETTINGS;
    case ErrorCode::address: return GST_RESOURCE_ERROR_OPEN_READ_WRITE;
    case ErrorCode::no_producer:
    case ErrorCode::no_gpu: return GST_RESOURCE_ERROR_NOT_FOUND;
    case ErrorCode::refused: return GST_RESOURCE_ERROR_BUSY;
    case ErrorCode::producer_lost: return GST_RESOURCE_ERROR_READ;
    case ErrorCode::out_of_resources: return GST_RESOURCE_ERROR_NO_SPACE_LEFT;
    default: return GST_RESOURCE_ERROR_FAILED;
  }
}

}  // namespace

void post(GstElement* element, GstMessageType type, GQuark domain, int code,
          const std::string& text, std::source_location where) {
  const GstDebugLevel level = type == GST_MESSAGE_INFO ? GST_LEVEL_INFO : GST_LEVEL_WARNING;
  GST_CAT_LEVEL_LOG(cudaring_debug, level, element, "%s", text.c_str());
  // gst-launch-1.0 prints only the debug text of an info message.
  gchar* const debug = type == GST_MESSAGE_INFO ? g_strdup(text.c_str()) : nullptr;
  gst_element_message_full(element, type, domain, code, g_strdup(text.c_str()), debug,
                           where.file_name(), "", static_cast<int>(where.line()));
}

void post_current_exception(GstElement* element) noexcept {
  const auto post_error = [&](GstResourceError code, const char* text) {
    gst_element_message_full(element, GST_MESSAGE_ERROR, GST_RESOURCE_ERROR, code, g_strdup(text),
                             nullptr, __FILE__, "", __LINE__);
  };
  try {
    throw;
  } catch (const Error& error) {
    post_error(resource_error(error.code()), error.what());
  } catch (const std::exception& error) {
    post_error(GST_RESOURCE_ERROR_FAILED, error.what());
  } catch (...) {
    post_error(GST_RESOURCE_ERROR_FAILED, "Unknown exception");
  }
}

}  // namespace cudaring::gst
