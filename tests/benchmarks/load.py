"""Keeps cores busy, as the other work on a real host would."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

# It stops as its input closes, and so even if the benchmark is killed.
SPIN = "import select\nwhile not select.select([0], [], [], 0)[0]: sum(range(10_000))"


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    command = [sys.executable, "-c", SPIN]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            for _ in range(count)
        ]
