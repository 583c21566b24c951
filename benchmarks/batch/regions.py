"""What it costs a model's loop to turn its detections into regions, and to publish them."""

import contextlib
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import numpy as np

import cudaring
from benchmarks.batch.cameras import Cameras
from benchmarks.batch.on_host import full_batch, warm_batcher
from benchmarks.batch.timing import HD, RINGS, Trial, in_turns, timed
from benchmarks.targets import Verdict

BOXES = 20
LABELS = [f"class {number}" for number in range(80)]
MOST_US = 500


def _detections() -> Any:
    """All are within the letterboxed picture."""
    random = np.random.default_rng(0)
    corners = random.uniform(150, 400, (RINGS, BOXES, 2))
    confidences = random.uniform(0.5, 1, (RINGS, BOXES, 1))
    classes = random.integers(len(LABELS), size=(RINGS, BOXES, 1))
    return np.concatenate([corners, corners + 80, confidences, classes], -1).astype(np.float32)


def _models(gpu: bool) -> dict[str, Callable[[], Any]]:
    """Each stands in for a model, and gives its detections once its work has ended."""
    whole = _detections()
    models = {"one array": whole.copy, "a list of arrays": lambda: list(whole.copy())}
    models["lists"] = whole.tolist
    if gpu:
        import torch

        weights = torch.from_numpy(whole).cuda()

        def on_gpu() -> Any:
            rows = weights * 1
            torch.cuda.synchronize()
            return rows

        models["one tensor on the GPU"] = on_gpu
        models["a list of tensors on the GPU"] = lambda: list(on_gpu())
    return models


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    """Each call has a new batch, and each ring has a consumer, which checks what it gets."""
    with contextlib.ExitStack() as stack:
        cameras = stack.enter_context(Cameras("cuda" if gpu else "host", RINGS))
        batcher = stack.enter_context(warm_batcher(cameras, RINGS, 0 if gpu else "cpu"))
        found = stack.enter_context(cudaring.RegionProducer("found"))
        readers = [
            stack.enter_context(cudaring.PacketConsumer(f"{address}.found", connection_timeout=60))
            for address in cameras.addresses
        ]

        def trial_of(model: Callable[[], Any]) -> Trial:
            def trial() -> float:
                cameras.publish(RINGS, HD)
                with full_batch(batcher, RINGS) as batch:
                    elapsed = timed(job_for(batch, model()))()
                for reader in readers:
                    if len(reader.receive().regions) != BOXES or reader.receive(0):
                        raise RuntimeError("a ring has other regions than were published")
                return elapsed

            return trial

        def job_for(batch: cudaring.Batch, rows: Any) -> Callable[[], None]:
            return lambda: found.publish(batch, batch.to_regions(rows, labels=LABELS))

        trials = {name: trial_of(model) for name, model in _models(gpu).items()}
        for name, times in in_turns(trials, repeats, 10).items():
            yield Verdict(
                f"to_regions and publish, {RINGS} cameras of {BOXES} boxes: {name}",
                f"<= {MOST_US} us",
                f"{median(times):.0f} us ({min(times):.0f} to {max(times):.0f})",
                median(times) <= MOST_US,
            )
