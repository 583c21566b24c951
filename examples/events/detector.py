"""Reads batches, finds the bright part of each picture, and passes the frame on with a region."""

import argparse
from typing import Any

import cudaring

SIZE = 160
BRIGHT = 0.5


def find_bright_box(picture: Any) -> list[float] | None:
    """Stands in for a model. It works on NumPy's arrays and PyTorch's alike."""
    bright = picture > BRIGHT
    columns, rows = (bright.any(axis).tolist() for axis in (0, 1))
    if not any(rows):
        return None
    left, top = columns.index(True), rows.index(True)
    return [left, top, SIZE - columns[::-1].index(True), SIZE - rows[::-1].index(True)]


def load_framework(memory: str) -> Any:
    """PyTorch takes seconds to start, so that is done before the first frame."""
    if memory == "cuda":
        import torch

        find_bright_box(torch.zeros(SIZE, SIZE, device="cuda"))
        return torch
    import numpy

    return numpy


def detect(batch: cudaring.Batch, framework: Any, found: cudaring.Producer) -> None:
    for row, picture in enumerate(framework.from_dlpack(batch)):
        box = find_bright_box(picture[0])
        regions = [
            cudaring.Region("light", x1, y1, x2 - x1, y2 - y1, confidence=1)
            for x1, y1, x2, y2 in batch.to_source(row, [box] if box else [])
        ]
        found.publish(batch.frames[row], regions=regions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camera", help="the ring to read")
    parser.add_argument("found", help="the ring to publish")
    parser.add_argument("--consumers", type=int, default=0, help="how many to wait for")
    options = parser.parse_args()

    with cudaring.Producer(options.found) as found:
        framework = load_framework(found.memory)
        found.wait_for_consumers(options.consumers)
        with cudaring.Batcher([options.camera], (SIZE, SIZE), channels="GRAY", fill=0) as cameras:
            # A batcher waits out a camera's absence for ever. This example ends with its clip.
            while (ring := cameras.stats()[options.camera]).state != "absent" or not ring.delivered:
                if (batch := cameras.receive(timeout=0.5)) is not None:
                    with batch:
                        detect(batch, framework, found)


if __name__ == "__main__":
    main()
