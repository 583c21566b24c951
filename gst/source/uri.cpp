#include "gst/source/uri.hpp"

#include <string>
#include <vector>

#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {
namespace {

gchar* get_uri(GstURIHandler* source) noexcept {
  g_autofree gchar* address = nullptr;
  g_object_get(source, "address", &address, nullptr);
  g_autofree gchar* path = g_canonicalize_filename(address, nullptr);
  g_autofree gchar* escaped = g_uri_escape_string(path, "/", FALSE);
  return g_strconcat("cudaring://", escaped, nullptr);
}

gboolean refuse(GError** error, GstURIError code, const std::string& why) {
  g_set_error_literal(error, GST_URI_ERROR, code, printable(why).c_str());
  return FALSE;
}

/// Sets the property, or with `dry_run` only says whether it could.
bool set_from_text(GstURIHandler* source, const char* name, const char* text, bool dry_run) {
  GParamSpec* const spec = g_object_class_find_property(G_OBJECT_GET_CLASS(source), name);
  if (!spec || (spec->flags & G_PARAM_WRITABLE) == 0) return false;
  g_auto(GValue) value = G_VALUE_INIT;
  g_value_init(&value, spec->value_type);
  if (!gst_value_deserialize(&value, text) || g_param_value_validate(spec, &value)) return false;
  if (!dry_run) g_object_set_property(G_OBJECT(source), name, &value);
  return true;
}

gboolean set_uri(GstURIHandler* source, const gchar* text, GError** error) noexcept {
  if (GST_STATE(source) > GST_STATE_READY) {
    return refuse(error, GST_URI_ERROR_BAD_STATE, "The URI cannot change while the source runs");
  }
  g_autoptr(GUri) uri = g_uri_parse(text, G_URI_FLAGS_ENCODED_QUERY, nullptr);
  const char* const host = uri ? g_uri_get_host(uri) : nullptr;
  if (!uri || (host && *host) || *g_uri_get_path(uri) != '/') {
    return refuse(error, GST_URI_ERROR_BAD_URI,
                  std::string(text) +
                      " is not cudaring:// and an absolute path, as in cudaring:///tmp/camera");
  }
  const char* const query = g_uri_get_query(uri);
  g_autoptr(GHashTable) options =
      g_uri_parse_params(query ? query : "", -1, "&", G_URI_PARAMS_NONE, nullptr);
  if (!options)
    return refuse(error, GST_URI_ERROR_BAD_URI, std::string(text) + " has a malformed query");

  for (const bool dry_run : {true, false}) {
    GHashTableIter option;
    g_hash_table_iter_init(&option, options);
    for (gpointer name = nullptr, value = nullptr;
         g_hash_table_iter_next(&option, &name, &value);) {
      if (!set_from_text(source, static_cast<char*>(name), static_cast<char*>(value), dry_run)) {
        return refuse(error, GST_URI_ERROR_BAD_URI,
                      std::string(text) +
                          " has an unknown property or a bad value: " + static_cast<char*>(name));
      }
    }
  }
  g_object_set(source, "address", g_uri_get_path(uri), nullptr);
  return TRUE;
}

}  // namespace

void add_uri_handler(GType source) {
  const auto init = [](gpointer interface, gpointer /*data*/) {
    auto* const handler = static_cast<GstURIHandlerInterface*>(interface);
    handler->get_type = [](GType) { return GST_URI_SRC; };
    handler->get_protocols = [](GType) -> const gchar* const* {
      static const gchar* const protocols[] = {"cudaring", nullptr};
      return protocols;
    };
    handler->get_uri = get_uri;
    handler->set_uri = set_uri;
  };
  const GInterfaceInfo info{init, nullptr, nullptr};
  g_type_add_interface_static(source, GST_TYPE_URI_HANDLER, &info);
}

}  // namespace cudaring::gst
