"""Runs the suite."""

from collections.abc import Iterator

from benchmarks.server import decoding, outages
from benchmarks.server.site import Site
from benchmarks.targets import Verdict


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    with Site() as site:
        yield from decoding.measure(site, gpu, repeats)
    with Site() as site:
        yield from outages.measure(site, 1000)
