"""`ls`, `check` and `metrics`: telling a ring that is well from one that is not."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from support import built, machine
from support.processes import Process, wait_until

PICTURE = np.zeros((6, 8, 3), np.uint8)
RULES = machine.ROOT / "examples/deploy/alerts.yml"


def promtool(*words, text=""):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def freeze(process):
    process.send(signal.SIGSTOP)
    os.waitid(os.P_PID, process.popen.pid, os.WSTOPPED)


def samples(text, name):
    """The values by their labels."""
    found = re.findall(rf"^cudaring_{name}{{(.*)}} (\S+)$", text, re.M)
    assert len(dict(found)) == len(found)
    return {labels: float(value) for labels, value in found}


def test_ls_says_that_a_plain_file_is_no_ring(
    command: Callable[..., Process], folder: Path
) -> None:
    (folder / "notes.txt").touch()
    assert command("ls", folder / "notes.txt").succeeds().endswith("it is not a socket")


def test_ls_shows_each_kind_of_ring_and_those_that_are_dead_or_frozen(command, ticking, folder):
    cudaring = built.package()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
        dead.bind(f"{folder}/dead")
    (folder / "notes.txt").touch()
    freeze(ticking)
    with (
        cudaring.Producer(f"{folder}/tür\n", memory="host") as door,
        cudaring.Producer(f"{folder}/scores", memory="host") as scores,
        cudaring.PacketProducer(f"{folder}/log", caps="text/x-raw") as log,
    ):
        door.publish(PICTURE)
        door.report_source("absent", "Gone\x1b")
        door.report_source("live")
        scores.publish_tensor(np.zeros(3))
        log.publish(b"line")
        lines = command("ls", "--timeout=2", CUDARING_DIR=folder).succeeds().splitlines()
        rings = json.loads(command("ls", folder, "--json", "--timeout=2").succeeds())["rings"]

    patterns = [
        "RING +KIND +CONTENT +AGE +HISTORY +CONSUMERS +DECODES +STATE",
        ".*/dead .* dead: its producer is gone",
        r".*/log +packets +text/x-raw +\S+ s +0.000 s +0 +- +-",
        ".*/ring .* frozen: its producer does not answer",
        ".*/scores +frames +tensors .*",
        r".*/tür\\x0a +frames +RGB 8x6 .* live, after: Gone\\x1b",
    ]
    assert all(re.fullmatch(*pair) for pair in zip(patterns, lines, strict=True))
    assert lines[0].index("KIND") == lines[-1].index("frames")
    assert [ring.get("source_errors") for ring in rings] == [None, 0, None, 0, 1]
    assert "There is no" in command("ls", folder / "none").fails()


def test_top_follows_a_folder(command, folder):
    top = command("top", folder, "--interval=0.01")
    top.wait_for("no rings")
    with built.package().Producer(f"{folder}/late", memory="host") as late:
        late.report_source("silent", "Nothing comes")
        top.wait_for("silent: Nothing comes")


def test_check_tells_a_stuck_consumer_from_one_with_nothing_to_take(command, producer, address):
    def check():
        return command("check", address, "--consumer=recorder", "--max-idle=0.05")

    def idle_for_long():
        wait_until(lambda: all(peer.idle_ns > 6e7 for peer in producer.stats().consumers), "time")

    assert 'no consumer "recorder"' in check().fails()
    consumer = built.package().Consumer
    with consumer(address, name="recorder") as first, consumer(address, name="recorder") as second:
        producer.wait_for_consumers(2)
        idle_for_long()
        assert "with 0 waiting" in check().succeeds()

        producer.publish(PICTURE)
        first.receive().release()
        idle_for_long()
        assert "with 1 waiting for it, and --max-idle" in check().fails()

        idle_ns = min(peer.idle_ns for peer in producer.stats().consumers)
        second.receive().release()
        assert min(peer.idle_ns for peer in producer.stats().consumers) < idle_ns
        check().succeeds()


def test_a_take_of_a_packet_ends_the_idle_time(address):
    cudaring = built.package()
    with cudaring.PacketProducer(address) as ring, cudaring.PacketConsumer(address) as reader:
        ring.wait_for_consumers()
        ring.publish(b"line")
        wait_until(lambda: ring.stats().consumers[0].idle_ns > 3e8, "time")
        idle_ns = ring.stats().consumers[0].idle_ns
        reader.receive()
        assert ring.stats().consumers[0].idle_ns < idle_ns


def test_metrics_keep_consumers_apart_and_skipping_from_losing(command, producer, address, folder):
    cudaring = built.package()
    name = 'a"} 1\n\\'
    with (
        cudaring.Consumer(address, name=name, delivery="latest"),
        cudaring.Consumer(address, name=name, buffer_size=2),
        cudaring.Consumer(address, name=name, buffer_size=2),
        cudaring.PacketProducer(f"{folder}/log") as log,
    ):
        producer.wait_for_consumers(3)
        producer.report_source("refused", 'Say "please"')
        for _ in range(5):
            producer.publish(PICTURE)
        log.publish(b"line")
        text = command("metrics", folder, address, "--timeout=30").succeeds() + "\n"

    skipped, lost = samples(text, "consumer_skipped_total"), samples(text, "consumer_lost_total")
    outcomes = [("latest" in labels, skipped[labels], lost[labels]) for labels in lost]
    assert sorted(outcomes) == [(False, 0, 3), (False, 0, 3), (True, 4, 0)]
    assert all(r'consumer="a\"} 1\\x0a\\"' in labels for labels in lost)
    assert sorted(samples(text, "frames_total").values()) == [1, 5]
    assert list(samples(text, "source_live").values()) == [0]
    assert 'state="refused"} 1' in text and "please" not in text
    assert set(re.findall(r"cudaring_\w+", RULES.read_text())) <= set(re.findall(r"\w+", text))
    promtool("check", "metrics", text=text)


def test_metrics_are_served_only_where_told_past_a_frozen_producer(command, ticking, folder):
    freeze(ticking)
    exporter = command("metrics", folder, "--listen=127.0.0.1:0", "--timeout=2")
    port = int(re.search(r"port (\d+)", exporter.wait_for("Serving"))[1])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with built.package().Producer(f"{folder}/well", memory="host"):
        text = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert samples(text, "up") == {f'ring="{folder}/ring"': 0, f'ring="{folder}/well"': 1}
    with pytest.raises(urllib.error.HTTPError, match="404"):
        direct.open(f"http://127.0.0.1:{port}/")

    with open("/proc/net/tcp") as table:
        listeners = re.findall(rf"(\w+):{port:04X} 0+:0000 0A", table.read())
    assert listeners == ["0100007F"]
    assert "Cannot listen" in command("metrics", folder, f"--listen=127.0.0.1:{port}").fails()
    exporter.send(signal.SIGTERM)
    exporter.succeeds()


def test_each_alert_fires_on_its_fault_alone(tmp_path):
    well = {
        "up": "1x20",
        "cudaring_up": "1x20",
        "cudaring_source_live": "1x20",
        "cudaring_consumer_idle_seconds": "0+60x20",
        "cudaring_consumer_lag": "0x20",
        "cudaring_consumer_lost_total": "7x20",
    }
    faults = {
        "": {},
        "CudaringMetricsDown": {"up": "0x20"},
        "CudaringNoRings": {"cudaring_up": "_x20"},
        "CudaringRingDown": {"cudaring_up": "0x20"},
        "CudaringCameraDown": {"cudaring_source_live": "0x20"},
        "CudaringConsumerStuck": {"cudaring_consumer_lag": "3x20"},
        "CudaringConsumerLosesFrames": {"cudaring_consumer_lost_total": "0+5x20"},
    }
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(faults) - {""}
    cases = [
        {
            "interval": "1m",
            "input_series": [
                {"series": name + '{job="cudaring",kind="frames"}', "values": values}
                for name, values in (well | change).items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "15m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
                    * bool(alert),
                }
            ],
        }
        for alert, change in faults.items()
    ]
    shutil.copy(RULES, tmp_path)
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [RULES.name], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yml")
