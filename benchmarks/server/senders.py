"""RTSP cameras of 1080p, 4 Mbit/s and 30 frames a second, in processes of their own."""

import contextlib
import functools
import multiprocessing
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from benchmarks.server import usage
from support import numbered
from support.scripted_camera import Script, ScriptedCamera

FPS = 30
PICTURES = 120
#: As many as one Python process sends on time.
CAMERAS_A_PROCESS = 30


def stream(
    codec: str = "h264", options: str = "", gop: int = FPS, mbits: int = 4
) -> numbered.Stream:
    return numbered.encode(codec, options, PICTURES, gop, "1920x1080", FPS, f"-b:v {mbits}M")


@dataclass
class Cameras:
    uris: list[str]
    #: By a picture's number: the time just before its last RTP packet was last sent.
    sent_ns: Sequence[int]
    pipes: list[Connection]
    pids: list[int]

    def run_on(self, cores: set[int]) -> None:
        for pid in self.pids:
            for thread in usage.threads_of(pid):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, cores)

    def all_sent_ns(self) -> list[list[int]]:
        """That time for every picture of each camera so far. It can be called once."""
        for pipe in self.pipes:
            pipe.send(None)
        return [times for pipe in self.pipes for times in pipe.recv()]


def _send(
    pictures: numbered.Stream, wire_mbits: int, count: int, sent_ns: list[int], parent: Connection
) -> None:
    def note(own: list[int], number: int) -> None:
        sent_ns[number] = now_ns = time.monotonic_ns()
        own.append(now_ns)

    times: list[list[int]] = [[] for _ in range(count)]
    script = Script(pictures, loops=True, wire_mbits=wire_mbits)
    cameras = [ScriptedCamera(script, on_send=functools.partial(note, own)) for own in times]
    parent.send([camera.uri for camera in cameras])
    with contextlib.suppress(EOFError):
        parent.recv()
        parent.send(times)
        parent.recv()


@contextlib.contextmanager
def sending(pictures: numbered.Stream, count: int = 1, wire_mbits: int = 0) -> Iterator[Cameras]:
    context = multiprocessing.get_context("spawn")
    sent_ns = context.Array("q", PICTURES, lock=False)
    with contextlib.ExitStack() as stack:
        pipes, pids = [], []
        for first in range(0, count, CAMERAS_A_PROCESS):
            ours, theirs = context.Pipe()
            share = min(count - first, CAMERAS_A_PROCESS)
            process = context.Process(
                target=_send, args=(pictures, wire_mbits, share, sent_ns, theirs)
            )
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(ours)
            assert process.pid
            pids.append(process.pid)
        yield Cameras([uri for pipe in pipes for uri in pipe.recv()], sent_ns, pipes, pids)
