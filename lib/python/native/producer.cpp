#include "bindings.hpp"
#include "exit.hpp"

namespace cudaring::python {
namespace {

/// FrameInfo, with what its views point to.
struct Description {
  int64_t pts_ns;
  int64_t duration_ns;
  int64_t capture_time_ns;
  uint64_t offset;
  std::string caps;
  nb::bytes metadata;

  [[nodiscard]] FrameInfo info() const {
    return {.pts_ns = pts_ns,
            .duration_ns = duration_ns,
            .capture_time_ns = capture_time_ns,
            .offset = offset,
            .caps = caps,
            .metadata = {static_cast<const std::byte*>(metadata.data()), metadata.size()}};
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

class NativeProducer {
 public:
  NativeProducer(const nb::bytes& address, const nb::dict& named) {
    const Fields more = from_dict(named);
    ProducerOptions options{.address = to_text(address)};
    options.on_event = [messages = inbox](const ProducerEvent& event) {
      if (event.kind >= ProducerEvent::Kind::warning) messages->post(true, event.message);
    };
    const WithoutGil unlocked;
    producer = std::make_shared<Producer>(std::move(options), more);
  }
  NativeProducer(const NativeProducer&) = delete;
  NativeProducer& operator=(const NativeProducer&) = delete;
  ~NativeProducer() {
    const WithoutGil unlocked;
    producer.reset();
  }

  NativeSlot* acquire(const Layout& layout, std::optional<uintptr_t> handle,
                      nb::object stream_owner) {
    Stream stream = handle ? to_stream(*handle) : producer->stream();
    std::optional<Slot> slot;
    {
      const WithoutGil unlocked;
      slot = producer->acquire(layout, stream);
    }
    if (!slot) return nullptr;
    return new NativeSlot(std::move(*slot), producer->device(), stream, std::move(stream_owner));
  }

  int publish(NativeSlot& native, const Description& description, int64_t timeout_ns) {
    const FrameInfo info = description.info();
    Status status{};
    {
      const WithoutGil unlocked;
      status = producer->publish(*native.slot, info, native.stream, Timeout(timeout_ns));
    }
    if (status == Status::ok) native.unpublished_work = false;
    return static_cast<int>(status);
  }

  /// `planes` are addresses and strides in the memory of `owner`. No `stream` means host memory.
  /// With `wait`, the copy has read them on return. Otherwise `owner` is kept until it has.
  int publish_copy(const Layout& layout, const std::vector<std::pair<uintptr_t, size_t>>& planes,
                   const nb::object& owner, std::optional<uintptr_t> stream, bool wait,
                   const std::string& reason, const Description& description, int64_t timeout_ns) {
    std::vector<ConstPlaneData> data;
    data.reserve(planes.size());
    for (const auto& [address, stride] : planes) {
      data.push_back({reinterpret_cast<const std::byte*>(address), stride});
    }
    CopySource source{.planes = data,
                      .memory = stream ? Memory::cuda : Memory::host,
                      .stream = to_stream(stream.value_or(0)),
                      .reason = reason};
    if (!wait) source.owner = keep_alive(owner);

    const FrameInfo info = description.info();
    const WithoutGil unlocked;
    const Status status = producer->publish_copy(layout, source, info, Timeout(timeout_ns));
    if (wait) producer->synchronize();
    return static_cast<int>(status);
  }

  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  std::shared_ptr<Producer> producer;
};

template <class Query>
nb::dict stats_from(const Query& query) {
  Fields stats;
  {
    const WithoutGil unlocked;
    stats = query();
  }
  return to_dict(stats);
}

}  // namespace

void bind_producer(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;

  nb::class_<Description>(module, "Description")
      .def(nb::init<int64_t, int64_t, int64_t, uint64_t, std::string, nb::bytes>());

  nb::class_<NativeSlot>(module, "NativeSlot").def("write", [](NativeSlot& native) {
    native.unpublished_work = true;
    return reinterpret_cast<uintptr_t>(native.slot->data());
  });

  nb::class_<NativeProducer>(module, "NativeProducer")
      .def(nb::init<const nb::bytes&, const nb::dict&>())
      .def("device", [](const NativeProducer& self) { return self.producer->device(); })
      .def("acquire", &NativeProducer::acquire, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::rv_policy::take_ownership)
      .def("publish", &NativeProducer::publish)
      .def("publish_copy", &NativeProducer::publish_copy, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("end_with_exit_status",
           [](const NativeProducer& self) { end_with_exit_status(self.producer); })
      .def("messages", [](NativeProducer& self) { return self.inbox->take(); })
      .def("stats",
           [](const NativeProducer& self) {
             return stats_from([&] { return self.producer->all_stats(); });
           })
      .def(
          "wait_for_consumers",
          [](NativeProducer& self, uint32_t count, int64_t timeout_ns) {
            return static_cast<int>(self.producer->wait_for_consumers(count, Timeout(timeout_ns)));
          },
          Unlocked())
      .def(
          "finish",
          [](NativeProducer& self, int64_t timeout_ns) {
            return static_cast<int>(self.producer->finish(Timeout(timeout_ns)));
          },
          Unlocked())
      .def(
          "close", [](NativeProducer& self) { self.producer->close(); }, Unlocked())
      .def(
          "abort",
          [](NativeProducer& self, const std::string& reason) { self.producer->abort(reason); },
          Unlocked());

  module.def("query_stats", [](const nb::bytes& address, int64_t timeout_ns) {
    return stats_from([path = to_text(address), timeout_ns] {
      return query_all_stats(path, Timeout(timeout_ns));
    });
  });
}

}  // namespace cudaring::python
