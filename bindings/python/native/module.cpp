// The module itself: errors, layouts, and conversions that its parts share.
#include <nanobind/stl/variant.h>

#include "base/arithmetic.hpp"
#include "base/formats.hpp"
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

/// Never destroyed, since static destructors run after the interpreter is gone. Guarded by the GIL.
auto& kept_objects() {
  static auto* const kept = new std::vector<std::pair<std::weak_ptr<void>, nb::object>>;
  return *kept;
}

void bind_layout(nb::module_& module) {
  nb::class_<Layout>(module, "Layout")
      .def("__init__",
           [](Layout* self, std::string_view format, uint32_t width, uint32_t height, bool on_gpu) {
             new (self)
                 Layout(make_layout(format, width, height, on_gpu ? Memory::cuda : Memory::host));
           })
      .def("compact",
           [](Layout layout, size_t plane_alignment) {
             layout.size = 0;
             for (Plane& plane : layout.planes) {
               plane.offset = round_up(layout.size, plane_alignment);
               plane.stride = plane.row_bytes;
               layout.size = plane.offset + (plane.stride * plane.rows);
             }
             return layout;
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

  module.attr("tensor_format") = tensor_format;
  module.def("describe_tensor", [](std::vector<int64_t> shape, std::string_view dtype) {
    const TensorType type{std::move(shape), element_type_named(dtype)};
    return std::pair(tensor_layout(type), tensor_caps(type));
  });
  module.def("tensor_in", [](const Layout& layout, std::string_view caps) -> nb::object {
    const std::optional<TensorType> type = tensor_in(layout, caps);
    if (!type) return nb::none();
    return nb::make_tuple(type->shape, element_type_name(type->dtype));
  });

  nb::list implied;
  for (const formats::Format& format : formats::all) {
    if (format.is_implied) implied.append(format.name);
  }
  module.attr("implied_formats") = implied;
  module.def("samples_of", [](std::string_view format) {
    nb::list planes;
    for (const Samples& samples : samples_of(format)) {
      planes.append(nb::make_tuple(samples.bytes, samples.channels, samples.x_shift));
    }
    return planes;
  });
}

}  // namespace

nb::dict to_dict(const Fields& fields) {
  const auto convert = []<class T>(const T& value) -> nb::object {
    if constexpr (std::is_same_v<T, int64_t>) {
      return time_or_none(value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return nb::cast(printable(value));
    } else if constexpr (std::is_same_v<T, std::vector<std::byte>>) {
      return to_bytes(value);
    } else if constexpr (std::is_same_v<T, Fields>) {
      return to_dict(value);
    } else if constexpr (std::is_same_v<T, std::vector<Fields>>) {
      nb::list list;
      for (const Fields& item : value) list.append(to_dict(item));
      return list;
    } else {
      return nb::cast(value);
    }
  };
  nb::dict result;
  for (const Field& field : fields) result[field.name.c_str()] = std::visit(convert, field.value);
  return result;
}

Fields from_dict(const nb::dict& dict) {
  Fields fields;
  for (const auto& [name, object] : dict) {
    if (nb::bytes bytes; nb::try_cast(object, bytes)) {
      const Bytes view = view_of(bytes);
      fields.set(nb::cast<std::string_view>(name), std::vector(view.begin(), view.end()));
      continue;
    }
    using Plain = std::variant<bool, int64_t, uint64_t, double, std::string>;
    const Plain plain = object.is_none() ? Plain(no_time) : nb::cast<Plain>(object);
    std::visit([&](const auto& value) { fields.set(nb::cast<std::string_view>(name), value); },
               plain);
  }
  return fields;
}

std::shared_ptr<void> keep_alive(nb::object object) {
  if (object.is_none()) return nullptr;
  std::shared_ptr<void> token = std::make_shared<char>();
  kept_objects().emplace_back(token, std::move(object));
  return token;
}

void drop_unused_objects() {
  std::vector<nb::object> unused;  // Dropping an object runs Python code, which may re-enter.
  for (auto& [token, object] : kept_objects()) {
    if (token.expired()) unused.push_back(std::move(object));
  }
  std::erase_if(kept_objects(), [](const auto& kept) { return !kept.second; });
}

}  // namespace cudaring::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature
NB_MODULE(_native, module) {
  using namespace cudaring::python;

  // Frameworks keep tensors, and so frames, until after this module has gone.
  nb::set_leak_warnings(false);
  nb::object class_of = nb::module_::import_("cudaring._errors").attr("class_of");
  nb::register_exception_translator(translate_error, class_of.release().ptr());

  module.attr("version") = cudaring::version();
  module.attr("consumer_defaults") = to_dict(to_fields(cudaring::ConsumerOptions()));
  module.attr("producer_defaults") = to_dict(to_fields(cudaring::ProducerOptions()));
  module.def("drop_unused_objects", drop_unused_objects);
  bind_layout(module);
  bind_dlpack(module);
  bind_frame(module);
  bind_batch(module);
  bind_consumer(module);
  bind_producer(module);
  bind_packets(module);
  bind_regions(module);
  bind_results(module);
}
