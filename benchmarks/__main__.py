"""Compares cudaring with nvcodec's elements, a round trip through the host, and the floor.

With no GPU it compares host memory with shmsink and unixfdsink. The exit status is 1 if a trial
fails, as one with a torn frame does. A missed target is only reported. The batch suite compares
Batcher and to_tensor with PyTorch and OpenCV, the history suite measures what a history of packets
costs, and the overlay suite compares cudaringoverlay with a copy and with OpenCV.
The server suite times RTSP cameras up to their tensors, overloads a server, measures
unread cameras, keyframes and replays, and cuts cameras off 1,000 times.
The tensor suite times a batch of running cameras against torch.compile,
and the files suite a lossless Batcher against its decoders alone. The view suite measures the
page's latency in Chromium, and what a viewer costs. Those suites ignore the filters,
and so a filter leaves them out by default.
"""

import argparse
import importlib
import shlex
import sys
import time
from pathlib import Path

from benchmarks import report
from benchmarks.load import busy_processes
from benchmarks.measures import Options
from benchmarks.results import Results
from benchmarks.runner import Runner, in_turn
from benchmarks.suites import (
    CONSUMERS,
    MEASURES,
    PACKET_SIZES,
    READERS,
    SIZES,
    SUITES,
    Case,
    Group,
    groups_of,
)
from benchmarks.targets import P50, verdicts
from benchmarks.transports import TRANSPORTS
from support import machine

MOST_LOAD = 256

#: The suites that need the Python package, and their modules.
PYTHON_SUITES = {
    "history": "benchmarks.history",
    "batch": "benchmarks.batch.suite",
    "tensor": "benchmarks.batch.running",
    "files": "benchmarks.batch.files",
    "overlay": "benchmarks.overlay",
    "server": "benchmarks.server.suite",
    "view": "benchmarks.view",
}

FILTERS = {
    "measure": MEASURES,
    "transport": tuple(TRANSPORTS),
    "size": (*SIZES, *PACKET_SIZES),
    "consumers": tuple(map(str, CONSUMERS)),
    "reader": READERS,
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, help="default: all, which takes many minutes")
    for name, choices in FILTERS.items():
        text = f"only these, of: {', '.join(choices)}"
        add(f"--{name}", nargs="+", choices=choices, metavar="X", help=text)
    add("--quick", action="store_true", help="one short repeat of the targets, within a minute")
    add("--repeats", type=int, help="default: 3")
    add("--seconds", type=float, help="how long a trial measures latency for. Default: 1")
    add("--host", action="store_true", help="use host memory, even where there is a GPU")
    add("--load", type=int, default=0, metavar="N", help="run N busy processes meanwhile")
    add("--out", type=Path, default=machine.BUILD / "bench", metavar="DIR", help="for the results")
    add("--no-plots", action="store_true", help="write the CSV file alone")
    add("--replot", type=Path, metavar="CSV", help="report and plot an earlier run")
    add("--spoil", type=int, default=0, metavar="N", help="damage frame N, to see the check fail")
    arguments = parser.parse_args()
    if arguments.suite is None:
        filtered = any(getattr(arguments, name) for name in FILTERS)
        suites = [suite for suite in SUITES if suite not in PYTHON_SUITES or not filtered]
        arguments.suite = ["targets"] if arguments.quick else suites
    if arguments.repeats is None:
        arguments.repeats = 1 if arguments.quick else 3
    if arguments.seconds is None:
        arguments.seconds = 0.4 if arguments.quick else 1.0
    if arguments.repeats < 1 or arguments.seconds <= 0:
        parser.error("--repeats and --seconds have to be above 0")
    if not 0 <= arguments.load <= MOST_LOAD:
        parser.error(f"--load has to be from 0 to {MOST_LOAD}")
    return arguments


def choose(arguments: argparse.Namespace, gpu: bool) -> list[Group]:
    """A case that is in several suites runs with the first."""
    seen: set[Case] = set()

    def wanted(case: Case) -> bool:
        filters = ((getattr(arguments, name), str(getattr(case, name))) for name in FILTERS)
        return case not in seen and all(not only or value in only for only, value in filters)

    groups = []
    for suite in arguments.suite:
        for group in groups_of(suite, gpu):
            if chosen := list(filter(wanted, group)):
                groups.append(chosen)
                seen.update(chosen)
    return groups


def measure(arguments: argparse.Namespace, path: Path) -> Results:
    started = time.monotonic()
    gpu = not arguments.host and machine.has_gpu()
    trials = list(in_turn(choose(arguments, gpu), arguments.repeats))
    if not trials:
        sys.exit("No case of that suite fits those filters.")
    runner = Runner(gpu, [case for case, _ in trials], Options(arguments.seconds, arguments.spoil))
    try:
        results = Results(runner.describe() | {"options": shlex.join(sys.argv[1:]) or "none"})
        for done, (case, repeat) in enumerate(trials, 1):
            result = runner.run(case, repeat)
            results.trials.append(result)
            results.save(path)  # A run that is cut short keeps what it has.
            outcome = (
                f"p50 {result.metrics[P50]:.0f} us" if result.status == "ok" else result.status
            )
            progress = f"[{done}/{len(trials)} {time.monotonic() - started:.0f} s]"
            print(f"{progress} {case}: {outcome}\n{result.output}".rstrip(), file=sys.stderr)
    finally:
        runner.close()
    return results


def run_python_suite(suite: str, arguments: argparse.Namespace) -> None:
    module, path = importlib.import_module(PYTHON_SUITES[suite]), arguments.out / f"{suite}.csv"
    gpu = not arguments.host and machine.has_gpu()
    with busy_processes(arguments.load):
        found = report.recorded(module.measure(gpu, arguments.repeats), path)
    print(report.targets_table(found), f"Wrote {path}", sep="\n\n")


def compare_transports(arguments: argparse.Namespace) -> int:
    if arguments.replot:
        results, files = Results.load(arguments.replot), []
    else:
        files = [arguments.out / "results.csv"]
        with busy_processes(arguments.load):
            results = measure(arguments, files[0])
    about = "; ".join(f"{name}: {value}" for name, value in results.about.items())
    parts = (
        report.cases_table(results),
        report.troubles(results),
        report.targets_table(verdicts(results)),
    )
    print(about, *filter(None, parts), sep="\n\n", flush=True)
    if not arguments.no_plots:
        from benchmarks import plots  # matplotlib takes a second to load.

        files += plots.draw(results, arguments.out)
    print("\nWrote", *files)
    return int(any(trial.is_failure for trial in results.trials))


def main() -> int:
    arguments = parse()
    arguments.out.mkdir(parents=True, exist_ok=True)
    status = 0
    if arguments.replot or set(arguments.suite) - PYTHON_SUITES.keys():
        status = compare_transports(arguments)
    for suite in PYTHON_SUITES:
        if suite in arguments.suite and not arguments.replot:
            run_python_suite(suite, arguments)
    return status


if __name__ == "__main__":
    sys.exit(main())
