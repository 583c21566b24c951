"""Publishing slots and tensors."""

import re
import weakref

import numpy as np
import pytest

from support import built
from support.processes import wait_until

cudaring = built.package()


def noise(*shape, dtype="uint8"):
    return np.random.default_rng(2).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


@pytest.mark.parametrize(
    ("tensor", "given", "format", "reason"),
    [
        (noise(5, 7), None, "GRAY8", "tensor"),
        (noise(5, 7, 1), None, "GRAY8", "tensor"),
        (noise(5, 7, dtype="uint16"), None, "GRAY16_LE", "tensor"),
        (noise(5, 7, dtype="int16"), "GRAY16_LE", "GRAY16_LE", "tensor"),
        (noise(5, 7, 3), None, "RGB", "tensor"),
        (noise(5, 7, 3), "BGR", "BGR", "tensor"),
        (noise(5, 7, 4), None, "RGBA", "tensor"),
        (noise(3, 5, 7), None, "RGBP", "tensor"),
        (noise(9, 9, 3)[2:7, 1:8], None, "RGB", "tensor"),
        (noise(5, 7, 3)[::-1, :, ::-1], None, "RGB", "strided tensor"),
        (noise(5, 7, 3).transpose(2, 0, 1), None, "RGBP", "strided tensor"),
        (np.broadcast_to(noise(7), (5, 7)), None, "GRAY8", "strided tensor"),
    ],
)
def test_any_tensor_is_published_with_one_counted_copy(
    producer, connect, tensor, given, format, reason
):
    ring = connect()
    assert producer.publish(tensor, given)
    frame = ring.receive()
    assert (frame.format, frame.width, frame.height) == (format, 7, 5)
    np.testing.assert_array_equal(np.from_dlpack(frame), tensor.squeeze())
    assert producer.stats().copy_reasons == {reason: 1}


def test_a_list_of_planes_is_published_and_can_be_relayed(producer, connect):
    ring = connect()
    planes = [noise(5, 7), noise(3, 4, 2)]
    producer.publish(planes, "NV12")
    with ring.receive() as frame:
        producer.publish(frame.planes, frame.format)
    assert ring.stats().held == 0
    for plane, sent in zip(ring.receive().planes, planes, strict=True):
        np.testing.assert_array_equal(np.from_dlpack(plane), sent)


def test_an_exporter_older_than_dlpack_1_is_published_and_let_go(producer, connect):
    class Old:
        def __dlpack__(self, stream=None):
            return array.__dlpack__()

        def __dlpack_device__(self):
            return array.__dlpack_device__()

    ring, array = connect(), noise(5, 7)
    producer.publish(Old())
    np.testing.assert_array_equal(np.from_dlpack(ring.receive()), array)
    alive, array = weakref.ref(array), None
    assert alive() is None


@pytest.mark.parametrize(
    ("pixels", "format", "message"),
    [
        (np.zeros((5, 7), np.float32), None, "implied by a float32 tensor of shape (5, 7)"),
        (np.zeros((5, 7), np.float16), "GRAY16_LE", "of uint16 (5, 7), not of float16 (5, 7)"),
        (noise(1, 3, 5, 7), None, "shape (1, 3, 5, 7) is not an image"),
        (noise(5, 7, 3), "RGBA", "RGBA at 7x5 is made of uint8 (5, 7, 4), not of uint8 (5, 7, 3)"),
        (noise(6, 8), "NV12", "is made of uint8 (6, 8), uint8 (3, 4, 2), not of"),
        ([noise(6, 8), noise(2, 4, 2)], "NV12", "not of uint8 (6, 8), uint8 (2, 4, 2)"),
        ([noise(6, 8), noise(3, 4, 2)], None, "needs a format"),
        (noise(5, 7), "JPEG", 'Unknown pixel format "JPEG"'),
        (noise(0, 7), None, "has no pixels"),
        (noise(1, 16385), None, "limit of 16384"),
    ],
)
def test_a_tensor_that_is_no_frame_is_refused_with_the_cause(producer, pixels, format, message):
    with pytest.raises(cudaring.Error, match=re.escape(message)):
        producer.publish(pixels, format)
    assert producer.stats().frames == 0


