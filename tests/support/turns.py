"""Lets tests in several processes share the GPU, or have it alone."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def turn(folder: Path, alone: bool) -> Iterator[None]:
    with (folder / "gpu-queue.lock").open("w") as queue, (folder / "gpu.lock").open("w") as gpu:
        # Whoever waits keeps the others out, or those who share would never all be gone.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(gpu, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield
