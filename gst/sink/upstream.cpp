#include "gst/sink/upstream.hpp"

#include <algorithm>

#include "gst/gobject/ref.hpp"

namespace cudaring::gst {
namespace {

using Elements = std::vector<Ref<GstElement>>;

/// The element that is linked to a sink pad. From inside a bin, that may be one outside it.
Ref<GstElement> element_before(GstPad* sink_pad) {
  const Ref peer(gst_pad_get_peer(sink_pad));
  Ref owner(peer ? gst_object_get_parent(GST_OBJECT_CAST(peer.get())) : nullptr);
  if (GST_IS_PAD(owner.get())) return element_before(GST_PAD_CAST(owner.get()));  // Ghost pad.
  return Ref(GST_ELEMENT_CAST(owner.release()));
}

/// `element`, and then everything upstream of it.
Elements with_upstream(GstElement* element) {
  const auto add = [](GstElement*, GstPad* pad, gpointer list) -> gboolean {
    Elements& found = *static_cast<Elements*>(list);
    Ref<GstElement> before = element_before(pad);
    if (before && std::ranges::count(found, before.get(), &Ref<GstElement>::get) == 0)
      found.push_back(std::move(before));
    return TRUE;
  };
  Elements found{Ref<GstElement>::share(element)};
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (size_t i = 0; i < found.size(); ++i)
    gst_element_foreach_sink_pad(found[i].get(), add, &found);
  return found;
}

/// Adds the file that `element` reads, or those that are read inside it.
void add_files(GstElement* element, std::vector<std::string>& files) {
  if (GST_IS_BIN(element)) {
    const auto add = [](const GValue* child, gpointer list) {
      add_files(GST_ELEMENT_CAST(g_value_get_object(child)),
                *static_cast<std::vector<std::string>*>(list));
    };
    GstIterator* const children = gst_bin_iterate_sources(GST_BIN_CAST(element));
    while (gst_iterator_foreach(children, add, &files) == GST_ITERATOR_RESYNC)
      gst_iterator_resync(children);
    gst_iterator_free(children);
  } else if (GST_IS_URI_HANDLER(element) &&
             gst_uri_handler_get_uri_type(GST_URI_HANDLER(element)) == GST_URI_SRC) {
    const std::string uri = take_string(gst_uri_handler_get_uri(GST_URI_HANDLER(element)));
    std::string path = take_string(g_filename_from_uri(uri.c_str(), nullptr, nullptr));
    if (!path.empty() && std::ranges::count(files, path) == 0) files.push_back(std::move(path));
  }
}

}  // namespace

bool feeds(GstObject* origin, GstElement* element) {
  return std::ranges::any_of(with_upstream(element), [&](const auto& other) {
    return other.get() != element &&
           gst_object_has_as_ancestor(origin, GST_OBJECT_CAST(other.get())) != FALSE;
  });
}

std::vector<std::string> input_files_of(GstElement* element) {
  std::vector<std::string> files;
  for (const auto& other : with_upstream(element)) add_files(other.get(), files);
  return files;
}

}  // namespace cudaring::gst
