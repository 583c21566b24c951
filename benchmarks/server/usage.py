"""What a server takes of the machine."""

import contextlib
import os
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gauges import cpu_seconds_and_threads


def _ask_gpu(field: str) -> int:
    query = f"nvidia-smi --id=0 --query-gpu={field} --format=csv,noheader,nounits"
    return int(subprocess.check_output(query.split()))


def gpu_bytes_used() -> int:
    return _ask_gpu("memory.used") * 2**20


def decoders_percent() -> int:
    return _ask_gpu("utilization.decoder")


def threads_of(pid: int) -> list[int]:
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def cores_of_every_thread(pid: int) -> set[int]:
    """The cores that none of a process's threads keeps off."""
    cores = os.sched_getaffinity(pid)
    for thread in threads_of(pid):
        with contextlib.suppress(ProcessLookupError):
            cores &= os.sched_getaffinity(thread)
    return cores


def allow_many_files() -> None:
    """For a Batcher of many rings, and for the processes that this one starts."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


@dataclass(frozen=True)
class Usage:
    cores: float
    threads: int
    descriptors: int
    resident_bytes: int


class Meter:
    """Follows a process from now on."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._cpu_before, self._start = cpu_seconds_and_threads(pid)[0], time.monotonic()

    def read(self) -> Usage:
        cpu, threads = cpu_seconds_and_threads(self._pid)
        cores = (cpu - self._cpu_before) / (time.monotonic() - self._start)
        folder = Path(f"/proc/{self._pid}")
        resident = int((folder / "statm").read_text().split()[1]) * resource.getpagesize()
        return Usage(cores, threads, len(list((folder / "fd").iterdir())), resident)
