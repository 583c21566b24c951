// The module itself: errors, layouts and DLPack views.
#include "bindings.hpp"

namespace cudaring::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* classes) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::handle(static_cast<PyObject*>(classes))(+uint8_t(error.code()));
    PyErr_SetString(type.ptr(), error.what());
  }
}

/// An object that exports that memory through DLPack. Each tensor made from it keeps `owner`.
template <class... Access>
nb::object view_as(nb::handle owner, uintptr_t address, const std::vector<size_t>& shape,
                   const std::vector<int64_t>& strides, uint8_t sample_bytes, int device) {
  const nb::dlpack::dtype type{.code = static_cast<uint8_t>(nb::dlpack::dtype_code::UInt),
                               .bits = static_cast<uint8_t>(8 * sample_bytes),
                               .lanes = 1};
  return nb::cast(nb::ndarray<nb::array_api, Access...>(
      reinterpret_cast<void*>(address), shape.size(), shape.data(), owner, strides.data(), type,
      device < 0 ? nb::device::cpu::value : nb::device::cuda::value, std::max(device, 0)));
}

void bind_layout(nb::module_& module) {
  nb::class_<Layout>(module, "Layout")
      .def("__init__",
           [](Layout* self, std::string_view format, uint32_t width, uint32_t height, bool on_gpu) {
             new (self)
                 Layout(make_layout(format, width, height, on_gpu ? Memory::cuda : Memory::host));
           })
      .def_ro("format", &Layout::format)
      .def_ro("width", &Layout::width)
      .def_ro("height", &Layout::height)
      .def_prop_ro("planes", [](const Layout& layout) {
        nb::list planes;
        for (const Plane& plane : layout.planes) {
          planes.append(nb::make_tuple(plane.offset, plane.stride, plane.row_bytes, plane.rows));
        }
        return planes;
      });

  module.def("samples_of", [](std::string_view format) {
    nb::list planes;
    for (const Samples& samples : samples_of(format)) {
      planes.append(nb::make_tuple(samples.bytes, samples.channels, samples.x_shift));
    }
    return planes;
  });
}

}  // namespace
}  // namespace cudaring::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature
NB_MODULE(_native, module) {
  using namespace cudaring::python;

  // Frameworks keep tensors, and so frames, until after this module has gone.
  nb::set_leak_warnings(false);
  nb::object class_of = nb::module_::import_("cudaring._errors").attr("class_of");
  nb::register_exception_translator(translate_error, class_of.release().ptr());

  module.attr("version") = cudaring::version();
  module.def("view", view_as<>);
  module.def("read_only_view", view_as<nb::ro>);
  bind_layout(module);
  bind_consumer(module);
  bind_producer(module);
}
