#include "base/scope_exit.hpp"
#include "ends.hpp"

namespace cudaring::python {
namespace {

using NativePacketConsumer = BoundConsumer<PacketConsumer, PacketConsumerOptions>;
using NativePacketProducer = BoundProducer<PacketProducer, PacketProducerOptions>;

/// The fields of a Packet in their order, or the Status that says why there is none.
nb::object next_packet(NativePacketConsumer& self, int64_t timeout_ns) {
  Packet packet;
  Status status{};
  {
    const WithoutGil unlocked;
    status = self.consumer->next(packet, Timeout(timeout_ns));
  }
  if (status != Status::ok) return nb::cast(static_cast<int>(status));
  const FrameInfo& info = packet.info();
  std::optional<std::pair<uint64_t, uint64_t>> origin;
  if (info.origin != Origin()) origin.emplace(info.origin.stream_id, info.origin.sequence);
  const auto size_or_none = [](uint32_t size) { return size > 0 ? nb::cast(size) : nb::none(); };
  return nb::make_tuple(
      to_bytes(packet.data()), packet.keyframe(), printable(info.caps), packet.sequence(),
      packet.stream_id(), time_or_none(info.pts_ns), time_or_none(info.dts_ns),
      time_or_none(info.duration_ns), info.capture_time_ns, info.present_time_ns,
      packet.publish_time_ns(), packet.dropped_before(), offset_or_none(info.offset), info.flags,
      origin, size_or_none(packet.width()), size_or_none(packet.height()), to_bytes(info.metadata));
}

int publish_packet(NativePacketProducer& self, nb::handle data, bool keyframe,
                   const nb::dict& described, int64_t timeout_ns) {
  Py_buffer view;
  if (PyObject_GetBuffer(data.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const ScopeExit release([&] { PyBuffer_Release(&view); });
  const Fields more = from_dict(described);
  const WithoutGil unlocked;
  const Bytes bytes(static_cast<const std::byte*>(view.buf), view.len);
  return static_cast<int>(self.producer->publish(bytes, keyframe, {}, Timeout(timeout_ns), more));
}

}  // namespace

void bind_packets(nb::module_& module) {
  module.attr("packet_consumer_defaults") = to_dict(to_fields(PacketConsumerOptions()));
  module.attr("packet_producer_defaults") = to_dict(to_fields(PacketProducerOptions()));
  NativePacketConsumer::bind(module, "NativePacketConsumer")
      .def("next", next_packet)
      .def("skip_to_keyframe",
           [](NativePacketConsumer& self) { self.consumer->skip_to_keyframe(); });
  NativePacketProducer::bind(module, "NativePacketProducer").def("publish", publish_packet);
}

}  // namespace cudaring::python
