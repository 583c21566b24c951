"""Runs the suite."""

from collections.abc import Iterator

from benchmarks.server import demand, latency, load, outages, replay
from benchmarks.server.site import Site
from benchmarks.targets import Verdict


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    with Site() as site:
        yield from latency.measure(site, gpu, 100 * repeats)
        yield from load.measure(site, gpu)
    yield from demand.measure(gpu)
    yield from replay.measure(gpu)
    with Site() as site:
        yield from outages.measure(site, 1000)
