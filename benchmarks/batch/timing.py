"""Ways of doing one job, timed in turns."""

import time
from collections.abc import Callable
from statistics import median

from benchmarks.results import Spread
from benchmarks.targets import Verdict

HD, LARGER = (1920, 1080), (2304, 1296)
SIZE = 640, 640
RINGS = 16

#: Does the job once, and gives the microseconds that count.
Trial = Callable[[], float]
#: The median of each repeat, for each way.
Times = dict[str, list[float]]


def timed(job: Callable[[], object], before: Callable[[], object] = lambda: None) -> Trial:
    def trial() -> float:
        before()
        start = time.perf_counter()
        result = job()
        elapsed = time.perf_counter() - start
        del result
        return 1e6 * elapsed

    return trial


def in_turns(trials: dict[str, Trial], repeats: int, count: int) -> Times:
    """Each repeat runs each way `count` times, after three runs to warm it up."""
    times: Times = {name: [] for name in trials}
    for _ in range(repeats):
        for name, trial in trials.items():
            times[name].append(median([trial() for _ in range(3 + count)][3:]))
    return times


def ratio(
    title: str, times: Times, over: str, under: str, bound: float | None, at_most: bool = False
) -> Verdict:
    """With no `bound`, it is only reported."""
    spread = Spread.of([a / b for a, b in zip(times[over], times[under], strict=True)])
    measured = f"{spread.median:.2f}x ({spread.low:.2f} to {spread.high:.2f}): " + ", ".join(
        f"{name} {median(values):.1f} us" for name, values in times.items()
    )
    title = f"{title}: {over} / {under}"
    if bound is None:
        return Verdict(title, "", measured, None)
    met = spread.median <= bound if at_most else spread.median >= bound
    return Verdict(title, f"{'<=' if at_most else '>='} {bound:g}x", measured, met)
