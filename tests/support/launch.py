"""gst-launch-1.0 lines as child processes, and what they print."""

import functools
import re
import shlex
import subprocess
from collections.abc import Callable

from support import machine
from support.processes import Process

CUDA = "video/x-raw(memory:CUDAMemory)"


def environment(*, step: str = "", remove: str = "") -> dict[str, str]:
    """Has the sink log its counts, and the source its connections."""
    env = machine.environment(foreign=True, step=step, remove=remove)
    return env | {"GST_DEBUG": "cudaringsink:4,cudaring:4", "GST_DEBUG_NO_COLOR": "1"}


def command(line: str) -> list[str]:
    return ["gst-launch-1.0", "--no-position", *shlex.split(line)]


@functools.cache
def has_element(name: str) -> bool:
    query = ["gst-inspect-1.0", "--exists", name]
    return subprocess.run(query, env=environment()).returncode == 0


def sink(address: str, backend: str, options: str = "") -> str:
    choice = "memory=host" if backend == "host" else f"memory=cuda sync-mode={backend}"
    return f"cudaipcsink address={address} {choice} {options}"


def source(address: str, options: str = "") -> str:
    """It waits for ever, since CUDA can take long to start on a busy machine."""
    return f"cudaipcsrc address={address} connection-timeout=0 {options}"


def caps(backend: str, fields: str = "width=320,height=240") -> str:
    return shlex.quote(f"{'video/x-raw' if backend == 'host' else CUDA},{fields}")


def published(output: str) -> tuple[int, int]:
    """The frames and the copies that a sink counted."""
    match = re.search(r"Published (\d+) frames, with (\d+) copies", output)
    assert match, output
    return int(match[1]), int(match[2])


def checked(output: str) -> dict[str, int]:
    """The counts in cudaringtestsink's summary."""
    summary = next(line for line in output.splitlines() if ", torn " in line)
    counts = re.findall(r"(frames|skipped|torn|unfinished) (\d+)", summary)
    return {name: int(count) for name, count in counts}


def checksums(output: str) -> list[str]:
    """What checksumsink printed, less the timestamps."""
    return re.findall(r"^\S+ ([0-9a-f]{40})$", output, re.MULTILINE)


#: The type of the `launch` fixture.
Launch = Callable[..., Process]
