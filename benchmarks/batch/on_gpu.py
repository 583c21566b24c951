"""The measures on a GPU, against PyTorch."""

import itertools
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import torch
import torch.nn.functional as functional
from torchvision.ops import roi_align

import cudaring
from benchmarks.batch.cameras import Cameras
from benchmarks.batch.on_host import consumers_of, frames_of, full_batch, growth, warm_batcher
from benchmarks.batch.timing import HD, LARGER, RINGS, SIZE, in_turns, ratio, timed
from benchmarks.targets import Verdict

Planes = list[torch.Tensor]


def planes_of(frames: list[cudaring.Frame]) -> tuple[Planes, Planes]:
    lumas, chromas = ([torch.from_dlpack(frame.planes[i]) for frame in frames] for i in (0, 1))
    return lumas, chromas


def _to_rgb(lumas: Planes, chromas: Planes) -> torch.Tensor:
    """BT.709 at limited range, from 0 to 1."""
    y = (torch.stack(lumas).float() - 16) / 219
    chroma = (torch.stack(chromas).float() - 128) / 224
    u, v = chroma.repeat_interleave(2, 1).repeat_interleave(2, 2).unbind(-1)
    return torch.stack([y + 1.5748 * v, y - 0.187324 * u - 0.468124 * v, y + 1.8556 * u], 1).clamp(
        0, 1
    )


def letterboxed(lumas: Planes, chromas: Planes) -> torch.Tensor:
    scaled = functional.interpolate(_to_rgb(lumas, chromas), (360, 640), mode="bilinear")
    return functional.pad(scaled, (0, 0, 140, 140), value=114 / 255).half()


def _done(tensor: Any) -> torch.Tensor:
    result = torch.from_dlpack(tensor) if isinstance(tensor, cudaring.Batch) else tensor
    torch.cuda.synchronize()
    return result


def _check_alike(ours: torch.Tensor, theirs: torch.Tensor, share: float = 1) -> None:
    if ((ours - theirs).abs() <= 1 / 255).float().mean() < share - 1e-6:
        raise RuntimeError("PyTorch makes another tensor")


def _take_the_gpu() -> None:
    """Has the GPU switch from the cameras' process to this one."""
    torch.cuda._sleep(1)
    torch.cuda.synchronize()


def _from_waiting_frames(cameras: Cameras, repeats: int) -> Iterator[Verdict]:
    with warm_batcher(cameras, RINGS, 0) as batcher, consumers_of(cameras) as consumers:
        frames_of(cameras, consumers, HD)

        def with_pytorch(convert: Callable[[Planes, Planes], torch.Tensor]) -> Any:
            frames = [consumer.receive() for consumer in consumers]
            return _done(convert(*planes_of(frames))), frames

        def with_batcher() -> Any:
            batch = full_batch(batcher, RINGS)
            return _done(batch), batch

        jobs = {
            "ours": with_batcher,
            "PyTorch": partial(with_pytorch, letterboxed),
            "torch.compile": partial(with_pytorch, torch.compile(letterboxed)),
        }
        publish = partial(cameras.publish, RINGS, HD)
        results = [(publish(), job())[1][0] for job in jobs.values()]
        for result in results[1:]:
            _check_alike(results[0], result)
        del results

        for title, before, bound in (
            ("From 16 frames waiting", lambda: (publish(), _take_the_gpu()), 8),
            ("The same with the GPU's switch", publish, None),
        ):
            times = in_turns({name: timed(job, before) for name, job in jobs.items()}, repeats, 20)
            best = min("PyTorch", "torch.compile", key=lambda name: median(times[name]))
            yield ratio(title, times, best, "ours", bound)
        yield _steps(batcher, lambda: (publish(), _take_the_gpu()))


def _steps(batcher: cudaring.Batcher, before: Callable[[], object]) -> Verdict:
    def trial() -> list[float]:
        before()
        times = [time.perf_counter()]
        batch = batcher.receive()
        times.append(time.perf_counter())
        tensor = torch.from_dlpack(batch)
        times.append(time.perf_counter())
        _done(tensor)
        return [1e6 * (b - a) for a, b in itertools.pairwise([*times, time.perf_counter()])]

    steps = map(median, zip(*(trial() for _ in range(50)), strict=True))
    measured = "receive {:.0f} us, from_dlpack {:.0f} us, synchronize {:.0f} us".format(*steps)
    return Verdict("Its steps", "", measured, None)


