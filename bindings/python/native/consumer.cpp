#include "ends.hpp"
#include "frame.hpp"

namespace cudaring::python {
namespace {

using NativeConsumer = BoundConsumer<Consumer, ConsumerOptions>;

/// A NativeFrame, or the Status that says why there is none.
nb::object next_frame(NativeConsumer& self, int64_t timeout_ns) {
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

NativeFrame* nearest_frame(const nb::bytes& address, int64_t capture_time_ns, int64_t timeout_ns) {
  const std::string path = to_text(address);
  const auto frame = std::make_shared<Frame>();
  {
    const WithoutGil unlocked;
    *frame = frame_at(path, capture_time_ns, Timeout(timeout_ns));
  }
  return new NativeFrame(frame);
}

}  // namespace

void bind_consumer(nb::module_& module) {
  NativeConsumer::bind(module, "NativeConsumer")
      .def("next", next_frame)
      .def("referenced", [](const NativeConsumer& self) { return self.consumer->referenced(); });
  module.def("frame_at", nearest_frame, nb::rv_policy::take_ownership);
}

}  // namespace cudaring::python
