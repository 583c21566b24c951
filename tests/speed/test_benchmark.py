"""The benchmark runs, and checks its frames. Nothing here depends on speed."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from benchmarks.load import busy_processes
from benchmarks.results import Results
from support import built, launch, machine
from support.processes import Process, wait_until

Bench = Callable[[str], Process]


@pytest.fixture
def bench(spawn: Callable[..., Process], folder: Path) -> Bench:
    built.program("benchmarks/driver")
    command = [sys.executable, "-m", "benchmarks", "--host", "--quick", "--out", folder]
    env = os.environ | {
        "PYTHONPATH": f"{machine.ROOT}:{machine.ROOT / 'tests'}:{machine.BUILD / 'bindings/python'}"
    }
    return lambda options: spawn([*command, "--seconds", "0.05", *options.split()], env)


def test_benchmark_compares_host_memory_with_its_peers(bench: Bench, folder: Path) -> None:
    output = bench("--measure rate --transport cudaring shmsink unixfdsink floor").succeeds()
    results = Results.load(folder / "results.csv")
    assert "gstreamer" in results.about
    assert [case.transport for case in results.cases] == [
        "cudaring",
        "shmsink",
        "unixfdsink",
        "floor",
    ]
    for trial in results.trials:
        assert trial.metrics["sent"] > 0 and trial.metrics["dropped"] == 0
    row = next(line for line in output.splitlines() if line.startswith("Frames a second"))
    assert "not measured" not in row
    assert (folder / "costs.png").read_bytes().startswith(b"\x89PNG")


def test_a_torn_frame_fails_its_trial_with_either_reader(bench: Bench, folder: Path) -> None:
    # The floor drops no frame, so the damaged one is sure to be read.
    bench("--suite sizes --size 720p --transport floor --spoil 2 --no-plots").fails()
    trials = Results.load(folder / "results.csv").trials
    assert [trial.case.reader for trial in trials] == ["words", "kernel"]
    for trial in trials:
        assert "read 1 of" in trial.status and "torn" in trial.status
        assert not trial.metrics


def test_the_batch_suite_runs_on_host_memory(bench: Bench, folder: Path) -> None:
    built.package()
    assert "64 rings" in bench("--suite batch").succeeds()
    results = (folder / "batch.csv").read_text()
    assert "Time for each ring" in results and "to_regions and publish" in results


def test_the_tensor_and_files_suites_run_on_host_memory(bench: Bench) -> None:
    built.package()
    if not launch.has_element("avdec_h264"):
        pytest.skip("needs avdec_h264")
    output = bench("--suite tensor files").succeeds()
    assert "from_dlpack" in output and "frames a second" in output


def test_the_overlay_suite_runs_on_host_memory(bench: Bench) -> None:
    assert "until drawn: element / copy" in bench("--suite overlay").succeeds()


def test_the_packet_suites_run(bench: Bench, folder: Path) -> None:
    built.package()
    assert "300 s of history" in bench("--suite packets history --size 200B --no-plots").succeeds()
    trials = Results.load(folder / "results.csv").trials
    assert {trial.case.transport for trial in trials} == {"cudaring-packets", "shmsink"}
    assert all(trial.metrics["sent"] > 0 for trial in trials)


def test_the_load_uses_the_cpu_until_it_is_told_to_end() -> None:
    def ticks(pid: int) -> int:
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])

    with busy_processes(2) as processes:
        wait_until(lambda: all(ticks(process.pid) > 20 for process in processes), "the load")
    assert [process.returncode for process in processes] == [0, 0]
