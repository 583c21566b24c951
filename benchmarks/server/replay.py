"""How soon frames come from the history of a camera with a keyframe every 2 s."""

import contextlib
import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

import cudaring
from benchmarks.server import alone, model, senders
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import built, cameras, numbered

GOP = 2 * senders.FPS

#: The places in a GOP that are sought. The last is the worst.
PLACES = (*range(2, GOP, 6), GOP - 1)

FIRST_CLIP = """
import sys, time, cudaring, numpy
times = [time.monotonic()]
replay = cudaring.Consumer(sys.argv[1], rewind=8, duration=8, max_fps=2, max_held=18)
frames = [replay.receive()]
times.append(time.monotonic())
frames += replay
times.append(time.monotonic())
clip = cudaring.to_tensor(frames, (448, 448), dtype="uint8")
numpy.from_dlpack(clip, device="cpu")  # It waits for the GPU.
times.append(time.monotonic())
print(len(frames), *numpy.diff(times) * 1e3)
"""

BARE_CONTEXT = """
import ctypes, time
start = time.monotonic()
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
print((time.monotonic() - start) * 1e3)
"""


@contextlib.contextmanager
def _serving(site: Site, gpu: bool, count: int) -> Iterator[None]:
    if gpu:
        model.load_libraries()
    keys = f'memory = "{"cuda" if gpu else "host"}"', "history = 60", "timeout = 20"
    with senders.sending(senders.stream(gop=GOP), count) as sent, site.serving(sent.uris, *keys):
        yield


def _milliseconds(
    get: Callable[..., cudaring.Frame], *arguments: object
) -> tuple[float, cudaring.Frame]:
    """Until the frame's pixels are there."""
    start = time.monotonic()
    frame = get(*arguments)
    while frame.progress == "pending":
        pass
    return (time.monotonic() - start) * 1e3, frame


def _spread(times: list[float]) -> str:
    return f"{median(times):.0f} ms, and {max(times):.0f} at worst"


def first_frame(site: Site, gpu: bool, count: int = 3) -> Iterator[Verdict]:
    """Each camera is joined once, just before a keyframe, when there is the most to decode."""

    def join(address: str) -> cudaring.Frame:
        return stack.enter_context(cudaring.Consumer(address)).receive()

    times = []
    with _serving(site, gpu, count):
        for address in map(site.address, range(count)):
            with (
                cudaring.PacketConsumer(f"{address}.video") as packets,
                contextlib.ExitStack() as stack,
            ):
                next(
                    packet
                    for packet in packets
                    if packet.sequence % GOP == GOP - 1
                    and time.monotonic_ns() - packet.publish_time_ns < 20e6
                )
                times.append(_milliseconds(join, address)[0])
    is_met = max(times) <= 250 if gpu else None
    yield Verdict("First frame from an unread camera", "<= 250 ms" * gpu, _spread(times), is_met)


def _seeks_by_pynvvideocodec(site: Site) -> list[float]:
    """In a file that is already open, from another GOP."""
    import PyNvVideoCodec

    decoder = PyNvVideoCodec.SimpleDecoder(str(site.clip_of(senders.stream(gop=GOP))))
    times = []
    for place in PLACES:
        decoder[GOP + 1]
        start = time.monotonic()
        decoder[place]
        times.append((time.monotonic() - start) * 1e3)
    return times


def frame_at(site: Site, gpu: bool, count: int = 1) -> Iterator[Verdict]:
    """The first call is for the end of a GOP, and finds no idle decoder in the server."""
    address, times = site.address(0), []
    with _serving(site, gpu, count):
        cameras.wait_for(
            f"{address}.video", lambda ring: ring["history_ns"] > (8e9 if gpu else 2e9)
        )
        with cudaring.PacketConsumer(f"{address}.video", rewind=60, duration=60) as packets:
            moments = [packets.receive().capture_time_ns for _ in range(GOP)]
        for place in GOP - 1, *PLACES:
            taken, frame = _milliseconds(cudaring.frame_at, address, moments[place])
            assert numbered.number_of(frame) == place
            times.append(taken)
    first, *later = times
    measured = f"{first:.0f} ms at first, then {_spread(later)}"
    yield Verdict("frame_at", "<= 200 ms" * gpu, measured, max(times) <= 200 if gpu else None)
    if not gpu:
        return
    title, target = "frame_at: PyNvVideoCodec", "no slower"
    if importlib.util.find_spec("PyNvVideoCodec"):
        theirs = _seeks_by_pynvvideocodec(site)
        yield Verdict(title, target, _spread(theirs), median(later) <= median(theirs))
    else:
        yield Verdict(title, target, "it is not installed", None)


def first_clip(site: Site, gpu: bool, count: int = 1) -> Iterator[Verdict]:
    """From after the import, so it includes making the process's CUDA context."""

    def run(program: str) -> list[float]:
        line = [sys.executable, "-c", program, site.address(0)]
        return list(
            map(float, subprocess.check_output(line, env=built.python_environment()).split())
        )

    with _serving(site, gpu, count):
        cameras.wait_for(f"{site.address(0)}.video", lambda ring: ring["history_ns"] > 9e9)
        frames, *stages = zip(*(run(FIRST_CLIP) for _ in range(3)), strict=True)
        assert set(frames) <= {16, 17}
        times = list(map(sum, zip(*stages, strict=True)))
        title, is_met = "A process's first clip", max(times) <= 600 if gpu else None
        yield Verdict(title, "<= 600 ms" * gpu, _spread(times), is_met)
        profile = "{:.0f} ms to the first frame, {:.0f} to the last, {:.0f} to the tensor"
        yield Verdict(f"{title}: stages", "", profile.format(*map(median, stages)), None)
        if gpu:
            bare = [run(BARE_CONTEXT)[0] for _ in range(3)]
            yield Verdict(f"{title}: a CUDA context alone", "", _spread(bare), None)


PARTS = {"first_frame": first_frame, "frame_at": frame_at, "first_clip": first_clip}


def measure(gpu: bool) -> Iterator[Verdict]:
    for part in PARTS.values():
        with Site() as site:
            yield from part(site, gpu)


if __name__ == "__main__":
    alone.main(__doc__, PARTS)
