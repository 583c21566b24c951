"""What a frame holds, how it exports, and when its slot goes back."""

import ctypes
import signal
import threading
import time

import numpy as np
import pytest

from support import built

cudaring = built.package()

PICTURE = np.arange(6 * 10, dtype=np.uint8).reshape(6, 10)


def test_a_frame_has_what_its_producer_said(producer, connect):
    ring = connect(buffer_size=1)
    producer.publish(PICTURE)
    before = time.monotonic_ns()
    caps = "video/x-raw, format=GRAY8, width=10, height=6, framerate=25/1"
    producer.publish(
        PICTURE, pts_ns=40, duration_ns=20, capture_time_ns=7, offset=9, caps=caps, metadata=b"\0a"
    )
    frame = ring.receive()
    assert (frame.format, frame.width, frame.height, frame.caps) == ("GRAY8", 10, 6, caps)
    assert (frame.sequence, frame.dropped_before, frame.offset) == (2, 1, 9)
    assert (frame.pts_ns, frame.duration_ns, frame.capture_time_ns) == (40, 20, 7)
    assert before <= frame.publish_time_ns <= time.monotonic_ns()
    assert (frame.metadata, frame.progress, frame.writable) == (b"\0a", "finished", False)
    assert (frame.memory, frame.device) == ("host", None)
    assert frame.stream_id == producer.stats().stream_id


