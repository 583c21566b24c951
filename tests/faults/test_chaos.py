"""A short run of `tools/dev chaos`."""

import os
import re
import sys

import pytest

from faults.chaos.cast import Broken, Cast
from faults.chaos.gauges import Gauges
from support import built, machine
from support import launch as gst
from support.peers.promises import on_host_and_timeline


def chaos(spawn, backend, *options):
    command = [
        sys.executable,
        "-m",
        "faults.chaos",
        "--seed=1",
        f"--backend={backend}",
        "--shared-gpu",
    ]
    return spawn([*command, *options], dict(os.environ, PYTHONPATH=str(machine.ROOT / "tests")))


@on_host_and_timeline
def test_every_promise_holds_under_random_faults(spawn, backend):
    run = chaos(spawn, backend, "--seconds=2", "--min-faults=40", "--min-frames=5000")
    output = run.succeeds(timeout=300)
    assert int(re.search(r"frames verified: (\d+)", output)[1]) >= 5000
    assert "producer kills" in output and "consumer freezes" in output


def test_every_promise_holds_for_packets(spawn):
    run = chaos(spawn, "host", "--packets", "--seconds=1", "--min-faults=30", "--min-frames=2000")
    output = run.succeeds(timeout=300)
    assert int(re.search(r"frames verified: (\d+)", output)[1]) >= 2000
    assert "producer kills" in output and "consumer freezes" in output
    assert "producer, segments" in output


@on_host_and_timeline
def test_replays_under_random_faults_harm_nobody(spawn, backend):
    built.package()
    if not machine.has_plugin() or not gst.has_element("avdec_h264"):
        pytest.skip("needs the plugin and gst-libav")
    run = chaos(spawn, backend, "--replays", "--seconds=3", "--min-faults=12", "--gap-ms=100")
    assert re.search(r"verified: [1-9]\d* live, [1-9]\d* replayed", run.succeeds(timeout=300))


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline"])
def test_the_run_finds_torn_frames_once_the_wait_is_taken_out(spawn, backend):
    assert "torn frames: 1" in chaos(spawn, backend, "--seconds=5", "--remove=wait").fails(300)


def test_the_gauges_call_a_rise_a_leak():
    gauges = Gauges(Cast("unused", "host", ""), judge_gpu=True)
    gauges.readings["producer", "descriptors"] = {"middle": 30, "end": 40}
    with pytest.raises(Broken, match="descriptors rose from 30 to 40"):
        gauges.check_flat()
