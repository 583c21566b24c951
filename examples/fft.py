"""Shows what staying on the GPU is worth, by timing FFTs of a ring's frames four ways.

    python3 fft.py /tmp/camera --out fft-results

Each time runs from the first plane's samples to the finished spectrum, and so includes making them
complex. The SciPy ways, and the one with transfers, start with the samples in host memory.
"""

import argparse
import functools
import importlib
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
from fft_report import Result, print_result, write_csv, write_plots

import cudaring

Array = Any  # NumPy's or CuPy's

AXES = {"1d": (-1,), "2d": (-2, -1), "3d": (-3, -2, -1)}
TOLERANCES = {"complex64": 1e-4, "complex128": 1e-11}

# The input, the output, the transform's work area, and a result kept for the check.
ARRAYS_AT_ONCE = 4


def as_complex(xp: Any, planes: list[Array], dtype: str) -> Array:
    stack = xp.empty((len(planes), *planes[0].shape), dtype)
    for index, plane in enumerate(planes):
        stack[index] = plane
    return stack


def with_scipy(planes: list[Array], dtype: str, axes: tuple[int, ...], workers: int) -> Array:
    stack = as_complex(np, planes, dtype)
    return scipy.fft.fftn(stack, axes=axes, workers=workers, overwrite_x=True)


def with_cufft(cupy: Any, planes: list[Array], dtype: str, axes: tuple[int, ...]) -> Array:
    spectrum = cupy.fft.fftn(as_complex(cupy, planes, dtype), axes=axes)
    cupy.cuda.get_current_stream().synchronize()
    return spectrum


def with_transfers(cupy: Any, planes: list[Array], dtype: str, axes: tuple[int, ...]) -> Array:
    return with_cufft(cupy, [cupy.asarray(plane) for plane in planes], dtype, axes).get()


def error_of(spectrum: Array, reference: Array) -> float:
    """The RMS difference at a sample of the bins, over the RMS of the reference."""
    bins = np.random.default_rng(0).integers(reference.size, size=4096)
    sample = spectrum.ravel()[bins]
    sample = sample if isinstance(sample, np.ndarray) else sample.get()
    difference = np.linalg.norm(sample - reference.ravel()[bins]) / math.sqrt(bins.size)
    # A black frame has an RMS of 0.
    return float(difference / max(np.linalg.norm(reference) / math.sqrt(reference.size), 1.0))


def timed(way: Callable[[], Array], warmups: int, repeats: int) -> tuple[list[float], Array]:
    times_ms = []
    for _ in range(warmups + repeats):
        spectrum = None  # Frees the last one, outside the time.
        start = time.perf_counter()
        spectrum = way()
        times_ms.append((time.perf_counter() - start) * 1e3)
    return times_ms[warmups:], spectrum


def free_bytes(cupy: Any, limit_mib: float) -> float:
    meminfo = Path("/proc/meminfo").read_text().split()
    free = min(int(meminfo[meminfo.index("MemAvailable:") + 1]) * 1024, limit_mib * 2**20)
    if cupy:
        cupy.fft.config.get_plan_cache().clear()
        cupy.get_default_memory_pool().free_all_blocks()
        free = min(free, cupy.cuda.runtime.memGetInfo()[0])
    return free


def measure(
    cupy: Any, shared: list[Array], transform: str, dtype: str, options: argparse.Namespace
) -> Iterator[Result]:
    shape: tuple[int, int, int] = (len(shared), *shared[0].shape)
    axes = AXES[transform]
    host = [plane.get() if cupy else plane for plane in shared]
    ways = {
        "scipy-1-worker": functools.partial(with_scipy, host, dtype, axes, 1),
        "scipy-all-workers": functools.partial(with_scipy, host, dtype, axes, -1),
    }
    if cupy:
        ways["cufft-shared"] = functools.partial(with_cufft, cupy, shared, dtype, axes)
        ways["cufft-transfers"] = functools.partial(with_transfers, cupy, host, dtype, axes)

    reference, baseline_ms = None, 0.0
    for name, way in ways.items():
        times_ms, spectrum = timed(way, options.warmups, options.repeats)
        mean_ms, deviation_ms = float(np.mean(times_ms)), float(np.std(times_ms, ddof=1))
        if reference is None:
            reference, baseline_ms = spectrum, mean_ms
        error = error_of(spectrum, reference)
        if not error <= TOLERANCES[dtype]:
            sys.exit(f"{name} differs from SciPy by {error:.1e} on {transform} {dtype} {shape}")
        yield Result(
            transform, dtype, *shape, name, mean_ms, deviation_ms, baseline_ms / mean_ms, error
        )


def measure_all(cupy: Any, planes: list[Array], options: argparse.Namespace) -> Iterator[Result]:
    height, width = planes[0].shape
    sizes = sorted({(side, side) for side in options.sizes} | {(height, width)}, key=math.prod)
    for transform, dtype, (rows, columns) in itertools.product(AXES, TOLERANCES, sizes):
        depth = len(planes) if transform == "3d" else 1
        needed = ARRAYS_AT_ONCE * depth * rows * columns * np.dtype(dtype).itemsize
        skipped = f"Skipped {transform} {dtype} {columns}x{rows}"
        if rows > height or columns > width:
            print(f"{skipped}: the frames are only {width}x{height}")
        elif needed > (free := free_bytes(cupy, options.memory_limit)):
            print(f"{skipped}: it needs {needed / 2**20:.0f} MiB, of {free / 2**20:.0f} MiB free")
        else:
            crops = [plane[:rows, :columns] for plane in planes[:depth]]
            yield from measure(cupy, crops, transform, dtype, options)


def take_planes(address: str, depth: int) -> tuple[Any, list[Array]]:
    """CuPy if the ring is on a GPU, and the first plane of that many frames, not copied."""
    with cudaring.Consumer(address, max_held=depth, buffer_size=depth) as ring:
        frames = list(itertools.islice(ring, depth))
    if len(frames) < depth or len({frame.planes[0].shape for frame in frames}) > 1:
        sys.exit(f"The stream ended, or changed its size, before {depth} frames had come")
    cupy: Any = None
    if frames[0].device is None:
        print("The ring is in host memory, so only the CPU is timed.")
    else:
        cupy = importlib.import_module("cupy")
        cupy.cuda.Device(frames[0].device).use()
    planes = [(cupy or np).from_dlpack(frame.planes[0]) for frame in frames]
    return cupy, [plane[..., 0] if plane.ndim == 3 else plane for plane in planes]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("address")
    add("--out", type=Path, default=Path("fft-results"), help="the folder for the CSV and plots")
    add("--sizes", type=int, nargs="+", default=[128, 256, 512], help="of square crops to time too")
    add("--depth", type=int, default=8, help="frames in the 3D transform")
    add("--warmups", type=int, default=2)
    add("--repeats", type=int, default=10)
    add("--memory-limit", type=float, default=math.inf, metavar="MIB")
    options = parser.parse_args()
    if min(*options.sizes, options.depth, options.warmups) < 1 or options.repeats < 2:
        parser.error("--sizes, --depth and --warmups have to be at least 1, and --repeats 2")
    options.out.mkdir(parents=True, exist_ok=True)

    results = []
    for result in measure_all(*take_planes(options.address, options.depth), options):
        print_result(result)
        results.append(result)
    if not results:
        sys.exit("No size fits.")
    write_csv(results, options.out)
    write_plots(results, options.out)
    print(f"The CSV and the plots are in {options.out}")


if __name__ == "__main__":
    try:
        main()
    except (cudaring.Error, OSError, ImportError) as error:
        sys.exit(str(error))
