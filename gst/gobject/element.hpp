// Puts a C++ object inside a GObject element, and keeps its exceptions from reaching C.
#pragma once

#include <gst/gst.h>

#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/mutex.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// A property that takes effect when the element next starts.
inline constexpr auto set_when_stopped =
    static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
inline constexpr auto set_any_time = static_cast<GParamFlags>(
    G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);
inline constexpr auto read_only =
    static_cast<GParamFlags>(G_PARAM_READABLE | G_PARAM_STATIC_STRINGS);

/// The base of `Self`, whose GObject derives from `Parent`. `Self` has a constructor from
/// `Parent*`, and a static `describe(ParentClass*)` that adds its properties and virtual methods.
template <class Self, class Settings, class Parent, class ParentClass>
class Element {
 public:
  Element& operator=(const Element&) = delete;

  static Self& of(gpointer object) { return *static_cast<Instance*>(object)->self; }

  static GType register_type(GType parent_type, const char* name) {
    return g_type_register_static_simple(parent_type, name, sizeof(ParentClass), init_class,
                                         sizeof(Instance), init_instance, GTypeFlags{});
  }

 protected:
  ~Element() = default;

  [[nodiscard]] Parent* object() const { return object_; }
  [[nodiscard]] GstElement* element() const { return GST_ELEMENT_CAST(object_); }
  static ParentClass* parent() { return parent_class_; }
  static GstElementClass* parent_element() { return GST_ELEMENT_CLASS(parent_class_); }

  [[nodiscard]] Settings settings() const {
    const Lock lock(settings_mutex_);
    return settings_;
  }

  /// Adds a property that is stored in the settings. Its default comes from `spec` alone.
  template <class T, class Part>
  static void add_setting(gpointer klass, T Part::* member, GParamSpec* spec,
                          void (Self::*on_change)() = nullptr) {
    const auto get = [member](Self& self, GValue* value) { write(value, self.settings().*member); };
    add(klass, {spec, get, setter_of(member), on_change});
  }

  /// Adds a setting that is a length of time. The property is a guint that counts its units.
  template <class Unit, class Part>
  static void add_duration(gpointer klass, Unit Part::* member, GParamSpec* spec) {
    const auto get = [member](Self& self, GValue* value) {
      g_value_set_uint(value, (self.settings().*member).count());
    };
    const auto set = [member](Element& self, const GValue* value) {
      const Lock lock(self.settings_mutex_);
      self.settings_.*member = Unit(g_value_get_uint(value));
    };
    add(klass, {spec, get, set});
  }

  /// Adds a string setting whose getter returns only `show(value)`.
  template <class Part>
  static void add_secret(gpointer klass, std::string Part::* member,
                         std::string (*show)(const std::string&), GParamSpec* spec,
                         void (Self::*on_change)()) {
    const auto get = [member, show](Self& self, GValue* value) {
      write(value, show(self.settings().*member));
    };
    add(klass, {spec, get, setter_of(member), on_change});
  }

  /// A property that can only be read.
  static void add_reading(gpointer klass, std::function<void(Self&, GValue*)> get,
                          GParamSpec* spec) {
    add(klass, {spec, std::move(get)});
  }

 private:
  friend Self;
  template <class, class, class>
  friend class RingSink;
  template <class, class, class>
  friend class RingSource;
  explicit Element(Parent* object) : object_(object) {}
  Element(const Element&) = delete;

  struct Instance {
    Parent parent;
    Self* self;
  };

  struct Property {
    GParamSpec* spec;
    std::function<void(Self&, GValue*)> get;
    std::function<void(Self&, const GValue*)> set;
    void (Self::*on_change)() = nullptr;
  };

  static auto setter_of(auto member) {
    return [member](Element& self, const GValue* value) {
      const Lock lock(self.settings_mutex_);
      read(value, self.settings_.*member);
    };
  }

  static std::vector<Property>& properties() {
    static auto* const all = new std::vector<Property>;  // A class is never unloaded.
    return *all;
  }

  static void add(gpointer klass, Property property) {
    properties().push_back(std::move(property));
    g_object_class_install_property(G_OBJECT_CLASS(klass), properties().size(),
                                    properties().back().spec);
  }