def test_what_was_not_said_is_none(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    frame = ring.receive()
    assert (frame.pts_ns, frame.duration_ns, frame.offset) == (None, None, None)
    assert frame.capture_time_ns == frame.publish_time_ns


@pytest.mark.parametrize(
    ("format", "dtype", "planes", "whole"),
    [
        ("GRAY8", "uint8", [(5, 7)], (5, 7)),
        ("RGB", "uint8", [(5, 7, 3)], (5, 7, 3)),
        ("BGRx", "uint8", [(5, 7, 4)], (5, 7, 4)),
        ("RGBA64_LE", "uint16", [(5, 7, 4)], (5, 7, 4)),
        ("RGB10A2_LE", "uint32", [(5, 7)], (5, 7)),
        ("YUY2", "uint8", [(5, 4, 4)], (5, 4, 4)),
        ("RGBP", "uint8", [(5, 7)] * 3, (3, 5, 7)),
        ("GBR_16LE", "uint16", [(5, 7)] * 3, (3, 5, 7)),
        ("NV12", "uint8", [(5, 7), (3, 4, 2)], None),
        ("P010_10LE", "uint16", [(5, 7), (3, 4, 2)], None),
        ("I420", "uint8", [(5, 7), (3, 4), (3, 4)], None),
    ],
)
def test_formats_export_with_their_shape_and_type(producer, connect, format, dtype, planes, whole):
    ring = connect()
    random = np.random.default_rng(1)
    sent = [random.integers(np.iinfo(dtype).max, size=shape, dtype=dtype) for shape in planes]
    slot = producer.acquire(format, 7, 5)  # Odd, so that rows are padded.
    for plane, values in zip(slot.planes, sent, strict=True):
        np.from_dlpack(plane)[...] = values
    producer.publish(slot)

    frame = ring.receive()
    for plane, values in zip(frame.planes, sent, strict=True):
        array = np.from_dlpack(plane)
        np.testing.assert_array_equal(array, values, strict=True)
        assert (plane.shape, plane.strides, plane.dtype) == (array.shape, array.strides, dtype)
    if whole:
        np.testing.assert_array_equal(np.from_dlpack(frame), np.reshape(sent, whole), strict=True)
    else:
        with pytest.raises(BufferError, match=f"this {format} frame do not make one tensor"):
            np.from_dlpack(frame)


def test_a_tensor_is_the_producers_own_memory(producer, connect):
    ring = connect()
    slot = producer.acquire("GRAY8", 8, 8)
    written = np.from_dlpack(slot)
    producer.publish(slot)
    read = np.from_dlpack(ring.receive())
    written[3, 4] = 77
    assert read[3, 4] == 77
    assert (producer.stats().copies, ring.stats().copied) == (0, 0)


def test_both_kinds_of_capsule_are_offered_and_unused_ones_let_go(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    with ring.receive() as frame:
        capsules = [frame.__dlpack__(), frame.__dlpack__(max_version=(1, 0))]
    assert '"dltensor"' in repr(capsules[0]) and '"dltensor_versioned"' in repr(capsules[1])
    assert ring.stats().held == 1
    capsules.clear()
    assert ring.stats().held == 0


def test_the_deleter_works_on_a_thread_without_the_gil(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    capsule = ring.receive().__dlpack__(max_version=(1, 0))
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    signature(("PyCapsule_SetName", ctypes.pythonapi))(capsule, b"used_dltensor_versioned")
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p).from_address(tensor + 16)
    assert ring.stats().held == 1
    thread = threading.Thread(target=deleter, args=[tensor])
    thread.start()
    thread.join()
    assert ring.stats().held == 0


def test_a_tensor_keeps_its_slot_after_the_frame_is_released(producer, connect):
    ring = connect(delivery="latest")
    producer.publish(PICTURE)
    with ring.receive() as frame:
        row = np.from_dlpack(frame)[2]
    for _ in range(30):
        producer.publish(np.zeros_like(PICTURE))
        ring.receive()
    assert (row == PICTURE[2]).all()
    assert producer.stats().consumers[0].held == 1
    del row
    assert producer.stats().consumers[0].held == 0


def test_a_released_frame_keeps_its_fields_and_gives_no_pixels(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    frame = ring.receive()
    plane = frame.planes[0]
    frame.release()
    frame.release()
    assert (frame.sequence, ring.stats().held) == (1, 0)
    for use in lambda: np.from_dlpack(plane), lambda: frame.progress, lambda: frame.read_on(None):
        with pytest.raises(cudaring.ClosedError, match="released"):
            use()


def test_a_tensor_outlives_its_consumer_and_its_producer(address):
    with cudaring.Producer(address, memory="host") as producer, cudaring.Consumer(address) as ring:
        producer.wait_for_consumers()
        producer.publish(PICTURE)
        array = np.from_dlpack(ring.receive())
    del producer, ring
    assert (array == PICTURE).all()


def test_numpy_refuses_to_write_to_a_shared_frame(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    with pytest.raises(ValueError, match="read-only"):
        np.from_dlpack(ring.receive())[0, 0] = 1


def test_a_write_that_ignores_the_flag_ends_only_the_writer(producer, connect, script):
    ring = connect()
    writer = script("""
    import ctypes, resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    array = np.from_dlpack(cudaring.Consumer(address).receive())
    ctypes.memset(array.ctypes.data, 0xff, 4)
    """)
    assert producer.wait_for_consumers(2, timeout=60)
    producer.publish(PICTURE)
    assert writer.wait() == -signal.SIGSEGV
    assert (np.from_dlpack(ring.receive()) == PICTURE).all()


def test_copies_may_be_written_and_kept_past_max_held(producer, connect):
    copier, sharer = connect(io_mode="copy", max_held=1), connect()
    frames = []
    for _ in range(5):
        producer.publish(PICTURE)
        frames.append(copier.receive())
        np.from_dlpack(frames[-1])[...] += 1
        assert (np.from_dlpack(sharer.receive()) == PICTURE).all()
    assert all(frame.writable and (np.from_dlpack(frame) == PICTURE + 1).all() for frame in frames)
    assert (copier.stats().copied, copier.stats().held) == (5, 0)


def test_auto_copies_only_what_would_reach_max_held(producer, connect):
    ring = connect(io_mode="auto", max_held=3)
    frames = [producer.publish(PICTURE) and ring.receive() for _ in range(5)]
    assert [frame.writable for frame in frames] == [False, False, True, True, True]


def test_dlpacks_copy_and_device_requests_are_honoured(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    frame = ring.receive()
    np.from_dlpack(frame, copy=True)[...] = 0
    assert (np.from_dlpack(frame, copy=False, device="cpu") == PICTURE).all()
    assert ring.stats().copied == 1
    with pytest.raises(BufferError, match="in host memory"):
        frame.__dlpack__(dl_device=(2, 0))
    with pytest.raises(TypeError, match="str is not a CUDA stream"):
        frame.read_on("fast")


def test_asarray_gives_the_pixels_or_an_error(producer, connect):
    ring = connect()
    producer.publish(PICTURE)
    frame = ring.receive()
    assert np.shares_memory(np.asarray(frame), np.from_dlpack(frame))
    assert np.array(frame).flags.writeable
    np.testing.assert_array_equal(np.asarray(frame, np.float32), PICTURE)
    producer.publish([PICTURE, np.zeros((3, 5, 2), np.uint8)], "NV12")
    with pytest.raises(BufferError, match="planes"):
        np.asarray(ring.receive())


def dlpack_flags(capsule):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor_versioned")
    return ctypes.c_uint64.from_address(pointer + 24).value


def test_a_copy_is_compact_and_flagged_as_dlpack_specifies(producer, connect):
    read_only, is_copied = 1, 2
    ring = connect()
    producer.publish(PICTURE)
    frame = ring.receive()
    assert not np.from_dlpack(frame).flags.c_contiguous
    for exporter in frame, frame.planes[0]:
        copy = np.from_dlpack(exporter, copy=True, device="cpu")
        assert copy.flags.c_contiguous and (copy == PICTURE).all()
        assert dlpack_flags(exporter.__dlpack__(max_version=(1, 0), copy=True)) == is_copied
        assert dlpack_flags(exporter.__dlpack__(max_version=(1, 0), copy=False)) == read_only
