"""Tensors through a ring."""

import numpy as np
import pytest

from support import built
from support import launch as gst

cudaring = built.package()

DTYPES = ["bool", "int8", "uint16", "int32", "uint64"]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]
SHAPES = [(), (0, 6), (5,), (3, 1, 7), (1, 2, 1, 2, 1, 2, 1, 3), (700, 1001)]


@pytest.fixture
def ends(address, memory):
    with cudaring.Producer(address, memory=memory) as producer, cudaring.Consumer(address) as ring:
        assert producer.wait_for_consumers(timeout=60)
        yield producer, ring


def on_host(tensor):
    return np.from_dlpack(tensor, device="cpu")


def test_every_type_and_shape_crosses_and_is_passed_on(ends):
    producer, consumer = ends
    random = np.random.default_rng(1)
    for dtype in DTYPES:
        for shape in SHAPES:
            sent = np.array(random.integers(0, 100, shape), dtype)
            assert producer.publish_tensor(sent, pts_ns=7, metadata=b"mine")
            with consumer.receive(60) as first:
                assert producer.publish(first)
            with consumer.receive(60) as frame:
                assert (frame.shape, frame.dtype, frame.planes) == (shape, dtype, ())
                assert (frame.pts_ns, frame.metadata, frame.origin) == (7, b"mine", first.origin)
                np.testing.assert_array_equal(on_host(frame), sent, strict=True)


def test_a_strided_tensor_arrives_compact(ends):
    producer, consumer = ends
    whole = np.arange(120.0).reshape(4, 5, 6)
    for sent in whole.T, whole[::-1, :, ::2], np.broadcast_to(whole[0, 0], (3, 6)).copy("F"):
        producer.publish_tensor(sent)
        got = on_host(consumer.receive(60))
        assert got.flags.c_contiguous and np.array_equal(got, sent)
    assert producer.stats().copy_reasons == {"strided tensor": 3}


def test_a_tensor_is_written_in_place(producer, connect):
    consumer = connect()
    slot = producer.acquire_tensor((2, 3), np.float16)
    assert repr(slot) == "<cudaring.Slot float16 (2, 3) in host memory>"
    np.from_dlpack(slot)[:] = [[1, 2, 3], [4, 5, 6]]
    producer.publish(slot, caps="video/x-raw")
    got = np.from_dlpack(consumer.receive(60))
    assert got.tolist() == [[1, 2, 3], [4, 5, 6]] and not got.flags.writeable
    assert producer.stats().copies == 0


def test_a_batch_crosses(ends):
    producer, consumer = ends
    producer.publish(np.arange(48 * 64, dtype=np.uint8).reshape(48, 64))
    batch = cudaring.to_tensor([consumer.receive(60)] * 2, (32, 32), dtype="float16")
    producer.publish_tensor(batch)
    frame = consumer.receive(60)
    np.testing.assert_array_equal(on_host(frame), on_host(batch), strict=True)
    with pytest.raises(cudaring.InvalidArgumentError, match="is a tensor already"):
        cudaring.to_tensor(frame, (8, 8))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "bool", "complex64"])
def test_pytorchs_types_cross_behind_pending_work(address, dtype):
    torch = pytest.importorskip("torch")
    with cudaring.Producer(address, memory="cuda") as producer, cudaring.Consumer(address) as ring:
        assert producer.wait_for_consumers(timeout=60)
        with torch.cuda.stream(torch.cuda.Stream()):
            for cycles in 1, 100_000_000:  # Loading the kernels would wait the first sleep out.
                torch.cuda._sleep(cycles)
                sent = (torch.rand(3, 1001, device="cuda") + 1).to(getattr(torch, dtype))
            producer.publish_tensor(sent)
        got = torch.from_dlpack(ring.receive(60)).clone()
        torch.cuda.synchronize()
        assert got.dtype == sent.dtype and got.view(torch.uint8).equal(sent.view(torch.uint8))


@pytest.mark.gpu
def test_a_lazily_conjugated_tensor_crosses_with_its_values(address):
    torch = pytest.importorskip("torch")
    with cudaring.Producer(address, memory="cuda") as producer, cudaring.Consumer(address) as ring:
        assert producer.wait_for_consumers(timeout=60)
        producer.publish_tensor(torch.tensor([1 + 2j, 3 - 4j], device="cuda").conj())
        assert on_host(ring.receive(60)).tolist() == [1 - 2j, 3 + 4j]


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "text"),
    [
        ((1,) * 9, "int8", cudaring.LimitError, "rank"),
        ((2**30 + 1,), "float32", cudaring.LimitError, "4294967296"),
        ((2, -1), "int8", cudaring.InvalidArgumentError, "dimension"),
        ((2,), "double trouble", cudaring.InvalidArgumentError, "not a dtype"),
    ],
)
def test_an_impossible_tensor_is_refused(producer, shape, dtype, error, text):
    with pytest.raises(error, match=text):
        producer.acquire_tensor(shape, dtype)


def test_an_element_says_that_it_has_met_tensors(launch, producer, address):
    producer.publish_tensor(np.zeros(3))
    output = launch(f"{gst.source(address, 'join=last')} ! fakesink").fails()
    assert "shares tensors, and not pictures" in output


def test_a_batcher_passes_over_the_tensors_and_packets_in_its_folder(folder, producer, address):
    with (
        cudaring.Producer(folder / "tensors", memory="host") as tensors,
        cudaring.PacketProducer(folder / "packets"),
        cudaring.Batcher(folder, size=(8, 8), device="cpu") as batcher,
    ):
        for _ in range(600):
            tensors.publish_tensor(np.zeros(3))
            producer.publish(np.zeros((8, 8), np.uint8))
            if (batch := batcher.receive(0.1)) is not None:
                assert batch.addresses == (address,)
                batch.release()
                if list(batcher.stats()) == [address]:
                    return
        pytest.fail(str(batcher.stats()))
