"""Rings of NV12 noise in another process, which publishes one frame in each when it is told to."""

import os
import subprocess
import sys
import tempfile
from typing import Any, Self

import numpy as np

import cudaring


class Cameras:
    def __init__(self, memory: str, count: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="cudaring-", dir="/tmp")
        self.addresses = [f"{self._folder.name}/{number}" for number in range(count)]
        self._process = subprocess.Popen(
            [sys.executable, __file__, memory, *self.addresses],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"LD_AUDIT": ""},
        )

    def publish(self, count: int, size: tuple[int, int]) -> None:
        """Returns once the first `count` rings each have a consumer, and a new, written frame."""
        assert self._process.stdin and self._process.stdout
        print(count, *size, file=self._process.stdin, flush=True)
        if not self._process.stdout.readline():
            raise RuntimeError("the cameras' process has ended")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()
        self._folder.cleanup()


def noise(size: tuple[int, int]) -> list[Any]:
    """The two planes, within the limited range."""
    width, height = size
    random = np.random.default_rng(0)
    return [
        random.integers(16, 236, shape, np.uint8)
        for shape in ((height, width), (height // 2, width // 2, 2))
    ]


def _serve(memory: str, addresses: list[str]) -> None:
    arrays: Any = np
    if memory == "cuda":
        import cupy as arrays
    producers = [cudaring.Producer(address, memory=memory) for address in addresses]
    pictures = {}
    for line in sys.stdin:
        count, *size = map(int, line.split())
        if (key := tuple(size)) not in pictures:
            pictures[key] = [arrays.asarray(plane) for plane in noise(key)]
        for producer in producers[:count]:
            producer.wait_for_consumers()
            producer.publish(pictures[key], "NV12")
        if memory == "cuda":
            arrays.cuda.runtime.deviceSynchronize()
        print(flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], sys.argv[2:])
