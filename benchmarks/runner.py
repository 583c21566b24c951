"""Runs trials in turn, and carries on past those that fail."""

import contextlib
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import measures
from benchmarks.gauges import CallCounts
from benchmarks.load import busy_model, busy_processes, can_run_model
from benchmarks.results import Result
from benchmarks.rig import Rig
from benchmarks.suites import Case, Group
from benchmarks.traces import Metrics
from benchmarks.transports import SHM_FRAMES, TRANSPORTS
from benchmarks.workers import Crew, Failure

#: Generous, for deciding what fits.
CONTEXT_BYTES = 700 << 20

#: Each failure costs a restart or a time-out, so what has failed this often is left alone.
MOST_FAILURES = 2


def in_turn(groups: Sequence[Group], repeats: int) -> Iterator[tuple[Case, int]]:
    """Each repeat of a group starts with another case, so that none is always first."""
    for group in groups:
        for repeat in range(repeats):
            first = repeat % len(group)
            for case in group[first:] + group[:first]:
                if case.is_repeated or repeat == 0:
                    yield case, repeat


class Runner:
    def __init__(self, gpu: bool, cases: Sequence[Case], options: measures.Options) -> None:
        self._gpu = gpu
        self._options = options
        self._memory = "cuda" if gpu else "host"
        plugins = ["cudaring"]
        if any(re.match("nvcodec|round-trip", case.transport) for case in cases):
            plugins.append("nvcodec")
        self._crews = {
            "driver": Crew("driver", [self._memory, *plugins]),
            "floor": Crew("floor", [self._memory]),
        }
        self._failures: Counter[Case | str] = Counter()  # By case, and by transport.
        self._working: set[str] = set()
        self._model: contextlib.ExitStack | None = None

    def _keep_model_running(self, wanted: bool) -> None:
        """One model serves the trials that follow each other, since it takes long to start."""
        if wanted and not self._model:
            stack = contextlib.ExitStack()
            stack.enter_context(busy_model())
            self._model = stack
        elif self._model and not wanted:
            self._model.close()
            self._model = None

    def close(self) -> None:
        self._keep_model_running(False)
        for crew in self._crews.values():
            crew.dismiss()

    def describe(self) -> dict[str, str]:
        """The hardware and the versions."""
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        about = {
            "date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
            "cpu": model[1] if model else platform.machine(),
            "cores": str(len(os.sched_getaffinity(0))),
            "linux": platform.release(),
        }
        module = Path("/proc/driver/nvidia/version")
        if module.exists() and (version := re.search(r"\d{3}\.[\d.]+", module.read_text())):
            about["driver"] = version[0]
        # One process goes first, or each would bring GStreamer's registry up to date.
        crew = self._crews["driver"]
        try:
            crew.grow(1)
            return about | crew.workers[0].ask("describe")
        except Failure as failure:
            sys.exit(f"The benchmark cannot start: {failure}\n{crew.dismiss()}")

    def run(self, case: Case, repeat: int) -> Result:
        # A transport that has worked is given up on only case by case.
        suspect = case if case.transport in self._working else case.transport
        if self._failures[suspect] >= MOST_FAILURES:
            return Result(case, repeat, "skipped: it keeps failing")
        if case.measure != "steady":
            return self._try(case, repeat, self._crews[TRANSPORTS[case.transport].program])
        # It needs processes with the call counter, and with no threads left from earlier trials.
        crew = Crew("driver", [self._memory, "cudaring"])
        try:
            return self._try(case, repeat, crew)
        finally:
            crew.dismiss()

    def _try(self, case: Case, repeat: int, crew: Crew) -> Result:
        count = case.rings + case.consumers
        metrics: Metrics = {}
        try:
            if obstacle := self._obstacle(case, crew):
                return Result(case, repeat, f"skipped: {obstacle}")
            self._keep_model_running(case.measure == "beside-model")
            with tempfile.TemporaryDirectory(prefix="cudaring-", dir="/tmp") as name:
                folder = Path(name)
                calls = CallCounts(folder / "calls") if case.measure == "steady" else None
                crew.grow(count, calls.environment if calls else None)
                rig = Rig(case, crew.workers[:count], folder, self._gpu)
                for worker in rig.workers:
                    worker.output.clear()
                metrics = self._measure(rig, calls)
                self._working.add(case.transport)
                rig.close()
        except (Failure, OSError) as failure:
            # Figures that were taken and checked still hold, if a pipeline then fails to stop.
            self._failures.update([case, case.transport])
            status = f"{'unclean end' if metrics else 'failed'}: {failure}"
            return Result(case, repeat, status, metrics, crew.dismiss(count))
        return Result(case, repeat, "ok", metrics)

    def _measure(self, rig: Rig, calls: CallCounts | None) -> Metrics:
        if calls:
            return measures.steady(rig, self._options, calls)
        if rig.case.measure == "memory":
            return measures.memory(rig, self._options)
        cores = len(os.sched_getaffinity(0))
        with busy_processes(cores if rig.case.measure == "under-load" else 0):
            return measures.timed(rig, self._options)

    def _obstacle(self, case: Case, crew: Crew) -> str:
        transport = TRANSPORTS[case.transport]
        if transport.spins and case.consumers >= len(os.sched_getaffinity(0)):
            return "too few cores to spin on"
        if case.measure == "beside-model" and not can_run_model():
            return "the model needs torchvision"
        shm_bytes = SHM_FRAMES * case.frame_bytes
        if transport.uses_shm and shm_bytes > shutil.disk_usage("/dev/shm").free:
            return "it would not fit in /dev/shm"
        if not self._gpu:
            return ""
        frames = 12 * case.rings + case.consumers * (5 if transport.copies else 2)
        contexts = max(case.rings + case.consumers - len(crew.workers), 0)
        needed = frames * case.frame_bytes + contexts * CONTEXT_BYTES
        drivers = self._crews["driver"]
        drivers.grow(1)
        free = int(drivers.workers[0].ask("describe")["free_bytes"])
        return "it would not fit in GPU memory" if needed > free else ""
