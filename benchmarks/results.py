"""The results of a run, and their CSV file: comment lines about the machine, then a row a trial."""

import csv
import dataclasses
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.suites import Case
from benchmarks.traces import Metrics

_KEYS = [*(each.name for each in dataclasses.fields(Case)), "repeat", "status"]


@dataclass(frozen=True)
class Result:
    case: Case
    repeat: int
    #: "ok", or "skipped: ", "failed: " or "unclean end: " and why.
    status: str
    metrics: Metrics = field(default_factory=dict)
    #: What the processes of a failed trial printed.
    output: str = ""

    @property
    def is_failure(self) -> bool:
        """Another's pipeline may hang as it stops, but not ours."""
        return self.status.startswith(("failed", "unclean end") if self.case.is_ours else "failed")


@dataclass(frozen=True)
class Spread:
    """One figure, over the repeats."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(values: list[float]) -> "Spread":
        return Spread(statistics.median(values), min(values), max(values))


@dataclass
class Results:
    about: dict[str, str]
    trials: list[Result] = field(default_factory=list)

    @property
    def gpu(self) -> bool:
        return "gpu" in self.about

    @property
    def cases(self) -> list[Case]:
        """Those that have figures."""
        return list(dict.fromkeys(trial.case for trial in self.trials if trial.metrics))

    def by_repeat(self, case: Case, metric: str) -> dict[int, float]:
        return {
            trial.repeat: trial.metrics[metric]
            for trial in self.trials
            if trial.case == case and metric in trial.metrics
        }

    def spread(self, case: Case, metric: str) -> Spread | None:
        values = list(self.by_repeat(case, metric).values())
        return Spread.of(values) if values else None

    def medians(self, case: Case) -> Metrics:
        names = {name for trial in self.trials if trial.case == case for name in trial.metrics}
        return {name: statistics.median(self.by_repeat(case, name).values()) for name in names}

    def save(self, path: Path) -> None:
        metrics = dict.fromkeys(name for trial in self.trials for name in trial.metrics)
        with path.open("w", newline="") as file:
            file.writelines(f"# {name}: {value}\n" for name, value in self.about.items())
            writer = csv.DictWriter(file, [*_KEYS, *metrics], lineterminator="\n")
            writer.writeheader()
            for trial in self.trials:
                writer.writerow(
                    dataclasses.asdict(trial.case)
                    | {"repeat": trial.repeat, "status": trial.status}
                    | {name: round(value, 2) for name, value in trial.metrics.items()}
                )

    @staticmethod
    def load(path: Path) -> "Results":
        lines = path.read_text().splitlines()
        results = Results(dict(line[2:].split(": ", 1) for line in lines if line.startswith("# ")))
        for row in csv.DictReader(line for line in lines if not line.startswith("# ")):
            measure, transport, size, consumers, reader, repeat, status = map(row.pop, _KEYS)
            metrics = {name: float(value) for name, value in row.items() if value}
            case = Case(measure, transport, size, int(consumers), reader)
            results.trials.append(Result(case, int(repeat), status, metrics))
        return results
