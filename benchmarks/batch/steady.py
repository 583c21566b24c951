"""Counts a warm Batcher's calls to the driver, in a process that has the call counter."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.batch.cameras import Cameras
from benchmarks.batch.on_host import full_batch, warm_batcher
from benchmarks.batch.timing import HD, RINGS
from benchmarks.gauges import CALL_KINDS, CallCounts
from benchmarks.targets import Verdict

BATCHES = 100


def measure() -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        calls = CallCounts(Path(folder, "calls"))
        command = sys.executable, "-m", __name__
        with subprocess.Popen(
            command,
            env=os.environ | calls.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as child:
            assert child.stdout
            child.stdout.readline()
            before = calls.read()
            child.communicate(b"\n")
        made = calls.read() - before
    counts = [made[kind] for kind in CALL_KINDS if kind != "ordering"]
    measured = f"{counts} in {BATCHES} batches; {made['ordering']} to order work"
    # Zeros prove nothing unless the counter is seen to work.
    met = not any(counts) if made["ordering"] and child.returncode == 0 else None
    return Verdict("Calls to allocate, import, copy, synchronize", "0", measured, met)


if __name__ == "__main__":
    with Cameras("cuda", RINGS) as cameras, warm_batcher(cameras, RINGS, 0) as batcher:
        for number in range(-20, BATCHES):
            if number == 0:
                input("warm\n")
            cameras.publish(RINGS, HD)
            batch = full_batch(batcher, RINGS)  # The last one lives until now, as in a loop.
            batch.read_on(None)
