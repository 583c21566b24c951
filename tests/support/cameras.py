"""Real RTSP cameras on loopback: MediaMTX is the server, and ffmpeg sends it clips."""

import contextlib
import json
import select
import shlex
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support import machine
from support.processes import wait_until

USER = "viewer"
#: With the signs that cameras' passwords have, and that URIs give a meaning to.
PASSWORD = "s3cr3t@W0rd#1"

_SETTINGS = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp, udp]
rtpAddress: 127.0.0.1:{rtp}
rtcpAddress: 127.0.0.1:{rtcp}
rtspAuthMethods: [basic, digest]
rtmp: false
hls: false
webrtc: false
srt: false
readTimeout: 120s
authInternalUsers:
  - user: any
    permissions: [{{action: publish}}, {{action: read, path: "~^[^l]"}}]
  - user: {user}
    pass: "{password}"
    permissions: [{{action: read}}]
paths:
  all_others:
"""


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RtspServer:
    """A path that starts with an l, such as "locked", needs the password."""

    def __init__(self, folder, spawn):
        if not shutil.which("mediamtx") or not shutil.which("ffmpeg"):
            pytest.skip("needs mediamtx and ffmpeg")
        self._folder, self._spawn = Path(folder), spawn
        self.port = free_port()
        self.process = None

    def start(self):
        for _ in range(10):  # Another test may take one of the ports first.
            rtp = free_port(socket.SOCK_DGRAM) & ~1
            settings = self._folder / f"mediamtx-{self.port}.yml"
            settings.write_text(
                _SETTINGS.format(
                    port=self.port, rtp=rtp, rtcp=rtp + 1, user=USER, password=PASSWORD
                )
            )
            self.process = self._spawn(["mediamtx", settings])
            wait_until(lambda: self.process.ended or "listener opened" in self.process.output, "it")
            if not self.process.ended:
                return self
        raise AssertionError(self.process.output)

    def uri(self, name, credentials=""):
        return f"rtsp://{credentials}{'@' * bool(credentials)}127.0.0.1:{self.port}/{name}"

    def publish(self, name, clip, options="-c copy"):
        """Plays the clip in a loop, until the process that this gives is killed."""
        online = f"is publishing to path '{name}'"
        before = self.process.output.count(online)
        words = f"ffmpeg -v error -nostdin -re -stream_loop -1 -i {clip} {options} -f rtsp"
        sender = self._spawn([*shlex.split(words), "-rtsp_transport", "tcp", self.uri(name)])
        self.process.wait_for(online, count=before + 1)
        return sender


@contextlib.contextmanager
def relaying(port, change):
    """Gives the port of a relay, which passes data through `change`. A connection has a thread."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                other = {far: self.request, self.request: far}
                while data := (sender := select.select(other, [], [])[0][0]).recv(2**16):
                    other[sender].sendall(change(data))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def configure(folder, **cameras):
    """Writes site.toml, whose rings are in that folder. A camera is its keys, or just its URI."""
    lines = ['dir = "."', "[cameras]"]
    for name, keys in cameras.items():
        for key, value in (keys if isinstance(keys, dict) else {"uri": keys}).items():
            lines.append(f"{name}.{key} = {json.dumps(value, default=str)}")
    (folder / "new.toml").write_text("\n".join(lines))
    (folder / "new.toml").rename(folder / "site.toml")


def stats(address):
    """All of a ring's, or none while it does not answer."""
    words = machine.BUILD / "command/cudaring", "ls", "--json", "--timeout=30", address
    done = subprocess.run(words, capture_output=True, env=machine.environment())
    [ring] = json.loads(done.stdout)["rings"] if done.returncode == 0 else [{"error": ""}]
    return {} if "error" in ring else ring


def wait_for(address, condition=lambda ring: True, **fields):
    """The ring's stats, once they meet the condition and have those values."""
    ring = {}

    def met():
        nonlocal ring
        ring = stats(address)
        if ring and fields.items() <= ring.items() and condition(ring):
            return ring
        time.sleep(0.05)

    try:
        return wait_until(met, f"{fields} at {address}")
    except TimeoutError as error:
        error.add_note(f"It has {ring}")
        raise


def wait_for_more(address, frames=10):
    """Waits for that many more frames, from the same producer."""
    before = wait_for(address)
    enough = before["frames"] + frames
    return wait_for(address, lambda ring: ring["frames"] >= enough, stream_id=before["stream_id"])
