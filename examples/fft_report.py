"""Prints, saves and plots what fft.py has measured."""

import csv
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

TITLES = {
    "1d": "1D FFT of each row",
    "2d": "2D FFT of a frame",
    "3d": "3D FFT of a stack of frames",
}


class Result(NamedTuple):
    transform: str
    dtype: str
    depth: int
    height: int
    width: int
    way: str
    mean_ms: float
    deviation_ms: float
    speedup: float  # Over SciPy with one worker,
    error: float  # and against its spectrum.


def print_result(result: Result) -> None:
    size = f"{result.width}x{result.height}x{result.depth}"
    print(
        f"{result.transform} {result.dtype:<10} {size:<12} {result.way:<17} "
        f"{result.mean_ms:9.3f} +- {result.deviation_ms:7.3f} ms {result.speedup:7.1f}x"
    )


def write_csv(results: list[Result], folder: Path) -> None:
    with (folder / "fft.csv").open("w", newline="") as file:
        csv.writer(file).writerows([Result._fields, *results])


def write_plots(results: list[Result], folder: Path) -> None:
    """One picture for each transform, with a panel for each type."""
    for transform in dict.fromkeys(result.transform for result in results):
        own = [result for result in results if result.transform == transform]
        dtypes = list(dict.fromkeys(result.dtype for result in own))
        figure = Figure(figsize=(5 * len(dtypes), 4), layout="constrained")
        figure.suptitle(TITLES[transform])
        panels = figure.subplots(1, len(dtypes), sharey=True, squeeze=False)[0]
        for panel, dtype in zip(panels, dtypes, strict=True):
            for way in dict.fromkeys(result.way for result in own):
                line = [result for result in own if (result.dtype, result.way) == (dtype, way)]
                samples = [result.depth * result.height * result.width for result in line]
                means = [result.mean_ms for result in line]
                deviations = [result.deviation_ms for result in line]
                panel.errorbar(samples, means, deviations, marker="o", capsize=3, label=way)
            panel.set(title=dtype, xlabel="samples", xscale="log", yscale="log")
            panel.grid(alpha=0.3)
        panels[0].set_ylabel("ms (mean and standard deviation)")
        panels[0].legend()
        figure.savefig(folder / f"fft-{transform}.png", dpi=120)
