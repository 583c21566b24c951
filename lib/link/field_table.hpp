// Converts between a struct and Fields. A struct's table is a function `fields(field, record)`,
// which calls `field(name, member)` for each member, with a tag first if it crosses the wire.
#pragma once

#include <map>
#include <optional>

#include "base/enum_names.hpp"
#include "link/tables.hpp"

namespace cudaring::link {

/// Copies the members that a table lists into Fields.
class FieldCollector {
 public:
  template <class Record>
  static Fields collect(Record record) {
    FieldCollector collector;
    fields(collector, record);
    return std::move(collector.collected_);
  }

  void operator()(uint32_t /*tag*/, std::string_view name, const auto& member) {
    (*this)(name, member);
  }
  void operator()(std::string_view name, const auto& member) {
    collected_.set(name, to_value(member));
  }

 private:
  template <class T>
  static Value to_value(const T& member) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(member));
    } else {
      return member;
    }
  }
  static Value to_value(int number) { return int64_t{number}; }
  static Value to_value(Timeout time) { return time == forever ? no_time : time.count(); }
  static Value to_value(std::chrono::microseconds time) { return time.count(); }
  static Value to_value(std::optional<Memory> memory) {
    return memory ? to_value(*memory) : "auto";
  }
  static Value to_value(std::string_view text) { return std::string(text); }
  static Value to_value(Bytes bytes) { return std::vector(bytes.begin(), bytes.end()); }
  static Value to_value(const std::map<std::string, uint64_t>& counts) {
    Fields result;
    for (const auto& [name, count] : counts) result.set(name, count);
    return result;
  }
  template <class Record>
  static Value to_value(const std::vector<Record>& records) {
    std::vector<Fields> result;
    result.reserve(records.size());
    for (const Record& record : records) result.push_back(collect(record));
    return result;
  }

  Fields collected_;
};

/// Sets a struct's members from Fields. Members that are views then point into the Fields.
class FieldAssigner {
 public:
  /// `what` names the kind of field in the error for an unknown name, such as "consumer option".
  template <class Record>
  static void assign(Record& record, const Fields& given, std::string_view what) {
    for (const Field& field : given) {
      FieldAssigner assigner(given, field.name);
      fields(assigner, record);
      if (assigner.found_) continue;
      fail(ErrorCode::incompatible, "cudaring {} has no {} \"{}\". Check the spelling", version(),
           what, field.name);
    }
  }

  void operator()(std::string_view name, auto& member) {
    if (name != name_) return;
    found_ = true;
    read(member);
  }

 private:
  FieldAssigner(const Fields& given, std::string_view name) : given_(given), name_(name) {}

  template <class T>
  void read(T& member) const {
    if constexpr (std::is_enum_v<T>) {
      member = enumerator_named<T>(held<std::string>(), name_);
    } else {
      member = given_.get<T>(name_);
    }
  }
  void read(double& number) const {
    const bool is_real = std::holds_alternative<double>(*given_.find(name_));
    number = is_real ? held<double>() : static_cast<double>(given_.get<int64_t>(name_));
  }
  void read(Timeout& time) const {
    const auto ns = given_.get<int64_t>(name_);
    time = ns == no_time ? forever : Timeout(ns);
  }
  void read(std::chrono::microseconds& time) const {
    time = std::chrono::microseconds(given_.get<uint32_t>(name_));
  }
  void read(std::optional<Memory>& memory) const {
    held<std::string>() == "auto" ? memory.reset() : read(memory.emplace());
  }
  void read(std::string_view& text) const { text = held<std::string>(); }
  void read(Bytes& bytes) const { bytes = held<std::vector<std::byte>>(); }

  template <class T>
  [[nodiscard]] const T& held() const {
    const T* const value = std::get_if<T>(given_.find(name_));
    if (!value) fail(ErrorCode::invalid_argument, "The field \"{}\" has another type", name_);
    return *value;
  }

  const Fields& given_;
  std::string_view name_;
  bool found_ = false;
};

/// The record, with the members that `more` names overridden. See FieldAssigner.
template <class Record>
Record with_fields(Record record, const Fields& more, std::string_view what) {
  FieldAssigner::assign(record, more, what);
  return record;
}

}  // namespace cudaring::link
