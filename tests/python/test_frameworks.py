"""PyTorch and CuPy at both ends, in real processes. NumPy stands in where there is no GPU."""

import pytest

from python.reports import report
from support import built

cudaring = built.package()
gpu = pytest.mark.gpu

# The producer writes the first half late, and the consumers read the second half late.
FRAMES, HALF = 60, 30


@pytest.mark.alone
@pytest.mark.parametrize(
    ("writer", "way", "sync_mode", "readers"),
    [
        ("numpy", "slot", "timeline", ["numpy import", "numpy copy"]),
        ("numpy", "tensor", "timeline", ["numpy import"]),
        pytest.param("torch", "slot", "timeline", ["torch import", "cupy import"], marks=gpu),
        pytest.param("torch", "tensor", "timeline", ["torch copy", "cupy copy"], marks=gpu),
        pytest.param("cupy", "slot", "event", ["cupy import"], marks=gpu),
        pytest.param("cupy", "tensor", "stream", ["cupy import"], marks=gpu),
    ],
    ids=str,
)
def test_pixels_are_exact_on_busy_streams(peer, writer, way, sync_mode, readers):
    consumers = [
        peer("consume", framework=reader.split()[0], io_mode=reader.split()[1], slow_from=HALF)
        for reader in readers
    ]
    producer = peer(
        "produce",
        framework=writer,
        way=way,
        sync_mode=sync_mode,
        frames=FRAMES,
        slow_frames=HALF,
        consumers=len(readers),
    )
    assert report(producer)["copies"] == (FRAMES if way == "tensor" else 0)
    for reader, seen in zip(readers, map(report, consumers), strict=True):
        assert (len(seen["checksums"]), seen["torn"]) == (FRAMES, [])
        assert seen["copied"] == (FRAMES if "copy" in reader else 0)


@gpu
@pytest.mark.alone
@pytest.mark.parametrize(
    ("safeguard", "slow_frames", "slow_from"), [("wait", FRAMES, FRAMES), ("ordered-release", 0, 0)]
)
def test_frames_tear_once_a_safeguard_is_removed(peer, safeguard, slow_frames, slow_from):
    consumer = peer("consume", framework="cupy", slow_from=slow_from, remove=safeguard)
    peer("produce", framework="cupy", frames=FRAMES, slow_frames=slow_frames)
    if consumer.wait() == 0:
        assert report(consumer)["torn"]
    else:  # A slot that is released too early may also be unmapped while it is read.
        assert safeguard == "ordered-release" and "illegal memory access" in consumer.output


@pytest.mark.parametrize("framework", ["numpy", pytest.param("torch", marks=gpu)])
def test_killing_either_side_leaves_the_other_working(peer, framework):
    def produce():
        return peer("produce", framework=framework, slow_frames=10**9, pause=0.01)

    doomed, survivor = peer("follow", framework=framework), peer("follow", framework=framework)
    producer = produce()
    doomed.wait_for("ten whole frames from producer 1")
    survivor.wait_for("ten whole frames from producer 1")

    doomed.kill()
    peer("follow", framework=framework).wait_for("ten whole frames from producer 1")

    producer.kill()
    produce()
    survivor.wait_for("ten whole frames from producer 2")


@gpu
def test_gpu_tensors_keep_their_shapes_streams_and_slots(peer):
    assert "done" in peer("gpu_details").succeeds()
