#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include <set>

#include "base/enum_names.hpp"
#include "dlpack.hpp"
#include "frame.hpp"

namespace cudaring::python {
namespace {

nb::dlpack::dtype dlpack_type_of(DataType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DataType::uint8      ? Code::UInt
                    : dtype == DataType::bfloat16 ? Code::Bfloat
                                                  : Code::Float;
  const uint8_t bits = dtype == DataType::uint8 ? 8 : dtype == DataType::float32 ? 32 : 16;
  return {static_cast<uint8_t>(code), bits, 1};
}

/// Destroys a library object without the GIL, since that may call the driver.
template <class Object>
struct Held {
  template <class... Arguments>
    requires std::constructible_from<Object, Arguments...>
  explicit Held(Arguments&&... arguments)
      : object(std::in_place, std::forward<Arguments>(arguments)...) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    {
      const WithoutGil unlocked;
      object.reset();
    }
    drop_unused_objects();
  }

  std::optional<Object> object;
};

/// The object that exported tensors keep alive. It does not keep the frames.
struct NativeTensor : Held<BatchTensor> {
  NativeTensor(BatchTensor tensor, nb::object callers)
      : Held(std::move(tensor)), out(std::move(callers)) {}

  nb::object out;  ///< The caller's `out` tensor, if the batch was written there.
};

using NativeBatch = Held<Batch>;

nb::object export_tensor(nb::handle self, uintptr_t stream, nb::object stream_owner, bool copied,
                         nb::handle max_version) {
  const BatchTensor& tensor = *nb::cast<NativeTensor&>(self).object;
  View view{.device = tensor.device(),
            .type = dlpack_type_of(tensor.dtype()),
            .rank = 4,
            .writable = true,
            .copied = copied};
  std::ranges::copy(tensor.shape(), view.shape.begin());
  view.strides = {view.shape[1] * view.shape[2] * view.shape[3], view.shape[2] * view.shape[3],
                  view.shape[3], 1};
  {
    std::shared_ptr<void> token = keep_alive(std::move(stream_owner));
    const WithoutGil unlocked;
    view.data = tensor.read_on(to_stream(stream), std::move(token));
  }
  return make_capsule(self, view, max_version);
}

NativeTensor* copy_tensor(const NativeTensor& self, bool on_gpu, uintptr_t stream) {
  const auto copy = [&] {
    const WithoutGil unlocked;
    return self.object->copy_to(on_gpu ? Memory::cuda : Memory::host, to_stream(stream));
  };
  return new NativeTensor(copy(), nb::none());
}

TensorOptions make_options(uint32_t width, uint32_t height, std::string_view fit, float fill,
                           std::string_view dtype, std::string_view layout,
                           std::string_view channels, float scale, std::array<float, 3> mean,
                           std::array<float, 3> std, std::string_view interpolation,
                           std::string colorimetry) {
  return {width,
          height,
          enumerator_named<Fit>(fit, "fit"),
          fill,
          enumerator_named<DataType>(dtype, "dtype"),
          enumerator_named<TensorLayout>(layout, "layout"),
          enumerator_named<Channels>(channels, "channels"),
          scale,
          mean,
          std,
          enumerator_named<Interpolation>(interpolation, "interpolation"),
          std::move(colorimetry)};
}

nb::dict batch_defaults() {
  const BatcherOptions options;
  const TensorOptions& tensor = options.tensor;
  const auto name = [](auto value) { return std::string(name_of(value)); };
  return to_dict({{"fit", name(tensor.fit)},
                  {"fill", double{tensor.fill}},
                  {"dtype", name(tensor.dtype)},
                  {"layout", name(tensor.layout)},
                  {"channels", name(tensor.channels)},
                  {"scale", double{tensor.scale}},
                  {"interpolation", name(tensor.interpolation)},
                  {"wait_ns", options.wait.count()},
                  {"max_batch", options.max_batch},
                  {"max_held", options.max_held},
                  {"delivery", name(options.delivery)},
                  {"connection_timeout_ns", options.connection_timeout.count()}});
}

/// The address, rows, device and stream of the caller's tensor, which Python has checked.
using OutArguments = std::optional<std::tuple<uintptr_t, size_t, int, uintptr_t>>;

std::optional<OutTensor> out_tensor_of(const OutArguments& out) {
  if (!out) return std::nullopt;
  const auto [address, rows, device, stream] = *out;
  return OutTensor{reinterpret_cast<std::byte*>(address), rows, device, to_stream(stream)};
}

/// Each region is a cudaring.Region, which is a tuple.
std::vector<std::vector<Region>> regions_of(const std::vector<std::vector<nb::tuple>>& lists) {
  std::vector<std::vector<Region>> result(lists.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    result[i].reserve(lists[i].size());
    for (const nb::tuple& region : lists[i]) {
      const auto number = [&](size_t index) {
        double value = 0;
        if (nb::try_cast(region[index], value)) return value;
        const std::string text =
            fmt::format("Region {} of frame {} has to be made of numbers", result[i].size(), i);
        throw nb::type_error(text.c_str());
      };
      result[i].push_back(
          {nb::str(nb::handle(region[0])).c_str(), number(1), number(2), number(3), number(4)});
    }
  }
  return result;
}

NativeBatch* make_batch(const std::vector<NativeFrame*>& natives, const TensorOptions& options,
                        const std::vector<std::vector<nb::tuple>>& region_lists,
                        const OutArguments& out) {
  const std::vector<std::vector<Region>> regions = regions_of(region_lists);
  const auto convert = [&] {
    const WithoutGil unlocked;
    // Lock each frame once, in address order, so that two threads cannot deadlock.
    std::vector<std::unique_lock<Mutex>> turns;
    for (NativeFrame* const native : std::set(natives.begin(), natives.end()))
      turns.push_back(native->take_turn());
    std::vector<Frame*> frames(natives.size());
    std::ranges::transform(natives, frames.begin(),
                           [](const NativeFrame* native) { return &native->frame(); });
    return to_tensor(frames, options, regions, out_tensor_of(out));
  };
  return new NativeBatch(convert());
}

template <class Get>
nb::list for_each_row(const NativeBatch& batch, Get get) {
  nb::list rows;
  for (size_t row = 0; row < batch.object->size(); ++row) rows.append(get(*batch.object, row));
  return rows;
}

struct NativeBatcher {
  explicit NativeBatcher(BatcherOptions options) : batcher(with_log(std::move(options))) {}

