"""RTSP cameras of 1080p, 4 Mbit/s and 30 frames a second, in processes of their own."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from support import numbered
from support.scripted_camera import Script, ScriptedCamera

FPS = 30
PICTURES = 120
#: As many as one Python process sends on time.
CAMERAS_A_PROCESS = 30


def stream(codec: str = "h264", options: str = "") -> numbered.Stream:
    return numbered.encode(codec, options, PICTURES, FPS, "1920x1080", FPS, "-b:v 4M")


@dataclass
class Cameras:
    uris: list[str]
    #: By a picture's number: when it last started to be sent. Sending takes some microseconds.
    sent_ns: Sequence[int]


def _send(pictures: numbered.Stream, count: int, sent_ns: list[int], parent: Connection) -> None:
    def note(number: int) -> None:
        sent_ns[number] = time.monotonic_ns()

    cameras = [ScriptedCamera(Script(pictures, loops=True), on_send=note) for _ in range(count)]
    parent.send([camera.uri for camera in cameras])
    with contextlib.suppress(EOFError):
        parent.recv()


@contextlib.contextmanager
def sending(pictures: numbered.Stream, count: int = 1) -> Iterator[Cameras]:
    context = multiprocessing.get_context("spawn")
    sent_ns = context.Array("q", PICTURES, lock=False)
    with contextlib.ExitStack() as stack:
        pipes = []
        for first in range(0, count, CAMERAS_A_PROCESS):
            ours, theirs = context.Pipe()
            share = min(count - first, CAMERAS_A_PROCESS)
            process = context.Process(target=_send, args=(pictures, share, sent_ns, theirs))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(ours)
        yield Cameras([uri for pipe in pipes for uri in pipe.recv()], sent_ns)
