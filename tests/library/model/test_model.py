"""Checks every interleaving of ring.pml with Spin, and that each planted bug is found."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("ring.pml")

pytestmark = [
    pytest.mark.toolchain,
    pytest.mark.skipif(not shutil.which("spin"), reason="needs Debian's `spin` model checker"),
]

STUCK = "producer_finished"
TORN_OR_LOST = "pixels|cell|last_taken"

#: Each bug, the switch with which it shows, and a part of the assertion that it breaks.
BUGS = {
    "FREE_WHEN_TAKEN": ("LOSSY", TORN_OR_LOST),
    "REVOKE_WITHOUT_SWAP": ("LOSSY", TORN_OR_LOST),
    "TAKE_WITHOUT_SWAP": ("LOSSY", TORN_OR_LOST),
    "TAKE_IGNORES_SEQUENCE": ("LOSSY", TORN_OR_LOST),
    "COLLECT_RELEASES_FIRST": ("LOSSY", "held<="),
    "KEEP_SLOTS_OF_THE_DEAD": ("LOSSY", "in_use"),
    "SCAN_PAST_LAST_OFFERED": ("LOSSLESS", "last_taken"),
    "CONSUMER_SLEEPS_WITHOUT_LOOKING": ("LOSSY", STUCK),
    "PRODUCER_SLEEPS_WITHOUT_LOOKING": ("LOSSLESS", STUCK),
    "ALERT_WITHOUT_WAKING": ("NAP", STUCK),
    "NAP_IGNORES_THE_WORD": ("NAP", STUCK),
}


def check(folder, *switches, optimize="-O0"):
    def run(*command):
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)

    run("spin", *(f"-D{name}" for name in switches), "-a", MODEL)
    # `provided` rules out partial-order reduction.
    run("cc", "-w", optimize, "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c")
    return run("./pan", "-E", "-n", "-w22").stdout  # The model has its own test for being stuck.


@pytest.mark.parametrize("sleep", ["DOORBELL", "NAP"])
@pytest.mark.parametrize("delivery", ["LOSSY", "LOSSLESS"])
def test_no_interleaving_tears_leaks_loses_or_hangs(tmp_path, delivery, sleep):
    report = check(tmp_path, delivery, sleep, optimize="-O1")
    print(report)
    assert "errors: 0" in report
    assert "too small" not in report and "not completed" not in report


@pytest.mark.parametrize("bug", BUGS)
def test_the_check_finds(tmp_path, bug):
    switch, assertion = BUGS[bug]
    assert re.search(f"assertion violated.*({assertion})", check(tmp_path, switch, f"BUG_{bug}"))


def test_every_bug_in_the_model_is_tried():
    assert set(re.findall(r"BUG_([A-Z_]+)", MODEL.read_text())) == set(BUGS)
