#include "gst/metadata/custom_metas.hpp"

#include "base/envelope.hpp"
#include "gst/gobject/ref.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {
namespace {

/// The records inside a custom meta's record. The text comes first, and each name before its bytes.
enum CustomPart : uint8_t { text = 1, field_name = 2, buffer_field = 3, bytes_field = 4 };

GstBuffer* buffer_in(const GValue* value) {
  return value && GST_VALUE_HOLDS_BUFFER(value) ? gst_value_get_buffer(value) : nullptr;
}

GBytes* bytes_in(const GValue* value) {
  return value && G_VALUE_HOLDS(value, G_TYPE_BYTES)
             ? static_cast<GBytes*>(g_value_get_boxed(value))
             : nullptr;
}

std::vector<std::byte> contents_of(GstBuffer* buffer) {
  std::vector<std::byte> bytes(gst_buffer_get_size(buffer));
  if (!bytes.empty()) gst_buffer_extract(buffer, 0, bytes.data(), bytes.size());
  return bytes;
}

Bytes view_of(GBytes* bytes) {
  return {static_cast<const std::byte*>(g_bytes_get_data(bytes, nullptr)), g_bytes_get_size(bytes)};
}

Ref<GstBuffer> buffer_of(Bytes bytes) {
  return Ref(bytes.empty() ? gst_buffer_new() : gst_buffer_new_memdup(bytes.data(), bytes.size()));
}

/// Calls `visit(name, value)` for each field.
template <class Visit>
void for_each_field(const GstStructure* structure, Visit visit) {
  for (gint i = 0; i < gst_structure_n_fields(structure); ++i) {
    const char* const name = gst_structure_nth_field_name(structure, i);
    visit(name, gst_structure_get_value(structure, name));
  }
}

}  // namespace

bool write_custom_meta(const GstStructure* given, std::vector<std::byte>& out) {
  g_autoptr(GstStructure) rest = gst_structure_copy(given);
  std::vector<std::byte> fields;
  for_each_field(given, [&](const char* name, const GValue* value) {
    GBytes* const bytes = bytes_in(value);
    if (!bytes && !buffer_in(value)) return;
    gst_structure_remove_field(rest, name);
    append_record(fields, CustomPart::field_name, bytes_of(std::string(name)));
    if (bytes) {
      append_record(fields, CustomPart::bytes_field, view_of(bytes));
    } else {
      append_record(fields, CustomPart::buffer_field, contents_of(buffer_in(value)));
    }
  });
  const std::string serialized =
      take_string(gst_structure_serialize_full(rest, GST_SERIALIZE_FLAG_STRICT));
  if (serialized.empty()) return false;
  std::vector<std::byte> head;
  append_record(head, CustomPart::text, bytes_of(serialized));
  append_record(out, envelope::Tag::custom, head, fields);
  return true;
}

std::optional<std::string> read_custom_meta(Cursor body, GstBuffer* buffer) {
  g_autoptr(GstStructure) structure =
      gst_structure_new_from_string(checked_text(body.take_record().body.rest()).c_str());
  if (!structure) return "of a custom type";
  const std::string type = gst_structure_get_name(structure);
  const GstMetaInfo* const info = gst_meta_get_info(type.c_str());
  if (!info || !gst_meta_info_is_custom(info)) return printable(type.substr(0, 200));

  GstStructure* const fields = gst_buffer_add_custom_meta(buffer, type.c_str())->structure;
  for_each_field(structure, [&](const char* name, const GValue* value) {
    gst_structure_set_value(fields, name, value);
  });
  for (std::string name; !body.empty();) {
    auto [part, contents] = body.take_record();
    const Bytes data = contents.rest();
    if (part == CustomPart::field_name) {
      name = checked_name(data);
    } else if (part == CustomPart::buffer_field) {
      gst_structure_set(fields, name.c_str(), GST_TYPE_BUFFER, buffer_of(data).get(), nullptr);
    } else if (part == CustomPart::bytes_field) {
      g_autoptr(GBytes) bytes = g_bytes_new(data.data(), data.size());
      gst_structure_set(fields, name.c_str(), G_TYPE_BYTES, bytes, nullptr);
    }
  }
  return std::nullopt;
}

bool is_application_meta(const GstMeta* meta) {
  static const GstMetaInfo* const info = gst_meta_get_info(application_meta);
  return meta->info == info;
}

std::vector<std::byte> take_application_bytes(GstStructure* fields) {
  const GValue* const value = gst_structure_get_value(fields, "bytes");
  std::vector<std::byte> taken;
  if (GstBuffer* const buffer = buffer_in(value)) taken = contents_of(buffer);
  if (GBytes* const bytes = bytes_in(value)) append_bytes(taken, view_of(bytes));
  if (!taken.empty()) gst_structure_remove_field(fields, "bytes");
  return taken;
}

void add_application_bytes(Bytes bytes, GstBuffer* buffer) {
  if (bytes.empty()) return;
  GstStructure* fields = nullptr;
  for (gpointer state = nullptr; GstMeta* const meta = gst_buffer_iterate_meta(buffer, &state);) {
    if (is_application_meta(meta)) fields = reinterpret_cast<GstCustomMeta*>(meta)->structure;
  }
  if (!fields || gst_structure_has_field(fields, "bytes"))
    fields = gst_buffer_add_custom_meta(buffer, application_meta)->structure;
  gst_structure_set(fields, "bytes", GST_TYPE_BUFFER, buffer_of(bytes).get(), nullptr);
}

}  // namespace cudaring::gst
