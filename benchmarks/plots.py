"""The plots of a run. One for which the run has no figures is left out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.results import Results
from benchmarks.suites import CONSUMERS, READERS, SIZES, Case
from benchmarks.targets import P50
from benchmarks.transports import TRANSPORTS

_COLOURS = {
    "cudaring": "#0b5cad",
    "cudaring-busy-poll": "#063563",
    "cudaring-event": "#56b4e9",
    "cudaring-stream": "#009e73",
    "nvcodec": "#e69f00",
    "nvcodec-import": "#d55e00",
    "nvcodec-lockstep": "#8a3d00",
    "shmsink": "#cc79a7",
    "unixfdsink": "#e69f00",
    "round-trip": "#cc79a7",
    "floor": "#777777",
    "floor-spin": "#aaaaaa",
}
_READERS = {"words": "Reading two words", "kernel": "Verifying each byte"}


def _bars(axes: Axes, results: Results, case: Case, metric: str, title: str) -> None:
    """A bar for each transport. Its whisker is the range of the repeats."""
    spreads = {
        name: spread
        for name in TRANSPORTS
        if (spread := results.spread(replace(case, transport=name), metric))
        # The CPU time of one that spins is just the time between frames.
        and not (metric == "cpu_us" and TRANSPORTS[name].spins)
    }
    for name, s in spreads.items():
        whisker = [[s.median - s.low], [s.high - s.median]]
        bar = axes.barh(name, s.median, xerr=whisker, color=_COLOURS[name])
        axes.bar_label(bar, [f"{s.median:,.0f}"], padding=3)
    axes.set_title(title)
    axes.margins(x=0.4)
    axes.locator_params(axis="x", nbins=4)
    axes.invert_yaxis()
    axes.set_visible(bool(spreads))


def _latency(figure: Figure, results: Results) -> None:
    one = Case("latency", "")
    left, middle, right = figure.subplots(1, 3)
    _bars(left, results, one, P50, "Latency p50, µs")
    _bars(middle, results, one, "latency_p99_us", "Latency p99, µs")
    _bars(right, results, replace(one, consumers=8), P50, "p50 with 8 consumers, µs")


def _costs(figure: Figure, results: Results) -> None:
    left, middle, right = figure.subplots(1, 3)
    _bars(left, results, Case("rate", ""), "delivered_per_s", "Frames delivered a second")
    _bars(middle, results, Case("latency", ""), "cpu_us", "CPU time a frame, µs")
    _bars(right, results, Case("blocked", ""), "blocked_us", "Producer blocked, µs")


def _breakdown(figure: Figure, results: Results) -> None:
    axes = figure.subplots()
    steps = {
        "at_released_us": ("buffer released", "#999999"),
        P50: ("reader holds the data", "#0b5cad"),
        "at_arrived_us": ("consumer has the buffer", "#56b4e9"),
        "at_enqueued_us": ("write enqueued", "#e69f00"),
        "acquire_us": ("producer has the buffer", "#009e73"),
    }
    medians = {name: m for name in TRANSPORTS if (m := results.medians(Case("latency", name)))}
    if not medians:
        axes.set_visible(False)
        return
    names = list(medians)
    # Each bar starts when the buffer is asked for, and covers the start of the one before.
    for metric, (label, colour) in steps.items():
        axes.barh(names, [m[metric] for m in medians.values()], color=colour, label=label)
    published = [m["at_published_us"] for m in medians.values()]
    axes.plot(published, names, "k|", markersize=14, label="publish returned")
    axes.set(title="Where the time goes", xlabel="µs from asking for the buffer (medians)")
    axes.invert_yaxis()
    axes.legend(reverse=True)


def _sweep(figure: Figure, results: Results, points: dict[str, Case], label: str) -> None:
    for axes, reader in zip(figure.subplots(1, 2, sharey=True), READERS, strict=True):
        for name in TRANSPORTS:
            cases = [replace(case, transport=name, reader=reader) for case in points.values()]
            line = {x: s for x, case in enumerate(cases) if (s := results.spread(case, P50))}
            if len(line) > 2:
                xs, spreads, colour = list(line), line.values(), _COLOURS[name]
                axes.plot(xs, [s.median for s in spreads], "o-", color=colour, label=name)
                low, high = [s.low for s in spreads], [s.high for s in spreads]
                axes.fill_between(xs, low, high, color=colour, alpha=0.2)
        axes.set_visible(bool(axes.lines))
        if axes.lines:
            axes.set(title=_READERS[reader], xlabel=label, ylabel="Latency p50, µs", yscale="log")
            axes.set_xticks(range(len(points)), list(points))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.3)
    if shown := [axes for axes in figure.axes if axes.lines]:
        figure.legend(*shown[0].get_legend_handles_labels(), loc="outside right center")


def _sizes(figure: Figure, results: Results) -> None:
    _sweep(figure, results, {size: Case("latency", "", size) for size in SIZES}, "Frame size")


def _consumers(figure: Figure, results: Results) -> None:
    points = {str(count): Case("latency", "", consumers=count) for count in CONSUMERS}
    _sweep(figure, results, points, "Consumers")


def draw(results: Results, folder: Path) -> Sequence[Path]:
    paths = []
    for plot in _latency, _costs, _breakdown, _sizes, _consumers:
        figure = Figure((11, 4), dpi=90, layout="constrained")
        plot(figure, results)
        if any(axes.get_visible() for axes in figure.axes):
            machine = results.about.get("gpu", f"Host memory, {results.about['cpu']}")
            figure.suptitle(f"{machine}. NV12, 1080p and one consumer unless stated", size="medium")
            paths.append(folder / f"{plot.__name__.lstrip('_')}.png")
            figure.savefig(paths[-1])
    return paths
