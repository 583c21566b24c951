"""Runs the suite."""

import csv
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.batch import on_host, steady
from benchmarks.batch.cameras import Cameras
from benchmarks.load import can_run_model
from benchmarks.targets import Verdict


def _measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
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


def run(gpu: bool, repeats: int, path: Path) -> list[Verdict]:
    verdicts = []
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in dataclasses.fields(Verdict))
        for verdict in _measure(gpu, repeats):
            verdicts.append(verdict)
            writer.writerow(dataclasses.astuple(verdict))
            print(f"{verdict.title}: {verdict.measured}", file=sys.stderr)
    return verdicts
