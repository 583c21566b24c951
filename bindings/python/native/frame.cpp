#include "frame.hpp"

#include "dlpack.hpp"

namespace cudaring::python {
namespace {

/// In the order in which Frame's constructor unpacks them.
nb::tuple describe(const NativeFrame& native) {
  const Frame& frame = native.frame();
  const FrameInfo& info = frame.info();
  const Layout& layout = frame.layout();
  const Origin origin = frame.origin();
  return nb::make_tuple(
      frame.device(), layout.format, layout.width, layout.height, printable(info.caps),
      frame.sequence(), frame.stream_id(), time_or_none(info.pts_ns),
      time_or_none(info.duration_ns), info.capture_time_ns, frame.publish_time_ns(),
      frame.dropped_before(), offset_or_none(info.offset), info.flags, info.keyframe,
      time_or_none(info.stream_time_ns), std::pair(origin.stream_id, origin.sequence),
      frame.batched_by(), to_bytes(info.metadata), frame.id());
}

/// The frame's layout. Returns the object `last` if it is equal, since Python caches by identity.
nb::object layout_of(const NativeFrame& native, nb::object last) {
  const Layout& layout = native.frame().layout();
  return !last.is_none() && nb::cast<const Layout&>(last) == layout ? std::move(last)
                                                                    : nb::cast(Layout(layout));
}

/// read_on() for the default stream and make_capsule() in one call, since that is the usual export.
nb::object export_frame(nb::handle self, const nb::tuple& geometry, bool writable,
                        nb::handle max_version) {
  auto& native = nb::cast<NativeFrame&>(self);
  View view = view_of(native.read_on(0, nb::none()), geometry, native.frame().device());
  view.writable = writable;
  return make_capsule(self, view, max_version);
}

}  // namespace

NativeFrame::~NativeFrame() {
  {
    const WithoutGil unlocked;
    frame_.reset();
  }
  drop_unused_objects();
}

std::unique_lock<Mutex> NativeFrame::take_turn() {
  // In a forked child, the mutex may be held by a thread that no longer exists.
  return fork_.is_copy() ? std::unique_lock<Mutex>() : std::unique_lock(mutex_);
}

/// Runs `use` without the GIL, and keeps the stream's owner until the release has completed.
template <class Use>
void NativeFrame::use_on(nb::handle stream_owner, Use use) {
  std::shared_ptr<void> token;
  if (!stream_owner.is_none() && std::ranges::count(kept_owners_, stream_owner.ptr()) == 0) {
    kept_owners_.push_back(stream_owner.ptr());
    token = keep_alive(nb::borrow(stream_owner));
  }
  const WithoutGil unlocked;
  const std::unique_lock turn = take_turn();
  if (token) frame_->keep_until_released(std::move(token));
  use();
}

uintptr_t NativeFrame::read_on(uintptr_t stream, nb::handle stream_owner) {
  const std::byte* pixels = nullptr;
  use_on(stream_owner, [&] { pixels = frame_->read_on(to_stream(stream)); });
  return reinterpret_cast<uintptr_t>(pixels);
}

void NativeFrame::finish_writes() {
  use_on(nb::none(), [&] { frame_->finish_writes(); });
}

NativeFrame* NativeFrame::clone(const Layout& layout, bool on_gpu, uintptr_t stream,
                                nb::handle stream_owner) {
  const auto copy = std::make_shared<Frame>();
  use_on(stream_owner, [&] {
    *copy = frame_->clone_as(layout, on_gpu ? Memory::cuda : Memory::host, to_stream(stream));
  });
  auto native = std::make_unique<NativeFrame>(copy);
  native->use_on(stream_owner, [] {});
  return native.release();
}

void bind_frame(nb::module_& module) {
  nb::class_<NativeFrame>(module, "NativeFrame")
      .def("layout", layout_of, nb::arg().none())
      .def("device", [](const NativeFrame& native) { return native.frame().device(); })
      .def("progress",
           [](const NativeFrame& native) { return static_cast<int>(native.frame().progress()); })
      .def("describe", describe)
      .def("origin",
           [](const NativeFrame& native) {
             const Origin origin = native.frame().origin();
             return std::pair(origin.stream_id, origin.sequence);
           })
      .def("read_on", &NativeFrame::read_on, nb::arg(), nb::arg().none())
      .def("finish_writes", &NativeFrame::finish_writes)
      .def("export", export_frame)
      .def("clone", &NativeFrame::clone, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::rv_policy::take_ownership);
}

}  // namespace cudaring::python