def test_other_bad_arguments_are_named(producer):
    with pytest.raises(TypeError, match="bytes cannot be published"):
        producer.publish(b"pixels")
    with pytest.raises(cudaring.InvalidArgumentError, match="pts_ns is -5"):
        producer.publish(noise(5, 7), pts_ns=-5)
    with pytest.raises(cudaring.LimitError, match="metadata"):
        producer.publish(noise(5, 7), metadata=bytes(2**20 + 1))
    with pytest.raises(cudaring.InvalidArgumentError, match="The slot is RGB, not BGR"):
        producer.publish(producer.acquire("RGB", 4, 4), "BGR")


def test_a_published_slot_is_spent(producer):
    slot = producer.acquire("RGB", 4, 4)
    assert producer.publish(slot)
    for use in producer.publish, np.from_dlpack:
        with pytest.raises(cudaring.ClosedError, match="published or released"):
            use(slot)


def test_slots_are_reused_and_hoarding_them_is_an_error(address):
    with cudaring.Producer(address, memory="host", max_slots=16) as producer:
        for _ in range(50):
            producer.publish(producer.acquire("RGB", 4, 4))
        assert producer.stats().slots == 2  # One has the last frame.
        with pytest.raises(cudaring.OutOfResourcesError, match="still referenced"):
            [np.from_dlpack(producer.acquire("RGB", 4, 4)) for _ in range(16)]


def test_a_lossless_consumer_times_a_publish_out_and_the_slot_can_go_again(producer, connect):
    ring = connect(delivery="lossless", buffer_size=1)
    producer.publish(noise(4, 4))
    slot = producer.acquire("GRAY8", 4, 4)
    assert not producer.publish(slot, timeout=0.01)
    assert not producer.finish(timeout=0)
    ring.receive()
    assert producer.publish(slot, timeout=0)


def test_an_exception_in_the_block_is_a_loss_and_not_an_end(address):
    with cudaring.Consumer(address, delivery="lossless") as ring:
        with pytest.raises(KeyError), cudaring.Producer(address, memory="host") as producer:
            producer.wait_for_consumers()
            raise KeyError
        with pytest.raises(cudaring.ProducerLostError):
            ring.receive()
    with pytest.raises(cudaring.ClosedError):
        producer.publish(noise(4, 4))


def test_stats_show_each_consumer_and_asking_makes_none(address, producer, connect):
    ring = connect(name="viewer\x1b\udcff", buffer_size=2)
    for _ in range(5):
        producer.publish(noise(5, 7))
    with ring.receive():
        stats = cudaring.query_stats(address)
    assert (stats.format, stats.frames, stats.memory) == ("GRAY8", 5, "host")
    [peer] = stats.consumers
    assert (peer.name, peer.delivery, peer.id) == ("viewer\\x1b\\udcff", "drop-oldest", 1)
    assert (peer.delivered, peer.dropped, peer.held, peer.lag) == (1, 3, 1, 1)


def test_a_refusal_is_logged(address, caplog):
    with cudaring.Producer(address, memory="host", allow_lossless=False) as producer:
        with pytest.raises(cudaring.RefusedError):
            cudaring.Consumer(address, delivery="lossless").receive()
        wait_until(lambda: producer.publish(noise(4, 4)) and "lossless" in caplog.text, "the log")


@pytest.mark.parametrize(
    ("planes", "format"),
    [
        ([noise(5, 7, 3)], "BGR"),
        ([noise(5, 7, 4)], "xRGB"),
        ([noise(5, 7), noise(3, 4, 2)], "NV21"),
    ],
)
def test_a_frame_is_passed_on_in_its_own_format(producer, connect, planes, format):
    ring = connect()
    caps = f"video/x-raw, format={format}, width=7, height=5, colorimetry=bt601"
    producer.publish(planes, format, caps=caps)
    producer.publish(ring.receive())
    frame = ring.receive()
    assert (frame.format, frame.caps) == (format, caps)
    for plane, sent in zip(frame.planes, planes, strict=True):
        np.testing.assert_array_equal(plane, sent)
    assert producer.stats().copy_reasons == {"tensor": 1, "frame": 1}


def test_a_frame_with_no_consumer_counts_as_published(producer):
    assert producer.publish(noise(5, 7)) is True
    assert (producer.stats().frames, producer.stats().dropped) == (1, 0)