  BatcherOptions with_log(BatcherOptions options) {
    options.on_event = [this](const BatcherEvent& event) {
      inbox.post(event.state != RingState::live && event.state != RingState::ended, event.message);
      if (event.state == RingState::held) has_held_ring = true;
    };
    return options;
  }

  Inbox inbox;
  std::atomic<bool> has_held_ring = false;  ///< As of the last event or stats.
  Held<Batcher> batcher;
};

void construct_batcher(NativeBatcher* self, const std::vector<nb::bytes>& addresses,
                       const nb::bytes& folder, const TensorOptions& tensor,
                       std::optional<int64_t> wait_ns, double max_fps, uint32_t max_batch,
                       std::optional<int> device, std::string name, uint32_t max_held,
                       std::string_view delivery, std::optional<int64_t> connection_timeout_ns,
                       bool keyframes_only) {
  BatcherOptions options{.folder = to_text(folder),
                         .tensor = tensor,
                         .wait = to_timeout(wait_ns),
                         .max_fps = max_fps,
                         .max_batch = max_batch,
                         .device = device,
                         .name = std::move(name),
                         .max_held = max_held,
                         .delivery = enumerator_named<Delivery>(delivery, "delivery"),
                         .connection_timeout = to_timeout(connection_timeout_ns),
                         .keyframes_only = keyframes_only};
  std::ranges::transform(addresses, std::back_inserter(options.addresses), to_text);
  const WithoutGil unlocked;  // It may have to make a CUDA context.
  new (self) NativeBatcher(std::move(options));
}

/// A NativeBatch, or the Status that says why there is none.
nb::object next_batch(NativeBatcher& self, int64_t timeout_ns, const OutArguments& out) {
  Batch batch;
  Status status{};
  {
    const WithoutGil unlocked;
    status = self.batcher.object->next(batch, Timeout(timeout_ns), out_tensor_of(out));
  }
  if (status != Status::ok) return nb::cast(static_cast<int>(status));
  return nb::cast(new NativeBatch(std::move(batch)), nb::rv_policy::take_ownership);
}

/// As os.fsdecode() gives it.
nb::object to_path(const std::string& address) {
  return nb::steal(PyUnicode_DecodeFSDefaultAndSize(address.data(), std::ssize(address)));
}

nb::list ring_stats(NativeBatcher& self) {
  std::vector<RingStats> rings;
  {
    const WithoutGil unlocked;
    rings = self.batcher.object->ring_stats();
  }
  self.has_held_ring = std::ranges::any_of(
      rings, [](const RingStats& ring) { return ring.state == RingState::held; });
  nb::list result;
  for (const RingStats& ring : rings) {
    const nb::dict fields = to_dict(to_fields(ring));
    fields["address"] = to_path(ring.address);
    result.append(fields);
  }
  return result;
}

}  // namespace

