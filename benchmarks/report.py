"""The tables that a run prints."""

import csv
import dataclasses
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.results import Results
from benchmarks.targets import P50, Verdict

_COLUMNS = {
    "p99": "latency_p99_us",
    "acquire": "acquire_us",
    "enqueued": "at_enqueued_us",
    "published": "at_published_us",
    "arrived": "at_arrived_us",
    "released": "at_released_us",
    "cpu": "cpu_us",
    "frames/s": "delivered_per_s",
    "dropped": "dropped",
}


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}" if value < 100 and value % 1 else f"{value:.0f}"


def cases_table(results: Results) -> str:
    rows = [["Case", "p50 (range)", *_COLUMNS]]
    for case in results.cases:
        if case.is_repeated and (p50 := results.spread(case, P50)):
            medians = results.medians(case)
            latency = f"{_number(p50.median)} ({_number(p50.low)}-{_number(p50.high)})"
            rows.append([str(case), latency, *(_number(medians.get(m)) for m in _COLUMNS.values())])
    return (
        "Microseconds from asking for the buffer: p50 and p99 until the reader holds the data,\n"
        "then the median at which each step ends. cpu is per frame.\n"
    ) + _table(rows)


def targets_table(verdicts: Sequence[Verdict]) -> str:
    words = {True: "met", False: "MISSED", None: "not measured"}
    rows = [[v.title, v.target, words[v.met] if v.target else "", v.measured] for v in verdicts]
    return _table([["Measure", "Target", "Verdict", "Median (range of the repeats)"], *rows])


def troubles(results: Results) -> str:
    lines = (f"{trial.case}: {trial.status}" for trial in results.trials if trial.status != "ok")
    return "\n".join(dict.fromkeys(lines))


def recorded(verdicts: Iterable[Verdict], path: Path) -> list[Verdict]:
    """Writes each to a CSV file as it comes, so that a run that is cut short keeps what it has."""
    found = []
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in dataclasses.fields(Verdict))
        for verdict in verdicts:
            found.append(verdict)
            writer.writerow(dataclasses.astuple(verdict))
            print(f"{verdict.title}: {verdict.measured}", file=sys.stderr)
    return found
