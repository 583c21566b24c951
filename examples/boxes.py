"""Finds a white box in each camera of a folder, and publishes it as a region: boxes.py FOLDER"""

import sys
from typing import Any

import numpy

import cudaring


def model(image: Any) -> list[list[float]]:
    """Stands in for a detector. Gives rows of (x1, y1, x2, y2, confidence, class)."""
    ys, xs = numpy.nonzero(image.min(axis=0) > 0.9)
    return [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1, 1, 0]] if len(xs) else []


cameras = cudaring.Batcher(sys.argv[1], size=(320, 320), device="cpu")
with cameras, cudaring.RegionProducer("boxes") as found:
    for batch in cameras:
        rows = [model(image) for image in numpy.from_dlpack(batch)]
        found.publish(batch, batch.to_regions(rows, labels=["box"]))
