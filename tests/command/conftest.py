import shlex
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from support import built, machine
from support.processes import Process


@pytest.fixture
def producer(address):
    with built.package().Producer(address, memory="host") as result:
        yield result


@pytest.fixture
def cat(spawn: Callable[..., Process], address: str, folder: Path) -> Callable[..., Process]:
    """Starts `cudaring cat` with those options. It writes to the file `out`, or to `to`."""
    program = built.program("command/cudaring")

    def start(*options: str, to: str = "out", lossless: bool = True) -> Process:
        words = [program, "cat", address, "--timeout=60", *options, *["--lossless"] * lossless]
        line = f"exec {shlex.join(map(str, words))} >{folder / to}"
        if uses_gstreamer := "--format=matroska" in options:
            built.program("command/libcudaring-gstreamer-commands.so")
        return spawn(["sh", "-c", line], machine.environment(foreign=uses_gstreamer))

    return start


@pytest.fixture
def ticking(address, spawn):
    """A producer in another process, at 50 frames a second."""
    source = f"""if True:
        import cudaring, itertools, time
        ring, start = cudaring.Producer({address!r}, memory="host"), time.monotonic()
        for count in itertools.count(1):
            ring.publish(ring.acquire("NV12", 64, 48))
            print("published")
            time.sleep(max(0, start + count / 50 - time.monotonic()))
    """
    child = spawn([sys.executable, "-c", source], built.python_environment())
    child.wait_for("published")
    return child
