// Choosing, making and linking other plugins' elements.
#pragma once

#include <vector>

#include "base/fail.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

using Elements = std::vector<Ref<GstElement>>;

inline Ref<GstElement> make_element(const char* factory, const char* name = nullptr) {
  GstElement* const made = gst_element_factory_make(factory, name);
  if (!made) {
    fail(ErrorCode::invalid_argument,
         "GStreamer has no {}. Install its plugin, or add that to GST_PLUGIN_PATH", factory);
  }
  return Ref(GST_ELEMENT_CAST(gst_object_ref_sink(made)));
}

/// The factories of `type` with a pad in `direction` that can have `caps`, highest rank first.
inline std::vector<Ref<GstElementFactory>> factories_for(GstElementFactoryListType type,
                                                         const GstCaps* caps,
                                                         GstPadDirection direction = GST_PAD_SINK,
                                                         GstRank least = GST_RANK_MARGINAL) {
  GList* const all = gst_element_factory_list_get_elements(type, least);
  GList* const fitting = g_list_sort(gst_element_factory_list_filter(all, caps, direction, FALSE),
                                     gst_plugin_feature_rank_compare_func);
  std::vector<Ref<GstElementFactory>> found;
  for (const GList* item = fitting; item; item = item->next)
    found.emplace_back(GST_ELEMENT_FACTORY_CAST(item->data));
  g_list_free(fitting);
  gst_plugin_feature_list_free(all);
  return found;
}

/// Appends an element from the first factory. False if there is none.
inline bool append_best(Elements& chain, const std::vector<Ref<GstElementFactory>>& factories) {
  if (!factories.empty()) chain.push_back(make_element(GST_OBJECT_NAME(factories.front().get())));
  return !factories.empty();
}

inline bool has_property(gpointer object, const char* name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(object), name) != nullptr;
}

inline Ref<GstPad> pad_of(const Ref<GstElement>& element, const char* name) {
  return Ref(gst_element_get_static_pad(element.get(), name));
}

/// The pad's current caps, or its possible caps before negotiation.
inline Ref<GstCaps> caps_on(GstPad* pad) {
  Ref caps(gst_pad_get_current_caps(pad));
  return caps ? std::move(caps) : Ref(gst_pad_query_caps(pad, nullptr));
}

/// Such as "video/x-h264". Empty if the pad's caps are ANY.
inline std::string media_type_on(GstPad* pad) {
  return std::string(media_type_in(caps_on(pad).get()));
}

inline void link(const Ref<GstElement>& from, const Ref<GstElement>& to,
                 const char* to_pad = nullptr) {
  if (!gst_element_link_pads(from.get(), nullptr, to.get(), to_pad)) {
    fail(ErrorCode::incompatible, "{} cannot feed {}", G_OBJECT_TYPE_NAME(from.get()),
         G_OBJECT_TYPE_NAME(to.get()));
  }
}

/// Adds the elements to the bin, and links each to the next.
inline void add_chain(GstElement* bin, const Elements& chain) {
  for (size_t i = 0; i < chain.size(); ++i) {
    gst_bin_add(GST_BIN_CAST(bin), chain[i].get());
    if (i > 0) link(chain[i - 1], chain[i]);
  }
}

}  // namespace cudaring::gst