  static void init_class(gpointer klass, gpointer /*data*/) noexcept {
    parent_class_ = static_cast<ParentClass*>(g_type_class_peek_parent(klass));
    GObjectClass* const object_class = G_OBJECT_CLASS(klass);
    object_class->get_property = [](GObject* object, guint id, GValue* value,
                                    GParamSpec*) noexcept {
      properties()[id - 1].get(of(object), value);
    };
    object_class->set_property = [](GObject* object, guint id, const GValue* value,
                                    GParamSpec*) noexcept {
      const Property& property = properties()[id - 1];
      property.set(of(object), value);
      if (property.on_change) (of(object).*property.on_change)();
    };
    object_class->finalize = [](GObject* object) noexcept {
      delete &of(object);
      G_OBJECT_CLASS(parent_class_)->finalize(object);
    };
    Self::describe(static_cast<ParentClass*>(klass));
  }

  static void init_instance(GTypeInstance* type_instance, gpointer /*klass*/) noexcept {
    auto* const instance = reinterpret_cast<Instance*>(type_instance);
    instance->self = new Self(&instance->parent);  // NOLINT(bugprone-unhandled-exception-at-new)
    for (const Property& property : properties()) {
      if (property.set)
        property.set(*instance->self, g_param_spec_get_default_value(property.spec));
    }
  }

  template <class T>
  static void read(const GValue* value, T& member) {
    if constexpr (std::is_same_v<T, std::string>) {
      member = take_string(g_value_dup_string(value));
    } else if constexpr (std::is_enum_v<T>) {
      member = static_cast<T>(g_value_get_enum(value));
    } else if constexpr (std::is_same_v<T, bool>) {
      member = g_value_get_boolean(value) != FALSE;
    } else if constexpr (std::is_same_v<T, gint>) {
      member = g_value_get_int(value);
    } else if constexpr (std::is_same_v<T, guint>) {
      member = g_value_get_uint(value);
    } else if constexpr (std::is_same_v<T, gdouble>) {
      member = g_value_get_double(value);
    } else if constexpr (std::is_same_v<T, gint64>) {
      member = g_value_get_int64(value);
    } else {
      member = g_value_get_uint64(value);
    }
  }

  template <class T>
  static void write(GValue* value, const T& member) {
    if constexpr (std::is_same_v<T, std::string>) {
      g_value_set_string(value, member.c_str());
    } else if constexpr (std::is_enum_v<T>) {
      g_value_set_enum(value, static_cast<gint>(member));
    } else if constexpr (std::is_same_v<T, bool>) {
      g_value_set_boolean(value, member);
    } else if constexpr (std::is_same_v<T, gint>) {
      g_value_set_int(value, member);
    } else if constexpr (std::is_same_v<T, guint>) {
      g_value_set_uint(value, member);
    } else if constexpr (std::is_same_v<T, gdouble>) {
      g_value_set_double(value, member);
    } else if constexpr (std::is_same_v<T, gint64>) {
      g_value_set_int64(value, member);
    } else {
      g_value_set_uint64(value, member);
    }
  }

  static inline ParentClass* parent_class_ = nullptr;
  Parent* object_;
  mutable Mutex settings_mutex_;  // A leaf lock: nothing is called while it is held.
  Settings settings_ GUARDED_BY(settings_mutex_){};
};

/// Makes a member function a GObject virtual method: `klass->start = Virtual<&Sink::start>::call`.
/// An exception is posted as a bus error, and the method returns GST_FLOW_ERROR, FALSE or null.
template <auto Method>
struct Virtual;

template <class Self, class Result, class... Arguments, Result (Self::*Method)(Arguments...)>
struct Virtual<Method> {
  template <class Object>
  static Result call(Object* object, Arguments... arguments) noexcept {
    try {
      return (Self::of(object).*Method)(arguments...);
    } catch (...) {
      post_current_exception(GST_ELEMENT_CAST(object));
      if constexpr (std::is_same_v<Result, GstFlowReturn>) {
        return GST_FLOW_ERROR;
      } else {
        return Result();
      }
    }
  }
};

}  // namespace cudaring::gst
