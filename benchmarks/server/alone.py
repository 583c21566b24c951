"""The command line of a module whose parts can run alone, as in
`PYTHONPATH=tests tools/dev run python3 -m benchmarks.server.demand keyframes --cameras 1024`."""

import argparse
import sys
from collections.abc import Callable, Iterator

from benchmarks import report
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import machine


def main(description: str | None, parts: dict[str, Callable[..., Iterator[Verdict]]]) -> None:
    """Each part takes a site, whether to use the GPU, and optionally a number of cameras."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="?", choices=list(parts), help="default: each in turn")
    parser.add_argument("--cameras", type=int, help="default: as many as the target has")
    parser.add_argument("--host", action="store_true", help="use host memory")
    arguments = parser.parse_args()
    gpu = not arguments.host and machine.has_gpu()
    counts = [arguments.cameras] if arguments.cameras else []
    found = []
    for name in [arguments.part] if arguments.part else parts:
        with Site() as site:
            for verdict in parts[name](site, gpu, *counts):
                print(f"{verdict.title}: {verdict.measured}", file=sys.stderr)
                found.append(verdict)
    print(report.targets_table(found))
