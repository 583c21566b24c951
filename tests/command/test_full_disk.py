"""That a full disk is named as the cause, whatever was being written."""

import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import built, machine
from support.processes import Process


@pytest.fixture
def run(producer: Any, address: str, folder: Path) -> Callable[[str], str]:
    """Runs a shell line that has to fail, beside a ring with one frame. It gives the errors."""
    producer.publish(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8))
    program = shlex.quote(str(built.program("command/cudaring")))

    def start(line: str) -> str:
        words = ["sh", "-c", line.format(cudaring=program, ring=address)]
        done = subprocess.run(words, cwd=folder, env=machine.environment(), capture_output=True)
        assert done.returncode == 1
        return done.stderr.decode()

    return start


@pytest.mark.parametrize("form", ["auto", "matroska"])
def test_cat_names_a_full_disk(cat: Callable[..., Process], ticking: Process, form: str) -> None:
    output = cat(f"--format={form}", to="/dev/full").fails()
    assert "No space left" in output and "memory" not in output


@pytest.mark.parametrize("words", ["ls", "metrics", "top --interval 0.01", "check"])
def test_a_report_names_a_full_disk(run: Callable[[str], str], words: str) -> None:
    assert "Out of disk space" in run(f"{{cudaring}} {words} {{ring}} >/dev/full")


def test_a_snapshot_names_the_limit_on_a_files_size(run: Callable[[str], str]) -> None:
    assert "Raise `ulimit -f`" in run("prlimit --fsize=4096 {cudaring} snapshot {ring} door.png")
