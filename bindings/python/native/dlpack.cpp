// DLPack in both directions. Exporting is done here, since nanobind's is slower, and does not let
// us choose the flags.
#include "dlpack.hpp"

namespace cudaring::python {
namespace {

/// DLPack's DLManagedTensor, for an importer that predates version 1.0.
struct LegacyTensor {
  static constexpr const char* capsule_name = "dltensor";

  nb::dlpack::dltensor tensor;
  void* manager;
  void (*deleter)(LegacyTensor*);
};

/// DLPack's DLManagedTensorVersioned.
struct VersionedTensor {
  static constexpr const char* capsule_name = "dltensor_versioned";
  static constexpr uint64_t read_only = 1;
  static constexpr uint64_t is_copied = 2;

  uint32_t major = 1, minor = 0;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

/// A LegacyTensor or VersionedTensor, and the data that it points to.
template <class Managed>
struct Export {
  Managed managed;
  View view;
  nb::object owner;
};

/// An importer may call this on any thread, without the GIL, and after Python has ended.
template <class Managed>
void delete_export(Managed* managed) {
  if (!nb::is_alive()) return;
  const nb::gil_scoped_acquire locked;
  const nb::error_scope pending_error;
  delete static_cast<Export<Managed>*>(managed->manager);
}

template <class Managed>
nb::object wrap(Managed managed, nb::handle owner, const View& view) {
  auto exported =
      std::make_unique<Export<Managed>>(Export<Managed>{managed, view, nb::borrow(owner)});
  exported->managed.manager = exported.get();
  exported->managed.deleter = delete_export<Managed>;
  exported->managed.tensor = {
      .data = view.data,
      .device = {view.device < 0 ? nb::device::cpu::value : nb::device::cuda::value,
                 std::max(view.device, 0)},
      .ndim = view.rank,
      .dtype = view.type,
      .shape = exported->view.shape.data(),
      .strides = exported->view.strides.data()};
  PyObject* const capsule =
      PyCapsule_New(&exported->managed, Managed::capsule_name, [](PyObject* self) {
        // An importer renames the capsule as it takes the tensor over.
        if (PyCapsule_IsValid(self, Managed::capsule_name) == 0) return;
        delete_export(static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::capsule_name)));
      });
  if (!capsule) throw nb::python_error();
  std::ignore = exported.release();
  return nb::steal(capsule);
}

nb::object export_pixels(nb::handle owner, uintptr_t address, const nb::tuple& geometry, int device,
                         bool writable, bool copied, nb::handle max_version) {
  View view = view_of(address, geometry, device);
  view.writable = writable;
  view.copied = copied;
  return make_capsule(owner, view, max_version);
}

/// Takes over a DLPack capsule.
template <class Array>
struct Import {
  Array tensor;

  [[nodiscard]] nb::tuple describe() const {
    const auto dimensions = [&](const int64_t* first) {
      return std::vector<int64_t>(first, first + tensor.ndim());
    };
    const auto [code, bits, lanes] = tensor.dtype();
    return nb::make_tuple(reinterpret_cast<uintptr_t>(tensor.data()),
                          dimensions(tensor.shape_ptr()), dimensions(tensor.stride_ptr()),
                          element_type_name({code, bits, lanes}), bits * lanes);
  }
};
using Imported = Import<nb::ndarray<nb::ro>>;
using Writable = Import<nb::ndarray<>>;  // Refuses a read-only tensor.

}  // namespace

View view_of(uintptr_t address, const nb::tuple& geometry, int device) {
  const auto shape = nb::cast<nb::tuple>(geometry[1]);
  const auto strides = nb::cast<nb::tuple>(geometry[2]);
  const auto bits = static_cast<uint8_t>(8 * nb::cast<int>(geometry[3]));
  View view{.data = reinterpret_cast<std::byte*>(address + nb::cast<size_t>(geometry[0])),
            .device = device,
            .type = {static_cast<uint8_t>(nb::dlpack::dtype_code::UInt), bits, 1},
            .rank = static_cast<int32_t>(shape.size())};
  if (const nb::handle dtype = geometry[4]; !dtype.is_none()) {
    const ElementType type = element_type_named(nb::cast<std::string_view>(dtype));
    view.type = {type.code, type.bits, type.lanes};
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    view.shape.at(i) = nb::cast<int64_t>(shape[i]);
    view.strides.at(i) = nb::cast<int64_t>(strides[i]);
  }
  return view;
}

nb::object make_capsule(nb::handle owner, const View& view, nb::handle max_version) {
  if (max_version.is_none() || nb::cast<int>(max_version[0]) < 1)
    return wrap(LegacyTensor{}, owner, view);
  const uint64_t flags = (view.writable ? 0 : VersionedTensor::read_only) |
                         (view.copied ? VersionedTensor::is_copied : 0);
  return wrap(VersionedTensor{.flags = flags}, owner, view);
}

void bind_dlpack(nb::module_& module) {
  nb::class_<Imported>(module, "Imported")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def("describe", &Imported::describe);

  nb::class_<Writable>(module, "Writable")
      .def(nb::init<nb::ndarray<>>())
      .def("describe", &Writable::describe);

  module.def("make_capsule", export_pixels, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none());
}

}  // namespace cudaring::python
