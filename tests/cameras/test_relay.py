"""The manual's recipe for two hosts, which here are two network namespaces."""

import itertools
import re
import shlex
import shutil
import subprocess

import pytest

from support import built, machine
from support.cameras import wait_for

NEW_HOST = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec sleep infinity"]


@pytest.fixture
def hosts(spawn):
    """The words that run a command on 10.0.0.1, and on 10.0.0.2. They reach only each other."""
    trial = ["unshare", "-rn", "ip", "link", "add", "type", "veth"]
    if not shutil.which("mediamtx") or subprocess.run(trial, capture_output=True).returncode != 0:
        pytest.skip("needs mediamtx, network namespaces and ip")

    def enter(holder):
        holder.wait_for("up")
        return ["nsenter", f"--target={holder.popen.pid}", "-U", "-n", "--preserve-credentials"]

    first = enter(spawn(["unshare", "--map-root-user", *NEW_HOST]))
    second = enter(holder := spawn([*first, *NEW_HOST]))
    link = f"ip link add wire type veth peer name wire netns {holder.popen.pid}"
    subprocess.run([*first, *link.split()], check=True)
    for number, host in enumerate([first, second], 1):
        script = f"ip address add 10.0.0.{number}/24 dev wire && ip link set wire up"
        subprocess.run([*host, "sh", "-c", script], check=True)
    return first, second


def test_packets_reach_a_server_on_another_host_as_they_were(hosts, spawn, clip, folder):
    recipe = (machine.ROOT / "docs/guide/pipelines.md").read_text().split("## Relay a camera")[1]
    settings, sending, serving = re.findall(r"```\w+\n(.*?)```", recipe, re.DOTALL)[:3]
    (folder / "mediamtx.yml").write_text(settings)
    near, far = folder / "near", folder / "far"

    def run(host, line):
        return spawn([*host, *shlex.split(line)], machine.environment(foreign=True))

    run(hosts[0], f"cudaring serve --dir {near} --history 60 door={clip('h264-b', seconds=30)}")
    run(hosts[0], f"mediamtx {folder}/mediamtx.yml").wait_for("listener opened")
    # In a PID namespace, the whole pipe ends with its first process.
    pipe = shlex.quote(sending.replace("/run/cameras", str(near)))
    run(hosts[0], f"unshare --pid --kill-child sh -c {pipe}")
    run(hosts[1], serving.replace("/run/cameras", str(far)))
    wait_for(far / "door", source_state="live", width=320)

    def pictures(ring):
        """The end of a packet is its picture's, whatever framing is ahead of that."""
        return (packet.data[-64:] for packet in ring)

    cudaring = built.package()
    with cudaring.PacketConsumer(f"{far}/door.video") as ring:
        received = list(itertools.islice(pictures(ring), 30))
    published = wait_for(near / "door.video")["frames"]
    with cudaring.PacketConsumer(f"{near}/door.video", rewind=60) as ring:
        sent = list(itertools.islice(pictures(ring), published))
    assert b"".join(received) in b"".join(sent)
