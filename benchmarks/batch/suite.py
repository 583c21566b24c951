"""Runs the suite."""

from collections.abc import Iterator

from benchmarks.batch import on_host, regions, steady
from benchmarks.batch.cameras import Cameras
from benchmarks.load import can_run_model
from benchmarks.targets import Verdict


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    if gpu and can_run_model():
        from benchmarks.batch import on_gpu  # It imports PyTorch.

        yield steady.measure()
        yield from on_gpu.measure(repeats)
    elif gpu:
        yield Verdict("Batches on the GPU", "", "they need PyTorch, torchvision and CuPy", None)
    else:
        with Cameras("host", 64) as cameras:
            yield from on_host.growth(cameras, "cpu", lambda batch: batch, lambda: None, repeats)
    yield from on_host.against_opencv(repeats)
    yield from regions.measure(gpu and can_run_model(), repeats)
