// What the parts of cudaring._native share. That module is private: the package's Python code
// checks the arguments, and gives the objects their public form.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/mutex.hpp"
#include "cudaring/cudaring.hpp"
#include "os/fork.hpp"

/// Reads a list of cudaring.Region in place. nanobind's own casters copy each list and each tuple.
template <>
struct nanobind::detail::type_caster<std::vector<cudaring::Region>> {
  NB_TYPE_CASTER(std::vector<cudaring::Region>, const_name("list[Region]"))

  bool from_python(handle given, uint8_t flags, cleanup_list* cleanup) noexcept {
    if (!PyList_Check(given.ptr())) return false;
    // Reading a number may run Python code, which may change the list.
    const auto items = steal<nanobind::tuple>(PyList_AsTuple(given.ptr()));
    if (!items) return false;
    value.resize(items.size());
    Py_ssize_t position = 0;
    return std::ranges::all_of(value, [&](cudaring::Region& region) {
      PyObject* const item = PyTuple_GetItem(items.ptr(), position++);
      if (!PyTuple_Check(item) || PyTuple_Size(item) != 7) return false;
      Py_ssize_t index = 0;
      const auto read = [&]<class Member>(Member& member, uint8_t its_flags) {
        make_caster<Member> caster;
        if (!caster.from_python(PyTuple_GetItem(item, index++), its_flags, cleanup)) return false;
        member = std::move(caster.value);
        return true;
      };
      // Converting a track id would cut a float's fraction off.
      return read(region.label, flags) && read(region.x, flags) && read(region.y, flags) &&
             read(region.width, flags) && read(region.height, flags) &&
             read(region.confidence, flags) && read(region.track_id, 0);
    });
  }
};

namespace cudaring::python {

namespace nb = nanobind;

void bind_batch(nb::module_& module);
void bind_consumer(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_frame(nb::module_& module);
void bind_packets(nb::module_& module);
void bind_producer(nb::module_& module);
void bind_regions(nb::module_& module);
void bind_results(nb::module_& module);

/// Fields as a dict. A time that is not known becomes None.
nb::dict to_dict(const Fields& fields);

/// A dict as Fields, for options and descriptions: None, booleans, numbers, strings and bytes.
Fields from_dict(const nb::dict& dict);

/// Makes objects of `region_type`, which is cudaring.Region. A named tuple's own constructor is
/// Python code, and takes several times as long as a plain tuple's, which this calls instead.
class RegionMaker {
 public:
  explicit RegionMaker(nb::handle region_type) : type_(region_type) {}

  /// The result has `label`, and not the region's own.
  [[nodiscard]] nb::object make(nb::handle label, const Region& region) const;

 private:
  nb::handle type_;
  newfunc new_tuple_ = reinterpret_cast<newfunc>(PyType_GetSlot(&PyTuple_Type, Py_tp_new));
  /// new_tuple_ copies the members, so these arguments serve for every region.
  nb::tuple arguments_ = nb::make_tuple(nb::make_tuple(0, 0, 0, 0, 0, 0, 0));
};

/// A token that keeps `object` alive, and that the library may drop on any thread. The object
/// itself is dropped by a later drop_unused_objects(). Both need the GIL.
std::shared_ptr<void> keep_alive(nb::object object);
void drop_unused_objects();

/// Releases the GIL. When Python exits, it unwinds any daemon thread that asks for the GIL back.
/// With nanobind's own guard that aborts the process, so this one parks the thread.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

/// Carries messages from the library's threads, which never take the GIL, to Python's log.
class Inbox {
 public:
  using Messages = std::vector<std::pair<bool, std::string>>;

  void post(bool warning, const std::string& text) {
    const Lock lock(mutex_);
    if (messages_.size() == capacity) messages_.erase(messages_.begin());
    messages_.emplace_back(warning, printable(text));
  }

  Messages take() {
    if (fork_.is_copy()) return {};
    const Lock lock(mutex_);
    return std::exchange(messages_, {});
  }

 private:
  static constexpr size_t capacity = 1024;
  os::ForkWitness fork_;
  Mutex mutex_;
  Messages messages_ GUARDED_BY(mutex_);
};

inline Stream to_stream(uintptr_t handle) {
  return reinterpret_cast<Stream>(handle);
}

inline Timeout to_timeout(std::optional<int64_t> ns) {
  return ns ? Timeout(*ns) : forever;
}

inline std::string to_text(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

inline Bytes view_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

inline nb::bytes to_bytes(Bytes bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

inline nb::object offset_or_none(uint64_t offset) {
  return offset == UINT64_MAX ? nb::none() : nb::cast(offset);
}

inline nb::object time_or_none(int64_t ns) {
  return ns == no_time ? nb::none() : nb::cast(ns);
}

}  // namespace cudaring::python
