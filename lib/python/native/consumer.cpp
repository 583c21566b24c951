#include "base/mutex.hpp"
#include "frame.hpp"

namespace cudaring::python {
namespace {

struct NativeConsumer {
  NativeConsumer(const nb::bytes& address, const nb::dict& options) {
    const auto post = [this](const ConsumerEvent& event) {
      inbox.post(event.kind == ConsumerEvent::Kind::lost, event.message);
    };
    consumer.emplace(ConsumerOptions{.address = to_text(address), .on_event = post},
                     from_dict(options));
  }
  NativeConsumer(const NativeConsumer&) = delete;
  NativeConsumer& operator=(const NativeConsumer&) = delete;
  ~NativeConsumer() {
    const WithoutGil unlocked;
    consumer.reset();
  }

  Inbox inbox;
  std::optional<Consumer> consumer;
};

/// A NativeFrame, or the Status that says why there is none.
nb::object next(NativeConsumer& self, int64_t timeout_ns) {
  Frame frame;
  Status status{};
  {
    const WithoutGil unlocked;
    status = self.consumer->next(frame, Timeout(timeout_ns));
  }
  if (status != Status::ok) return nb::cast(static_cast<int>(status));
  return nb::cast(new NativeFrame(std::make_shared<Frame>(std::move(frame))),
                  nb::rv_policy::take_ownership);
}

}  // namespace

void bind_consumer(nb::module_& module) {
  nb::class_<NativeConsumer>(module, "NativeConsumer")
      .def(nb::init<const nb::bytes&, const nb::dict&>())
      .def("next", next)
      .def("stats", [](const NativeConsumer& self) { return to_dict(self.consumer->all_stats()); })
      .def(
          "leave", [](NativeConsumer& self) { self.consumer->leave(); },
          nb::call_guard<WithoutGil>())
      .def("messages", [](NativeConsumer& self) { return self.inbox.take(); })
      .def("referenced", [](const NativeConsumer& self) { return self.consumer->referenced(); })
      .def("fd", [](NativeConsumer& self) { return self.consumer->fd(); })
      .def(
          "close", [](NativeConsumer& self) { self.consumer->close(); },
          nb::call_guard<WithoutGil>());
}

}  // namespace cudaring::python
