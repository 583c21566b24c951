"""The measures that need no framework: OpenCV on one thread, and more and more rings."""

import contextlib
import importlib.util
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import cudaring
from benchmarks.batch.cameras import Cameras
from benchmarks.batch.timing import HD, LARGER, RINGS, SIZE, in_turns, ratio, timed
from benchmarks.targets import Verdict


@contextlib.contextmanager
def consumers_of(cameras: Cameras) -> Iterator[list[cudaring.Consumer]]:
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                cudaring.Consumer(address, delivery="latest", connection_timeout=None)
            )
            for address in cameras.addresses[:RINGS]
        ]


def frames_of(
    cameras: Cameras, consumers: list[cudaring.Consumer], size: tuple[int, int]
) -> list[cudaring.Frame]:
    """One new frame from each, all of that size."""
    frames: list[cudaring.Frame] = []
    while not frames or any((frame.width, frame.height) != size for frame in frames):
        cameras.publish(RINGS, size)
        frames = [consumer.receive() for consumer in consumers]
    return frames


def _with_opencv(frames: list[cudaring.Frame]) -> list[Any]:
    import cv2

    blobs = []
    for frame in frames:
        luma, chroma = map(np.from_dlpack, frame.planes)
        rgb = cv2.resize(cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2RGB_NV12), (640, 360))
        boxed = cv2.copyMakeBorder(rgb, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
        blobs.append(cv2.dnn.blobFromImage(boxed, 1 / 255))
    return blobs


def against_opencv(repeats: int) -> Iterator[Verdict]:
    if not importlib.util.find_spec("cv2"):
        yield Verdict("Host memory, against OpenCV", ">= 2x", "it needs OpenCV", None)
        return
    importlib.import_module("cv2").setNumThreads(1)
    with Cameras("host", RINGS) as cameras, consumers_of(cameras) as consumers:
        for size, bound in (HD, 2), (LARGER, None):
            frames = frames_of(cameras, consumers, size)
            ours = partial(cudaring.to_tensor, frames, SIZE, colorimetry="bt601")
            theirs = partial(_with_opencv, frames)
            if abs(np.from_dlpack(ours()) - np.concatenate(theirs())).max() > 2 / 255:
                raise RuntimeError("OpenCV makes another tensor")
            times = in_turns({"ours": timed(ours), "OpenCV": timed(theirs)}, repeats, 5)
            yield ratio(f"Host memory, {size[1]} lines", times, "OpenCV", "ours", bound)


def _resident_mib() -> int:
    """Without the rings' slots, which are shared."""
    match = re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) >> 10


def full_batch(batcher: cudaring.Batcher, rings: int) -> cudaring.Batch:
    batch = batcher.receive()
    if len(batch) != rings:
        raise RuntimeError(f"a batch has {len(batch)} of {rings} rings")
    return batch


@contextlib.contextmanager
def warm_batcher(cameras: Cameras, rings: int, device: int | str) -> Iterator[cudaring.Batcher]:
    """One that has had a frame from every ring."""
    with cudaring.Batcher(
        cameras.addresses[:rings], SIZE, dtype="float16", device=device
    ) as batcher:
        while True:
            cameras.publish(rings, HD)
            if len(batcher.receive(1) or ()) == rings:
                break
        yield batcher


def growth(
    cameras: Cameras,
    device: int | str,
    finish: Callable[[Any], object],
    settle: Callable[[], object],
    repeats: int,
) -> Iterator[Verdict]:
    """`finish` waits for a batch, and `settle` runs before the clock starts."""
    each = {}
    for rings in 4, 16, 64:
        threads, resident = len(os.listdir("/proc/self/task")), _resident_mib()
        with warm_batcher(cameras, rings, device) as batcher:
            trial = timed(
                lambda n=rings: finish(full_batch(batcher, n)),
                lambda n=rings: (cameras.publish(n, HD), settle()),
            )
            each[rings] = median(in_turns({"": trial}, repeats, 5)[""]) / rings
            threads = len(os.listdir("/proc/self/task")) - threads
            resident = _resident_mib() - resident
        measured = f"{each[rings]:.1f} us a ring, {threads} threads, {resident} MiB of host memory"
        yield Verdict(f"{rings} rings", "", measured, None)
    grown = each[64] / each[4]
    target = "" if device == "cpu" else "<= 1x"  # A CPU's cache holds four frames, and not 64.
    yield Verdict("Time for each ring: 64 / 4 rings", target, f"{grown:.2f}x", grown <= 1)
