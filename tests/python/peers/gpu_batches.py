"""Batches with PyTorch, CuPy and JAX on a GPU. It prints "done" if all holds."""

import gc
import os
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import cupy
import jax.numpy as jnp
import numpy as np
import torch

import cudaring

SIZE = 64, 64
BUSY_CYCLES = 200_000_000

address = sys.argv[1]
producer = cudaring.Producer(address, memory="cuda")


def publish(value):
    producer.publish(np.full((128, 128), value, np.uint8))


def frameworks_read_it(batch):
    for framework in torch, cupy, jnp:
        tensor = framework.from_dlpack(batch)
        assert (
            tuple(tensor.shape) == (1, 3, 64, 64)
            and float(tensor.min()) == float(tensor.max()) == 5
        )
        boxes = batch.to_source(0, framework.asarray([[1.0, 2, 3, 99, 7]]))
        assert boxes.tolist() == [[2, 4, 6, 128, 7]]
    assert torch.from_dlpack(batch).data_ptr() == cupy.from_dlpack(batch).data.ptr
    assert cupy.from_dlpack(batch, copy=True).data.ptr != cupy.from_dlpack(batch).data.ptr


def a_busy_stream_still_sees_its_own_batch(cameras):
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(10, 16):
            publish(value)
            tensor = torch.from_dlpack(cameras.receive())
            torch.cuda._sleep(BUSY_CYCLES // 10)
            sums.append(tensor.amax())
            del tensor
    torch.cuda.synchronize()
    assert [int(each) for each in sums] == list(range(10, 16))


def out_feeds_a_graph():
    static = torch.zeros((2, 3, 64, 64), dtype=torch.float16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    static.amax((1, 2, 3))
    with torch.cuda.graph(graph):
        result = static.amax((1, 2, 3))
    with cudaring.Batcher([address], SIZE, dtype="float16", scale=1, out=static) as cameras:
        producer.wait_for_consumers(2)
        for value in 20, 21, 22:
            publish(value)
            batch = cameras.receive()
            graph.replay()
            assert result.tolist() == [value, 114]
        assert torch.from_dlpack(batch).data_ptr() == static.data_ptr()

        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            static.add_(1)
            try:
                cudaring.to_tensor(batch.frames, SIZE, dtype="float16", out=static)
                raise AssertionError("a batch was made inside a graph")
            except cudaring.InvalidArgumentError as error:
                assert "graph capture" in str(error)
            # A batch of the library's own can be made and dropped meanwhile.
            cudaring.to_tensor(batch.frames, (5, 5))


def out_may_be_unaligned_and_its_stream_may_go(frame):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        memory = cupy.zeros(2 + 3 * 64 * 64, cupy.float32)
        cudaring.to_tensor(frame, SIZE, scale=1, out=memory[1:-1].reshape(1, 3, 64, 64))
    del stream
    gc.collect()
    cupy.cuda.runtime.deviceSynchronize()
    assert memory[0] == memory[-1] == 0 and abs(memory[1:-1] - 5).max() < 0.1


with cudaring.Batcher([address], SIZE, dtype="uint8") as cameras:
    producer.wait_for_consumers()
    publish(5)
    with cameras.receive() as batch:
        frameworks_read_it(batch)
        out_may_be_unaligned_and_its_stream_may_go(batch.frames[0])
    a_busy_stream_still_sees_its_own_batch(cameras)
    out_feeds_a_graph()
producer.close()
print("done")
