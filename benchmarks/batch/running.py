"""The `tensor` suite: from 16 waiting frames to a tensor, while their RTSP cameras keep running.

On host memory the pictures and the tensor are tiny, so that only the library's own work is timed.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import numpy as np

import cudaring
from benchmarks.batch.timing import RINGS, SIZE, in_turns, ratio
from benchmarks.load import can_run_model
from benchmarks.server import senders
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import numbered

#: Seconds in which every camera publishes a frame.
PAUSE = 1.3 / senders.FPS
TITLE = f"{RINGS} waiting frames, with the cameras running"


class Way:
    """One way to a finished tensor. Each stage gets the result of the one before."""

    def __init__(self, receive: Callable[[], Any], **later_stages: Callable[[Any], Any]) -> None:
        self._stages = {"receive": lambda _: receive(), **later_stages}
        self._times: list[list[float]] = []
        self._short_batches = 0

    def trial(self) -> float:
        """A Batcher leaves out a frame that is still being written, and such a try is repeated."""
        for _ in range(100):
            time.sleep(PAUSE)
            results: list[Any] = [None]
            times = [time.perf_counter()]
            for stage in self._stages.values():
                results.append(stage(results[-1]))
                times.append(time.perf_counter())
            if len(results[1]) == RINGS:
                self._times.append(list(1e6 * np.diff(times)))
                return sum(self._times[-1])
            self._short_batches += 1
        raise RuntimeError("the cameras do not keep up")

    def breakdown(self) -> str:
        stages = zip(self._stages, zip(*self._times, strict=True), strict=True)
        text = ", ".join(f"{name} {median(times):.0f} us" for name, times in stages)
        return f"{text}; {self._short_batches} short batches beside {len(self._times)} full ones"


def _ways_on_gpu(addresses: list[str], stack: contextlib.ExitStack) -> dict[str, Way]:
    import torch

    from benchmarks.batch.on_gpu import letterboxed, planes_of

    def synchronize(_: object) -> None:
        torch.cuda.synchronize()

    out = torch.empty((RINGS, 3, *SIZE), dtype=torch.float16, device="cuda")
    plain, with_out = (
        stack.enter_context(cudaring.Batcher(addresses, SIZE, dtype="float16", out=tensor))
        for tensor in (None, out)
    )
    consumers = [
        stack.enter_context(cudaring.Consumer(one, delivery="latest", connection_timeout=None))
        for one in addresses
    ]
    compiled = torch.compile(letterboxed)
    return {
        "ours": Way(plain.receive, from_dlpack=torch.from_dlpack, synchronize=synchronize),
        "torch.compile": Way(
            lambda: [consumer.receive() for consumer in consumers],
            from_dlpack=planes_of,
            launch=lambda planes: compiled(*planes),
            synchronize=synchronize,
        ),
        # This tells the library's share of from_dlpack from PyTorch's.
        "by capsule": Way(
            plain.receive,
            __dlpack__=lambda batch: batch.__dlpack__(stream=1),
            from_dlpack=torch.from_dlpack,
            synchronize=synchronize,
        ),
        "with out": Way(with_out.receive, synchronize=synchronize),
    }


def _ways_on_host(addresses: list[str], stack: contextlib.ExitStack) -> dict[str, Way]:
    batcher = stack.enter_context(cudaring.Batcher(addresses, (2, 2), device="cpu"))
    return {"ours": Way(batcher.receive, from_dlpack=np.from_dlpack)}


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    if gpu and not can_run_model():
        yield Verdict(TITLE, ">= 5x", "it needs PyTorch and torchvision", None)
        return
    stream = senders.stream() if gpu else numbered.encode(gop=senders.FPS, rate=senders.FPS)
    with Site() as site:
        cameras = site.enter_context(senders.sending(stream, RINGS))
        site.enter_context(site.serving(cameras.uris, f'memory = "{"cuda" if gpu else "host"}"'))
        addresses = list(map(site.address, range(RINGS)))
        ways = (_ways_on_gpu if gpu else _ways_on_host)(addresses, site)
        times = in_turns({name: way.trial for name, way in ways.items()}, repeats, 20)
    if gpu:
        pair = {name: times[name] for name in ("ours", "torch.compile")}
        yield ratio(TITLE, pair, "torch.compile", "ours", 5)
    for name, way in ways.items():
        yield Verdict(
            f"{TITLE}: {name}", "", f"{median(times[name]):.0f} us: {way.breakdown()}", None
        )
