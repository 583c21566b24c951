#include "gst/metadata/labels.hpp"

#include <atomic>
#include <charconv>

namespace cudaring::gst {
namespace {

constexpr std::string_view stand_in_prefix = "cudaring-label-";

/// Whether this process may make a quark for one more label. There is room for the 21,843 classes
/// of ImageNet-21k, at a cost of a few MiB.
bool has_room_for(const std::string& label) {
  constexpr size_t most_labels = 32768;
  constexpr size_t most_bytes = size_t{1} << 20;
  static std::atomic<size_t> labels = 0;
  static std::atomic<size_t> bytes = 0;
  if (labels >= most_labels || bytes + label.size() > most_bytes) return false;
  ++labels;
  bytes += label.size();
  return true;
}

/// The array in the buffer's CudaRingLabelsMeta, or null.
const GValue* labels_of(GstBuffer* buffer) {
  static const GType api = gst_meta_get_info(labels_meta)->api;
  const auto* const meta = reinterpret_cast<GstCustomMeta*>(gst_buffer_get_meta(buffer, api));
  const GValue* const labels = meta ? gst_structure_get_value(meta->structure, "labels") : nullptr;
  return labels && GST_VALUE_HOLDS_ARRAY(labels) ? labels : nullptr;
}

/// Null if there is no such string.
const char* label_at(const GValue* labels, guint number) {
  if (!labels || number >= gst_value_array_get_size(labels)) return nullptr;
  const GValue* const item = gst_value_array_get_value(labels, number);
  return G_VALUE_HOLDS_STRING(item) ? g_value_get_string(item) : nullptr;
}

}  // namespace

LabelWriter::LabelWriter(GstBuffer* buffer) {
  const GValue* const labels = labels_of(buffer);
  while (const char* const label = label_at(labels, labels_.size())) add_stand_in(label);
}

GQuark LabelWriter::quark_of(const std::string& label) {
  if (label.empty()) return 0;
  if (const auto found = stand_ins_.find(label); found != stand_ins_.end()) return found->second;
  // A label that looks like a stand-in needs one, or it would be read as another label.
  if (!label.starts_with(stand_in_prefix)) {
    if (const GQuark known = g_quark_try_string(label.c_str())) return known;
    if (has_room_for(label)) return g_quark_from_string(label.c_str());
  }
  return add_stand_in(label);
}

GQuark LabelWriter::add_stand_in(const std::string& label) {
  const std::string name = std::string(stand_in_prefix) + std::to_string(labels_.size());
  const auto added = stand_ins_.emplace(label, g_quark_from_string(name.c_str())).first;
  labels_.push_back(&added->first);
  return added->second;
}

void LabelWriter::finish(GstBuffer* buffer) const {
  if (labels_.empty()) return;
  GValue array = G_VALUE_INIT;
  gst_value_array_init(&array, labels_.size());
  for (const std::string* const label : labels_) {
    GValue item = G_VALUE_INIT;
    g_value_set_string(g_value_init(&item, G_TYPE_STRING), label->c_str());
    gst_value_array_append_and_take_value(&array, &item);
  }
  GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer, labels_meta);
  if (!meta) meta = gst_buffer_add_custom_meta(buffer, labels_meta);
  gst_structure_take_value(meta->structure, "labels", &array);
}

LabelReader::LabelReader(GstBuffer* buffer) : labels_(labels_of(buffer)) {}

std::string LabelReader::label_of(GQuark quark) const {
  const std::string_view name = quark != 0 ? g_quark_to_string(quark) : "";
  if (name.starts_with(stand_in_prefix)) {
    guint number = G_MAXUINT;
    std::from_chars(name.data() + stand_in_prefix.size(), name.data() + name.size(), number);
    if (const char* const label = label_at(labels_, number)) return label;
  }
  return std::string(name);
}

}  // namespace cudaring::gst
