"""The cudaring command, against real producers."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support import built, machine
from support.processes import wait_until

PICTURE = np.zeros((6, 8, 3), np.uint8)


def rings(line):
    return json.loads(line)["rings"]


def test_top_shows_the_ring_and_each_consumer(command, producer, address):
    with built.package().Consumer(address, name="viewer", buffer_size=2) as consumer:
        producer.wait_for_consumers()
        for _ in range(5):
            producer.publish(PICTURE)
        with consumer.receive():
            text = command("top", address, "--once", "--interval=0.01").succeeds()
            [ring] = rings(
                command("top", "--json", "--once", address, "--interval=0.01").succeeds()
            )
            stats = producer.stats()

    assert 0 <= ring["consumers"][0].pop("idle_ns") < 60e9
    assert ring["consumers"] == [
        dict(name="viewer", delivery="drop-oldest", delivered=1, dropped=3, held=1, lag=1)
        | dict(max_held=4, queue_length=2, leaving=False, id=1, skipped=0, frozen=False)
    ]
    assert set(ring) == set(vars(stats)) | {"address", "rate"}
    for field in set(vars(stats)) - {"consumers", "last_frame_age_ns"}:
        assert ring[field] == getattr(stats, field)
    assert "RGB 8x6, 0.0 frames/s" in text and f"{stats.slots} slots" in text
    assert "5 (tensor: 5)" in text
    assert re.search(r"drop-oldest +1 +3 +1 +1 +viewer$", text, re.M)


def test_top_measures_the_rate_and_is_no_consumer(command, ticking, address):
    [ring] = rings(command("top", address, "--once", "--json").succeeds())
    assert 30 < ring["rate"] < 70
    assert ring["consumers"] == []


def test_top_follows_a_ring_that_comes_and_goes(command, address):
    top = command("top", address, "--json", "--interval=0.01")
    top.wait_for("no such socket")
    with built.package().Producer(address, memory="host"):
        [ring] = rings(top.wait_for('"frames":0'))
    assert (ring["rate"], ring["last_frame_age_ns"]) == (None, None)
    wait_until(lambda: "error" in top.lines[-1], "the loss to show")


def test_top_reports_every_address_and_fails_if_one_is_silent(command, producer, address, folder):
    output = command("top", address, folder / "none", "--once", "--json", "--interval=.01").fails()
    assert ["error" in ring for ring in rings(output)] == [False, True]


def test_top_redraws_only_on_a_terminal(command, address):
    piped = command("top", address, "--interval=0.01")
    piped.wait_for("No producer", count=2)
    assert "\x1b" not in piped.output

    screen, terminal = pty.openpty()
    with subprocess.Popen(piped.command, stdout=terminal, env=machine.environment()) as top:
        os.close(terminal)
        drawn = os.read(screen, 100)
        top.kill()
    os.close(screen)
    assert drawn.startswith(b"\x1b[H")


def test_a_peers_text_stays_text(command, producer, address):
    with built.package().Consumer(address, name='", "x": "\\ \x1b[2J\né'):
        producer.wait_for_consumers()
        text = command("top", address, "--once", "--interval=0.01").succeeds()
        [ring] = rings(command("top", address, "--once", "--json", "--interval=0.01").succeeds())
    shown = '", "x": "\\ \\x1b[2J\\x0aé'
    assert ring["consumers"][0]["name"] == shown
    assert shown in text and "\x1b" not in text


def test_check_wants_a_producer_with_a_recent_frame(command, address):
    assert "unhealthy: No producer at" in command("check", address).fails()
    with built.package().Producer(address, memory="host") as producer:
        assert command("check", address).succeeds().startswith("healthy")
        assert "no frame" in command("check", address, "--max-age", "60").fails()
        producer.publish(PICTURE)
        assert command("check", address, "--max-age", "60").succeeds().startswith("healthy")
        wait_until(lambda: producer.stats().last_frame_age_ns > 10**7, "the frame to age")
        stale = command("check", address, "--max-age", "0.01")
        assert stale.wait() == 1 and "and --max-age is 0.010 s" in stale.output


def test_check_fails_on_a_frozen_producer(command, ticking, address):
    ticking.send(signal.SIGSTOP)
    os.waitid(os.P_PID, ticking.popen.pid, os.WSTOPPED)
    assert "does not answer" in command("check", address, "--timeout=0.05").fails()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "A command is required"),
        ("stop", "not expected: stop"),
        ("top", "ADDRESS is required"),
        ("top a --max-age 1", "not expected: --max-age"),
        ("top a --fast", "not expected: --fast"),
        ("top -xy a", "not expected: -xy"),
        ("check a b", "not expected: b"),
        ("check a --max-idle 1", "--max-idle requires --consumer"),
        ("metrics a --listen 9464", "needs a host and a port"),
        ("metrics a --listen :9464", "needs a host and a port"),
        ("metrics a --listen 127.0.0.1:70000", "needs a host and a port"),
        ("record a b --before -1", "seconds from 0 up, not -1"),
        ("serve --history 5 a=b", "--history requires --dir"),
        ("check a --max-age", "--max-age"),
        ("check a --max-age 5s", "seconds above 0, not 5s"),
        ("snapshot a b.png --ago 1,5", "not 1,5"),
        ("check a --max-age nan", "seconds above 0, not nan"),
        ("cat a --format avi", "--format: avi not in"),
        ("doctor a", "not expected: a"),
    ],
)
def test_misuse_is_named(command, line, message):
    process = command(*line.split())
    assert process.wait() == 2 and message in process.lines[0]


def test_help_and_version(command):
    assert "doctor" in command("--help").succeeds()
    assert "--interval" in command("top", "--help").succeeds()
    assert re.fullmatch(r"cudaring \d+\.\d+\.\d+", command("--version").succeeds())


def findings(process):
    """The level and the text for each subject. All that is not ok has to come with a remedy."""
    process.wait()
    found = {}
    for line, after in zip(process.lines, [*process.lines[1:], ""], strict=True):
        if match := re.fullmatch(r"  (ok|note|PROBLEM) +(.+?)  +(.+)", line):
            found[match[2]] = match[1], match[3]
            assert ("Remedy:" in after) == (match[1] != "ok")
    assert process.wait() == any(level == "PROBLEM" for level, _ in found.values())
    return found


def test_doctor_with_no_gpu_and_no_gstreamer_still_moves_frames(command, folder):
    found = findings(command("doctor", CUDA_VISIBLE_DEVICES="", PATH=folder, TMPDIR=folder))
    assert found.get("GPU", found["driver"])[0] == "PROBLEM"
    assert (found["memory=host"][0], found["GStreamer"][0]) == ("ok", "note")
    assert found["batches"][0] == "ok" and "kernels" not in found
    assert not any(folder.iterdir())


def test_doctor_reports_a_trial_that_fails(command, folder):
    deep = folder / ("x" * 100)
    deep.mkdir()
    found = findings(command("doctor", CUDA_VISIBLE_DEVICES="", PATH=folder, TMPDIR=deep))
    assert found["memory=host"][0] == "PROBLEM" and "107 bytes" in found["memory=host"][1]


@pytest.fixture
def inspectable():
    if not machine.has_plugin() or not shutil.which("gst-inspect-1.0") or machine.sanitizer():
        pytest.skip("needs a plugin that gst-inspect-1.0 can load as it is")


def test_doctor_finds_that_the_names_are_ours(command, inspectable, folder):
    found = findings(command("doctor", **built.no_gpu(folder)))
    assert found["plugin"][0] == "ok"
    assert found["cudaipcsink"] == found["cudaipcsrc"] == ("ok", "is cudaring's")


def test_doctor_misses_a_plugin_that_is_not_on_the_path(command, inspectable, folder):
    nowhere = dict.fromkeys(["GST_PLUGIN_PATH", "GST_PLUGIN_SYSTEM_PATH"], folder)
    doctor = command("doctor", CUDA_VISIBLE_DEVICES="", GST_REGISTRY=folder / "registry", **nowhere)
    found = findings(doctor)
    assert found["plugin"][0] == "PROBLEM"
    assert found["cudaipcsrc"] == ("note", "is offered by no plugin")


@pytest.mark.gpu
def test_doctor_tries_every_mode_and_sees_nvcodec_own_the_names(command, inspectable, folder):
    found = findings(command("doctor", GST_TRACERS="", **built.own_registry(folder)))
    for mode in "timeline", "event", "stream":
        assert found[f"memory=cuda sync-mode={mode}"][0] == "ok"
    assert found["kernels"][0] == "ok"
    assert "(GPU-" in found["GPU 0"][1]
    assert found["cudaipcsink"] == ("note", "is nvcodec's, with another protocol")
