#include "base/mutex.hpp"
#include "bindings.hpp"

namespace cudaring::python {
namespace {

/// A frame, which is released when the last Python object or tensor that refers to it has gone.
class NativeFrame {
 public:
  explicit NativeFrame(Frame frame) : frame_(std::move(frame)) {}
  NativeFrame(const NativeFrame&) = delete;
  NativeFrame& operator=(const NativeFrame&) = delete;
  ~NativeFrame() {
    {
      const WithoutGil unlocked;
      frame_.release();
    }
    drop_unused_objects();
  }

  /// For what never changes, and so needs no lock.
  [[nodiscard]] const Frame& frame() const { return frame_; }

  uintptr_t read_on(uintptr_t stream, nb::handle stream_owner) {
    const std::byte* pixels = nullptr;
    use_on(stream_owner, [&] { pixels = frame_.read_on(to_stream(stream)); });
    return reinterpret_cast<uintptr_t>(pixels);
  }

  NativeFrame* clone(const Layout& layout, bool on_gpu, uintptr_t stream, nb::handle stream_owner) {
    Frame copy;
    use_on(stream_owner, [&] {
      copy = frame_.clone_as(layout, on_gpu ? Memory::cuda : Memory::host, to_stream(stream));
    });
    auto native = std::make_unique<NativeFrame>(std::move(copy));
    native->use_on(stream_owner, [] {});
    return native.release();
  }

 private:
  /// Runs `use` without the GIL, and keeps the stream's owner until the release has completed.
  template <class Use>
  void use_on(nb::handle stream_owner, Use use) {
    std::shared_ptr<void> token;
    if (!stream_owner.is_none() && std::ranges::count(kept_owners_, stream_owner.ptr()) == 0) {
      kept_owners_.push_back(stream_owner.ptr());
      token = keep_alive(nb::borrow(stream_owner));
    }
    const WithoutGil unlocked;
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!fork_.is_copy()) lock.lock();  // In a child, a thread that is gone may have it.
    if (token) frame_.keep_until_released(std::move(token));
    use();
  }

  os::ForkWitness fork_;
  std::vector<const PyObject*> kept_owners_;  // Guarded by the GIL.
  Mutex mutex_;  // Makes threads take turns at the calls that change the frame. Taken only without
                 // the GIL.
  Frame frame_;
};

nb::tuple describe(const NativeFrame& native) {
  const Frame& frame = native.frame();
  const FrameInfo& info = frame.info();
  return nb::make_tuple(printable(info.caps), frame.sequence(), frame.stream_id(),
                        time_or_none(info.pts_ns), time_or_none(info.duration_ns),
                        info.capture_time_ns, frame.publish_time_ns(), frame.dropped_before(),
                        info.offset == UINT64_MAX ? nb::none() : nb::cast(info.offset),
                        nb::bytes(info.metadata.data(), info.metadata.size()));
}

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
  return nb::cast(new NativeFrame(std::move(frame)), nb::rv_policy::take_ownership);
}

}  // namespace

void bind_consumer(nb::module_& module) {
  nb::class_<NativeFrame>(module, "NativeFrame")
      .def("layout", [](const NativeFrame& native) { return Layout(native.frame().layout()); })
      .def("device", [](const NativeFrame& native) { return native.frame().device(); })
      .def("progress",
           [](const NativeFrame& native) { return static_cast<int>(native.frame().progress()); })
      .def("describe", describe)
      .def("read_on", &NativeFrame::read_on, nb::arg(), nb::arg().none())
      .def("clone", &NativeFrame::clone, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::rv_policy::take_ownership);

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
