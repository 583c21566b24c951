"""What a history of packets costs its producer, and how soon a joiner has its first keyframe.

The stream is a camera's, of 4 Mbit/s. It is published as fast as it can be, with its real times.
"""

import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import cudaring
from benchmarks.targets import Verdict

FPS = 30
GOP = [bytes(100_000), *[bytes(15_000)] * 59]
MIB = 2**20


def _segments() -> list[int]:
    """The memory behind each descriptor of a segment that this process has open."""
    sizes = []
    for fd in Path("/proc/self/fd").iterdir():
        try:
            if "cudaring-packets" in os.readlink(fd):
                sizes.append(fd.stat().st_blocks * 512)
        except FileNotFoundError:  # It has just been closed.
            continue
    return sizes


def _join_ms(address: str, rewind: float) -> float:
    start = time.perf_counter()
    with cudaring.PacketConsumer(address, rewind=rewind) as ring:
        assert ring.receive(5).keyframe
        return 1e3 * (time.perf_counter() - start)


def _with_history(seconds: int, joiner: ProcessPoolExecutor, repeats: int) -> Iterator[Verdict]:
    readings = []  # Bytes kept, bytes of memory, descriptors.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        cudaring.PacketProducer(address := f"{folder}/ring", history=seconds) as ring,
    ):
        for number, data in zip(range(3 * seconds * FPS), itertools.cycle(GOP)):
            ring.publish(data, keyframe=data is GOP[0], pts_ns=number * 10**9 // FPS)
            if number % FPS == 0:
                time.sleep(0.002)  # Another thread frees the old segments.
                segments = _segments()
                readings.append((ring.stats().history_bytes, sum(segments), len(segments)))
        joins = [joiner.submit(_join_ms, address, seconds).result() for _ in range(10 * repeats)]

    title = f"{seconds} s of history"
    kept, memory, _ = max(readings, key=lambda r: r[1] / (1.5 * r[0] + 8 * MIB))
    measured = f"{memory / MIB:.1f} MiB for {kept / MIB:.1f} MiB kept, at worst"
    yield Verdict(f"{title}: memory", "<= 1.5x + 8 MiB", measured, memory <= 1.5 * kept + 8 * MIB)
    most = max(descriptors for _, _, descriptors in readings)
    yield Verdict(f"{title}: descriptors", "<= 24", str(most), most <= 24)
    measured = f"{median(joins):.2f} ms, and {max(joins):.2f} at worst"
    yield Verdict(f"{title}: a joiner's first keyframe", "<= 30 ms", measured, max(joins) <= 30)


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    """Packets are in host memory, whether there is a GPU or not."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as joiner:
        for seconds in 30, 300:
            yield from _with_history(seconds, joiner, repeats)
