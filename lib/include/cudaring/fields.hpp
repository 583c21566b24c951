// Options, statistics and frame descriptions as named fields, for properties, Python and JSON.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "cudaring/error.hpp"

namespace cudaring {

struct Field;
class Fields;

/// An enumerator is its name, such as "drop-oldest". Times are int64_t nanoseconds, or no_time.
using Value = std::variant<bool, uint32_t, uint64_t, int64_t, double, std::string,
                           std::vector<std::byte>, Fields, std::vector<Fields>>;

/// Values by name, in the order in which they were added.
class Fields {
 public:
  Fields();
  Fields(std::initializer_list<Field> fields);

  /// Adds the field at the end, or replaces its value if there is one of that name.
  void set(std::string_view name, Value value);

  /// Looks for a field that may be missing.
  /// @return Its value, valid until this object changes, or null if there is no such field.
  [[nodiscard]] const Value* find(std::string_view name) const;

  /// Reads a field that has to be there.
  /// @tparam T One of Value's types. An integer can be read as any integer type that holds it.
  /// @return A copy of its value.
  /// @throws Error ErrorCode::invalid_argument if the field is missing, has another type, or is out
  ///     of the range of `T`.
  template <class T>
  [[nodiscard]] T get(std::string_view name) const;

  /// With end(), iterates over the fields. set() invalidates both.
  [[nodiscard]] const Field* begin() const;
  [[nodiscard]] const Field* end() const;

 private:
  std::vector<Field> fields_;
};

struct Field {
  std::string name;
  Value value;
};

inline Fields::Fields() = default;
inline Fields::Fields(std::initializer_list<Field> fields) : fields_(fields) {}

inline const Field* Fields::begin() const {
  return fields_.data();
}

inline const Field* Fields::end() const {
  return fields_.data() + fields_.size();
}

inline void Fields::set(std::string_view name, Value value) {
  for (Field& field : fields_) {
    if (field.name != name) continue;
    field.value = std::move(value);
    return;
  }
  fields_.push_back({std::string(name), std::move(value)});
}

inline const Value* Fields::find(std::string_view name) const {
  for (const Field& field : fields_) {
    if (field.name == name) return &field.value;
  }
  return nullptr;
}

template <class T>
T Fields::get(std::string_view name) const {
  const auto refuse = [&](const char* why) {
    return Error(ErrorCode::invalid_argument, "The field \"" + std::string(name) + "\" " + why);
  };
  const auto convert = [&]<class Held>(const Held& held) -> T {
    constexpr bool integers = std::is_integral_v<T> && std::is_integral_v<Held> &&
                              !std::is_same_v<T, bool> && !std::is_same_v<Held, bool>;
    if constexpr (std::is_same_v<T, Held>) {
      return held;
    } else if constexpr (integers) {
      if (!std::in_range<T>(held)) throw refuse("is out of range");
      return static_cast<T>(held);
    } else {
      throw refuse("has another type");
    }
  };
  const Value* const value = find(name);
  if (!value) throw refuse("is missing");
  return std::visit(convert, *value);
}

}  // namespace cudaring
