#pragma once

#include <gst/gst.h>

#include <string>
#include <type_traits>
#include <utility>

struct _GstCudaStream;

namespace cudaring::gst {

/// Owns one reference to a GstObject or a GstMiniObject.
template <class T>
class Ref {
 public:
  Ref() = default;
  /// Takes over the caller's reference.
  explicit Ref(T* owned) noexcept : pointer_(owned) {}
  Ref(const Ref& other) noexcept : Ref(share(other.pointer_)) {}
  Ref(Ref&& other) noexcept : pointer_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~Ref() {
    if (!pointer_) return;
    if constexpr (is_mini_object) {
      gst_mini_object_unref(GST_MINI_OBJECT_CAST(pointer_));
    } else {
      gst_object_unref(pointer_);
    }
  }

  /// Adds a reference of its own.
  static Ref share(T* borrowed) noexcept {
    if (!borrowed) return {};
    if constexpr (is_mini_object) {
      gst_mini_object_ref(GST_MINI_OBJECT_CAST(borrowed));
    } else {
      gst_object_ref(borrowed);
    }
    return Ref(borrowed);
  }

  [[nodiscard]] T* get() const noexcept { return pointer_; }
  [[nodiscard]] T* release() noexcept { return std::exchange(pointer_, nullptr); }
  T* operator->() const noexcept { return pointer_; }
  explicit operator bool() const noexcept { return pointer_ != nullptr; }

 private:
  static constexpr bool is_mini_object =
      std::is_same_v<T, _GstCudaStream> || std::is_same_v<T, GstSample> ||
      std::is_same_v<T, GstContext> || requires(T* object) { object->mini_object; };

  T* pointer_ = nullptr;
};

/// The outermost bin that the element is in, which is usually its pipeline, or else the element.
inline Ref<GstObject> top_level_of(GstElement* element) {
  auto top = Ref<GstObject>::share(GST_OBJECT_CAST(element));
  while (Ref parent{gst_object_get_parent(top.get())}) top = std::move(parent);
  return top;
}

/// Takes over a string that GLib allocated. Null is the empty string.
inline std::string take_string(gchar* owned) {
  std::string text = owned ? owned : "";
  g_free(owned);
  return text;
}

}  // namespace cudaring::gst