def _back_to_back(enqueue: Callable[[], object]) -> float:
    """The GPU's time for one. They queue behind other work, so the CPU's time does not count."""
    count = 20
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(20_000_000)
    start.record()
    for _ in range(count):
        enqueue()
    end.record()
    end.synchronize()
    return float(1000 * start.elapsed_time(end) / count)


def _kernel(frames: list[cudaring.Frame], repeats: int) -> Verdict:
    out, other = (torch.empty((RINGS, 3, *SIZE), dtype=torch.float16, device="cuda") for _ in "ab")
    jobs = {
        "ours": partial(cudaring.to_tensor, frames, SIZE, dtype="float16", out=out),
        "copy": partial(other.copy_, out),
    }
    times = in_turns({name: partial(_back_to_back, job) for name, job in jobs.items()}, repeats, 3)
    return ratio(f"The kernel, {frames[0].height} lines", times, "ours", "copy", 1.4, at_most=True)


def _tone_mapping(frames: list[cudaring.Frame], repeats: int) -> Verdict:
    out = torch.empty((RINGS, 3, *SIZE), dtype=torch.float16, device="cuda")
    jobs = {
        name: partial(cudaring.to_tensor, frames, SIZE, dtype="float16", out=out, colorimetry=tag)
        for name, tag in (("PQ", "bt2100-pq"), ("SDR", "bt2020"))
    }
    times = in_turns({name: partial(_back_to_back, job) for name, job in jobs.items()}, repeats, 3)
    return ratio("The HDR kernel", times, "PQ", "SDR", None, at_most=True)


def _crops(frames: list[cudaring.Frame], repeats: int) -> Iterator[Verdict]:
    chance, size = random.Random(0), (224, 224)
    regions = [
        [
            cudaring.Region(
                "", *(chance.randint(*span) for span in ((0, 1500), (0, 660), (60, 400), (60, 400)))
            )
            for _ in range(16)
        ]
        for _ in frames
    ]
    boxes = [(index, *region[1:5]) for index, each in enumerate(regions) for region in each]

    def in_a_loop() -> torch.Tensor:
        rgb = _to_rgb(*planes_of(frames))
        crops = [
            functional.interpolate(rgb[n : n + 1, :, y : y + h, x : x + w], size, mode="bilinear")
            for n, x, y, w, h in boxes
        ]
        return _done(torch.cat(crops).half())

    rois = torch.tensor([(n, x, y, x + w, y + h) for n, x, y, w, h in boxes], device="cuda").float()
    jobs = {
        "ours": lambda: _done(
            cudaring.to_tensor(frames, size, fit="stretch", dtype="float16", regions=regions)
        ),
        "loop": in_a_loop,
        "roi_align": lambda: _done(
            roi_align(_to_rgb(*planes_of(frames)), rois, size, 1, 1, aligned=True).half()
        ),
    }
    _check_alike(jobs["ours"](), jobs["loop"]())
    _check_alike(
        jobs["ours"](), jobs["roi_align"](), share=0.95
    )  # It reads beyond a region's edge.
    times = in_turns({name: timed(job) for name, job in jobs.items()}, repeats, 5)
    yield ratio("256 crops", times, "loop", "ours", 10)
    yield ratio("256 crops", times, "roi_align", "ours", 1)


def _memory(cameras: Cameras) -> Verdict:
    """Keeps ten tensors, drops them, and sees how many of their places the driver gets back."""
    with warm_batcher(cameras, RINGS, 0) as batcher:
        tensors = []
        for _ in range(10):
            cameras.publish(RINGS, HD)
            tensors.append(_done(full_batch(batcher, RINGS)))
        batch_bytes = tensors[0].nbytes
        time.sleep(2.5)  # For the producers to give back their spare slots first.
        before = torch.cuda.mem_get_info()[0]
        tensors.clear()
        time.sleep(0.2)
        spare = 10 - round((torch.cuda.mem_get_info()[0] - before) / batch_bytes)
    return Verdict(
        "Spare batches in GPU memory, after 10",
        "<= 2",
        f"{spare}, of {batch_bytes >> 20} MiB each",
        spare <= 2,
    )


def measure(repeats: int) -> Iterator[Verdict]:
    with Cameras("cuda", 64) as cameras:
        yield _memory(cameras)
        with consumers_of(cameras) as consumers:
            yield _kernel(frames_of(cameras, consumers, LARGER), repeats)
            frames = frames_of(cameras, consumers, HD)
            yield _kernel(frames, repeats)
            yield _tone_mapping(frames, repeats)
            yield from _crops(frames, repeats)
            del frames
        yield from _from_waiting_frames(cameras, repeats)
        yield from growth(cameras, 0, _done, _take_the_gpu, repeats)
