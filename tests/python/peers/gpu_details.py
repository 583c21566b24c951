"""Both ends in one process, for what only shows on a GPU. One program, since imports are slow."""

import gc
import os
import sys
import weakref

import cupy
import jax
import numpy as np
import pytest
import torch

import cudaring

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
address = sys.argv[1]
producer = cudaring.Producer(address, memory="cuda")
ring = cudaring.Consumer(address, max_held=1, require_gpu=True)
producer.wait_for_consumers()

print("planes of 16 bits, with padded rows")
luma = np.arange(36 * 70, dtype=np.uint16).reshape(36, 70)
chroma = np.arange(18 * 35 * 2, dtype=np.uint16).reshape(18, 35, 2)
producer.publish([luma, chroma], "P010_10LE")
with ring.receive() as frame:
    assert (frame.memory, frame.device) == ("cuda", 0)
    assert frame.planes[1].strides == (512, 4, 2)
    assert torch.from_dlpack(frame.planes[0]).dtype == torch.uint16
    assert (cupy.from_dlpack(frame.planes[0]).get() == luma).all()
    assert (cupy.from_dlpack(frame.planes[1]).get() == chroma).all()
    assert (
        torch.from_dlpack(frame.planes[0]).data_ptr() == cupy.from_dlpack(frame.planes[0]).data.ptr
    )

print("a strided tensor, as planar RGB")
picture = torch.randint(0, 256, (36, 70, 3), dtype=torch.uint8, device="cuda").permute(2, 0, 1)
producer.publish(picture)
with ring.receive() as frame:
    assert frame.format == "RGBP" and torch.equal(torch.from_dlpack(frame), picture)
    cupy.from_dlpack(frame, copy=True).fill(0)
    assert torch.equal(torch.from_dlpack(frame), picture)

print("with only GPU work left on the last frame, the next one is waited for")
producer.publish(picture)
producer.publish(picture)
stream = torch.cuda.Stream()
with ring.receive() as frame:
    frame.read_on(stream)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(2_000_000_000)
assert ring.receive(0) is None and not stream.query()
frame = ring.receive()
assert stream.query()

print("a CuPy stream lives until the release")
with cupy.cuda.Stream(non_blocking=True) as stream:
    array = cupy.from_dlpack(frame)
alive = weakref.ref(stream)
del stream
gc.collect()
assert alive() is not None
del array, frame
assert alive() is None

print("a slot is written on one stream, and one that is given up is not lent before that ends")
stream = torch.cuda.Stream()
with producer.acquire("GRAY8", 64, 64) as slot:
    with torch.cuda.stream(stream):
        tensor = torch.from_dlpack(slot)
        torch.cuda._sleep(500_000_000)
        tensor.fill_(1)
    with pytest.raises(BufferError, match="one stream"):
        torch.from_dlpack(slot)
    address_in_use = tensor.data_ptr()
    del tensor
with producer.acquire("GRAY8", 64, 64) as slot:
    assert torch.from_dlpack(slot).data_ptr() != address_in_use or stream.query()

print("copies are compact, and reach the host only when asked to")
producer.publish(picture)
with ring.receive() as frame:
    assert torch.from_dlpack(frame, copy=True).is_contiguous()
    assert (np.from_dlpack(frame, device="cpu") == picture.cpu().numpy()).all()
    with pytest.raises(BufferError, match="takes a copy"):
        np.from_dlpack(frame, device="cpu", copy=False)
    with pytest.raises(TypeError, match='device="cpu"'):
        np.asarray(frame)
    producer.publish(frame)
with ring.receive() as frame:
    assert frame.format == "RGBP" and torch.equal(torch.from_dlpack(frame), picture)

print("JAX gets a copy only of padded rows")
for width, copies in (512, 0), (70, 1):
    producer.publish(np.full((8, width), 3, np.uint8))
    before = ring.stats().copied
    assert int(jax.numpy.from_dlpack(ring.receive()).sum()) == 8 * width * 3
    assert ring.stats().copied - before == copies

print("frames come and go during PyTorch's and CuPy's graph captures")
picture = picture.contiguous()
counter = torch.zeros(4, device="cuda")
for mode in "global", "thread_local", "relaxed":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode=mode):
        counter += 1
        producer.publish(picture)
        torch.from_dlpack(ring.receive())
    graph.replay()
assert counter.tolist() == [3] * 4
producer.publish(picture)
array = cupy.from_dlpack(ring.receive())
with cupy.cuda.Stream() as stream:  # A blocking one, whose capture takes the default stream too.
    stream.begin_capture()
    del array
    stream.end_capture()
producer.publish(picture)
assert ring.receive(30) is not None
print("done")
