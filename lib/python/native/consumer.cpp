#include "bindings.hpp"

namespace cudaring::python {
namespace {

/// A frame, which is released when the last Python object or tensor that refers to it has gone.
class Loan {
 public:
  explicit Loan(Frame frame) : frame_(std::move(frame)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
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

  Loan* clone(const Layout& layout, bool on_gpu, uintptr_t stream, nb::handle stream_owner) {
    Frame copy;
    use_on(stream_owner, [&] {
      copy = frame_.clone_as(layout, on_gpu ? Memory::cuda : Memory::host, to_stream(stream));
    });
    auto loan = std::make_unique<Loan>(std::move(copy));
    loan->use_on(stream_owner, [] {});
    return loan.release();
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
  std::mutex mutex_;                          // Taken only without the GIL.
  Frame frame_;
};

nb::tuple describe(const Loan& loan) {
  const Frame& frame = loan.frame();
  const FrameInfo& info = frame.info();
  return nb::make_tuple(printable(info.caps), frame.sequence(), frame.stream_id(),
                        time_or_none(info.pts_ns), time_or_none(info.duration_ns),
                        info.capture_time_ns, frame.publish_time_ns(), frame.dropped_before(),
                        info.offset == UINT64_MAX ? nb::none() : nb::cast(info.offset),
                        nb::bytes(info.metadata.data(), info.metadata.size()));
}

struct Reader {
  explicit Reader(ConsumerOptions options) {
    options.on_event = [this](const ConsumerEvent& event) {
      inbox.post(event.kind == ConsumerEvent::Kind::lost, event.message);
    };
    consumer.emplace(std::move(options));
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    const WithoutGil unlocked;
    consumer.reset();
  }

  Inbox inbox;
  std::optional<Consumer> consumer;
};

void construct_reader(Reader* self, const nb::bytes& address, const std::string& name,
                      uint8_t delivery, uint32_t buffer_size, uint32_t max_held,
                      std::optional<int64_t> timeout_ns, uint8_t reconnect, uint32_t busy_poll_us,
                      bool require_gpu, int device) {
  new (self) Reader({.address = to_text(address),
                     .name = name,
                     .delivery = static_cast<Delivery>(delivery),
                     .buffer_size = buffer_size,
                     .max_held = max_held,
                     .connection_timeout = to_timeout(timeout_ns),
                     .reconnect = static_cast<Reconnect>(reconnect),
                     .busy_poll = std::chrono::microseconds(busy_poll_us),
                     .require_gpu = require_gpu,
                     .device = device});
}

/// A Loan, or the Status that says why there is none.
nb::object next(Reader& reader, int64_t timeout_ns) {
  Frame frame;
  Status status{};
  {
    const WithoutGil unlocked;
    status = reader.consumer->next(frame, Timeout(timeout_ns));
  }
  if (status != Status::ok) return nb::cast(static_cast<int>(status));
  return nb::cast(new Loan(std::move(frame)), nb::rv_policy::take_ownership);
}

}  // namespace

void bind_consumer(nb::module_& module) {
  nb::class_<Loan>(module, "Loan")
      .def("layout", [](const Loan& loan) { return Layout(loan.frame().layout()); })
      .def("device", [](const Loan& loan) { return loan.frame().device(); })
      .def("progress", [](const Loan& loan) { return static_cast<int>(loan.frame().progress()); })
      .def("describe", describe)
      .def("read_on", &Loan::read_on, nb::arg(), nb::arg().none())
      .def("clone", &Loan::clone, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::rv_policy::take_ownership);

  nb::class_<Reader>(module, "Reader")
      .def("__init__", construct_reader, nb::arg("address"), nb::arg("name"), nb::arg("delivery"),
           nb::arg("buffer_size"), nb::arg("max_held"), nb::arg("timeout_ns").none(),
           nb::arg("reconnect"), nb::arg("busy_poll_us"), nb::arg("require_gpu"), nb::arg("device"))
      .def("next", next)
      .def("stats", [](const Reader& reader) { return to_dict(reader.consumer->all_stats()); })
      .def(
          "leave", [](Reader& reader) { reader.consumer->leave(); }, nb::call_guard<WithoutGil>())
      .def("messages", [](Reader& reader) { return reader.inbox.take(); })
      .def("referenced", [](const Reader& reader) { return reader.consumer->referenced(); })
      .def("fd", [](Reader& reader) { return reader.consumer->fd(); })
      .def("close", [](Reader& reader) { reader.consumer->close(); }, nb::call_guard<WithoutGil>());
}

}  // namespace cudaring::python
