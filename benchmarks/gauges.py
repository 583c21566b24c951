"""What a process does, seen from outside it."""

import contextlib
import re
import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.workers import PROGRAMS, Worker

#: In the order of call_counter.cpp.
CALL_KINDS = ("allocate", "import", "copy", "synchronize", "ordering")


class CallCounts:
    """Calls to the CUDA driver by the libraries of the processes that have `environment`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.write_bytes(bytes(8 * len(CALL_KINDS)))
        self.environment = {
            "LD_AUDIT": str(PROGRAMS / "libcall-counter.so"),
            "CUDARING_CALL_COUNTS": str(path),
        }

    def read(self) -> Counter[str]:
        counts = struct.unpack(f"{len(CALL_KINDS)}Q", self._path.read_bytes())
        return Counter(dict(zip(CALL_KINDS, counts, strict=True)))


def context_switches(workers: Sequence[Worker]) -> Counter[str]:
    """Those of each thread so far, by its id and name."""
    switches: Counter[str] = Counter()
    for worker in workers:
        for task in Path(f"/proc/{worker.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
                counts = re.findall(r"ctxt_switches:\s+(\d+)", (task / "status").read_text())
                name = (task / "comm").read_text().strip()
                switches[f"{task.name} {name}"] = sum(map(int, counts))
    return switches


def cpu_seconds_and_threads(pid: int) -> tuple[float, int]:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100, int(fields[17])
