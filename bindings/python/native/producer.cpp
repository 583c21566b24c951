#include "ends.hpp"
#include "frame.hpp"

namespace cudaring::python {
namespace {

/// FrameInfo, with what its views point to.
struct Description {
  int64_t pts_ns;
  int64_t duration_ns;
  int64_t capture_time_ns;
  uint64_t offset;
  nb::dict more;
  std::string caps;
  nb::bytes metadata;

  [[nodiscard]] FrameInfo info() const {
    return {.pts_ns = pts_ns,
            .duration_ns = duration_ns,
            .capture_time_ns = capture_time_ns,
            .offset = offset,
            .caps = caps,
            .metadata = view_of(metadata)};
  }
};

/// A slot, which goes back when the last Python object or tensor that refers to it has gone.
struct NativeSlot {
  NativeSlot(Slot lent, int gpu, Stream writer, nb::object owner)
      : stream_owner(std::move(owner)), slot(std::move(lent)), device(gpu), stream(writer) {}
  NativeSlot(const NativeSlot&) = delete;
  NativeSlot& operator=(const NativeSlot&) = delete;
  ~NativeSlot() {
    if (device < 0 || !unpublished_work) return;
    std::shared_ptr<void> token = keep_alive(std::move(stream_owner));
    {
      const WithoutGil unlocked;
      slot->release(stream, std::move(token));
    }
    drop_unused_objects();
  }

  nb::object stream_owner;
  std::optional<Slot> slot;
  int device;
  Stream stream;
  bool unpublished_work = false;
};

using NativeProducer = BoundProducer<Producer, ProducerOptions>;

NativeSlot* acquire(NativeProducer& self, const Layout& layout, std::optional<uintptr_t> handle,
                    nb::object stream_owner) {
  Stream stream = handle ? to_stream(*handle) : self.producer->stream();
  std::optional<Slot> slot;
  {
    const WithoutGil unlocked;
    slot = self.producer->acquire(layout, stream);
  }
  if (!slot) return nullptr;
  return new NativeSlot(std::move(*slot), self.producer->device(), stream, std::move(stream_owner));
}

int publish(NativeProducer& self, NativeSlot& native, const Description& description,
            int64_t timeout_ns) {
  const FrameInfo info = description.info();
  const Fields more = from_dict(description.more);
  Status status{};
  {
    const WithoutGil unlocked;
    status = self.producer->publish(*native.slot, info, native.stream, Timeout(timeout_ns), more);
  }
  if (status == Status::ok) native.unpublished_work = false;
  return static_cast<int>(status);
}

/// `planes` are addresses and strides in the memory of `owner`. No `stream` means host memory.
/// With `wait`, the copy has read them on return. Otherwise `owner` is kept until it has.
int publish_copy(NativeProducer& self, const Layout& layout,
                 const std::vector<std::pair<uintptr_t, size_t>>& planes, const nb::object& owner,
                 std::optional<uintptr_t> stream, bool wait, const std::string& reason,
                 const std::vector<std::pair<uint64_t, uint64_t>>& made_from,
                 const Description& description, int64_t timeout_ns) {
  std::vector<ConstPlaneData> data;
  data.reserve(planes.size());
  for (const auto& [address, stride] : planes) {
    data.push_back({reinterpret_cast<const std::byte*>(address), stride});
  }
  std::vector<Origin> origins;
  origins.reserve(made_from.size());
  for (const auto& [stream_id, sequence] : made_from) origins.push_back({stream_id, sequence});
  CopySource source{.planes = data,
                    .memory = stream ? Memory::cuda : Memory::host,
                    .stream = to_stream(stream.value_or(0)),
                    .reason = reason,
                    .made_from = origins};
  if (!wait) source.owner = keep_alive(owner);

  const FrameInfo info = description.info();
  const Fields more = from_dict(description.more);
  const WithoutGil unlocked;
  const Status status =
      self.producer->publish_copy(layout, source, info, Timeout(timeout_ns), more);
  if (wait) self.producer->synchronize();
  return static_cast<int>(status);
}

int publish_frame(NativeProducer& self, NativeFrame& native,
                  const std::optional<std::vector<Region>>& regions, const nb::dict& changes,
                  int64_t timeout_ns) {
  std::optional<std::span<const Region>> replacement;
  if (regions) replacement = *regions;
  const Fields more = from_dict(changes);
  const WithoutGil unlocked;
  const std::unique_lock turn = native.take_turn();
  return static_cast<int>(
      self.producer->publish(native.frame(), replacement, Timeout(timeout_ns), more));
}

}  // namespace

void bind_producer(nb::module_& module) {
  nb::class_<Description>(module, "Description")
      .def(nb::init<int64_t, int64_t, int64_t, uint64_t, nb::dict, std::string, nb::bytes>());

  nb::class_<NativeSlot>(module, "NativeSlot").def("write", [](NativeSlot& native) {
    native.unpublished_work = true;
    return reinterpret_cast<uintptr_t>(native.slot->data());
  });

  NativeProducer::bind(module, "NativeProducer")
      .def("device", [](const NativeProducer& self) { return self.producer->device(); })
      .def("demand",
           [](const NativeProducer& self) { return static_cast<int>(self.producer->demand()); })
      .def("count_undemanded",
           [](NativeProducer& self, int64_t capture_time_ns) {
             self.producer->count_undemanded(capture_time_ns);
           })
      .def("publish_frame", publish_frame, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("acquire", acquire, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::rv_policy::take_ownership)
      .def("publish", publish)
      .def("publish_copy", publish_copy, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());

  module.def("query_stats", [](const nb::bytes& address, int64_t timeout_ns) {
    return stats_from([path = to_text(address), timeout_ns] {
      return query_all_stats(path, Timeout(timeout_ns));
    });
  });
}

}  // namespace cudaring::python