void bind_batch(nb::module_& module) {
  constexpr auto owned = nb::rv_policy::take_ownership;
  module.attr("batch_defaults") = batch_defaults();

  nb::class_<TensorOptions>(module, "TensorOptions").def(nb::new_(&make_options));

  nb::class_<NativeTensor>(module, "NativeTensor")
      .def("describe",
           [](const NativeTensor& self) {
             const auto [a, b, c, d] = self.object->shape();
             return nb::make_tuple(nb::make_tuple(a, b, c, d), name_of(self.object->dtype()),
                                   self.object->device());
           })
      .def("made_from",
           [](const NativeTensor& self) {
             nb::list origins;
             for (const auto& [stream_id, sequence] : self.object->made_from())
               origins.append(nb::make_tuple(stream_id, sequence));
             return origins;
           })
      .def("is_out", [](const NativeTensor& self) { return self.object->is_out(); })
      .def("export", export_tensor, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("copy", copy_tensor, owned);

  nb::class_<NativeBatch>(module, "NativeBatch")
      .def(
          "tensor",
          [](const NativeBatch& self, nb::object out) {
            return new NativeTensor(self.object->tensor(), std::move(out));
          },
          nb::arg().none(), owned)
      .def("frame_indices",
           [](const NativeBatch& self) {
             return for_each_row(self, std::mem_fn(&Batch::frame_index));
           })
      .def("frames",
           [](const NativeBatch& self) {
             return for_each_row(self, [](const Batch& batch, size_t row) {
               return nb::cast(new NativeFrame(batch.frames().at(row)),
                               nb::rv_policy::take_ownership);
             });
           })
      .def("addresses",
           [](const NativeBatch& self) {
             return for_each_row(self, [](const Batch& batch, size_t row) {
               return to_path(batch.addresses().at(row));
             });
           })
      .def("sources", [](const NativeBatch& self) { return self.object->sources(); });

  module.def("to_tensor", make_batch, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), owned);

  nb::class_<NativeBatcher>(module, "NativeBatcher")
      .def("__init__", construct_batcher, nb::arg("addresses"), nb::arg("folder"),
           nb::arg("tensor"), nb::arg("wait_ns").none(), nb::arg("max_fps"), nb::arg("max_batch"),
           nb::arg("device").none(), nb::arg("name"), nb::arg("max_held"), nb::arg("delivery"),
           nb::arg("connection_timeout_ns").none(), nb::arg("keyframes_only"))
      .def("next", next_batch, nb::arg(), nb::arg().none())
      .def("stats", ring_stats)
      .def("has_held_ring", [](const NativeBatcher& self) { return self.has_held_ring.load(); })
      .def("messages", [](NativeBatcher& self) { return self.inbox.take(); })
      .def("fd", [](NativeBatcher& self) { return self.batcher.object->fd(); })
      .def(
          "close", [](NativeBatcher& self) { self.batcher.object->close(); },
          nb::call_guard<WithoutGil>());
}

}  // namespace cudaring::python
