"""Which cores a camera's threads run on, beside a real GPU's interrupts."""

import collections
import os
from pathlib import Path

import pytest

from support import built
from support.cameras import wait_for
from support.numbered import encode
from support.processes import PATIENCE, wait_until
from support.scripted_camera import Script


def gpu_interrupts():
    """By core. The server reads sysfs, so this is a second opinion."""
    header, *lines = Path("/proc/interrupts").read_text().splitlines() or [""]
    cores = [int(name.removeprefix("CPU")) for name in header.split()]
    counts = collections.Counter()
    for line in lines:
        if "nvidia" in line:
            counts.update(dict(zip(cores, map(int, line.split()[1:]), strict=False)))
    return counts


def threads_kept_off(core, pid):
    names = set()
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            if core not in os.sched_getaffinity(int(task.name)):
                names.add((task / "comm").read_text().strip().rstrip("0123456789"))
        except (ProcessLookupError, FileNotFoundError):
            continue
    return names


@pytest.mark.gpu
def test_only_the_receiving_thread_keeps_off_the_core_of_the_gpus_interrupts(
    serve_keys, folder, scripted
):
    camera = scripted(Script(encode(size="640x360"), loops=True))
    pid = serve_keys(door={"uri": camera.uri, "memory": "cuda"}).popen.pid
    wait_for(folder / "door", source_state="live")
    with built.package().Consumer(folder / "door", delivery="latest") as reader:
        assert reader.receive(PATIENCE).memory == "cuda"
        before = gpu_interrupts()
        if not before or len(os.sched_getaffinity(pid)) < 4:
            pytest.skip("needs four cores, and a machine that shows its interrupts")
        for _ in range(30):
            reader.receive(PATIENCE)
        [(core, count)] = (gpu_interrupts() - before).most_common(1)
        assert count > 0
        # "task" is GStreamer's name for rtspsrc's thread.
        wait_until(lambda: "task" in threads_kept_off(core, pid), f"it to leave core {core}")
        assert "cudaring-decode" not in threads_kept_off(core, pid)
