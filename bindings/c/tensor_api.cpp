#include "bindings/c/boundary.hpp"

using namespace cudaring;
using namespace cudaring::c;

namespace {

static_assert(CUDARING_MAX_RANK == limits::tensor_rank);

TensorType tensor_type_from(const cudaring_tensor_type* type) {
  const auto given = required(type, "type");
  check_limit("the tensor's rank", given.rank, limits::tensor_rank, "dimensions");
  return {{given.shape, given.shape + given.rank}, {given.code, given.bits, given.lanes}};
}

}  // namespace

cudaring_status cudaring_frame_get_tensor(const cudaring_frame* frame, cudaring_tensor_type* type) {
  return guarded([&] {
    const std::optional<TensorType> found = required(frame, "frame").frame.tensor();
    if (!found) fail(ErrorCode::invalid_argument, "The frame holds a picture, and not a tensor");
    const auto [code, bits, lanes] = found->dtype;
    cudaring_tensor_type result{
        .code = code, .bits = bits, .lanes = lanes, .rank = found->shape.size()};
    std::ranges::copy(found->shape, result.shape);
    required(type, "type") = result;
  });
}

cudaring_status cudaring_producer_acquire_tensor(cudaring_producer* producer,
                                                 const cudaring_tensor_type* type,
                                                 cudaring_stream stream, cudaring_slot** slot) {
  return guarded([&] {
    required(slot, "slot") = nullptr;
    Producer& lender = required(producer, "producer").producer;
    std::optional<Slot> lent = lender.acquire_tensor(tensor_type_from(type), stream);
    if (!lent) return Status::dropped;
    *slot = new cudaring_slot{std::move(*lent), stream, lender.device()};
    return Status::ok;
  });
}

cudaring_status cudaring_producer_publish_tensor(cudaring_producer* producer,
                                                 const cudaring_tensor_type* type, const void* data,
                                                 int32_t memory, cudaring_stream stream,
                                                 const cudaring_frame_info* info,
                                                 int64_t timeout_ns) {
  return guarded([&] {
    const GivenDescription given(info);
    const ConstPlaneData values{static_cast<const std::byte*>(data)};
    const CopySource source{.planes = {&values, 1},
                            .memory = enumerated(memory, Memory::cuda, "memory"),
                            .stream = stream,
                            .reason = "tensor"};
    return required(producer, "producer")
        .producer.publish_tensor(tensor_type_from(type), source, given.info,
                                 timeout_of(timeout_ns));
  });
}
