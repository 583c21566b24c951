"""Many RTSP cameras in one server, with a Batcher of them all."""

import collections
import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

import cudaring
from benchmarks.server import model, senders, usage
from benchmarks.server.demand import SETTLING_SECONDS
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support.cameras import wait_for

PERIOD_NS = 1e9 / senders.FPS
#: A packet that is published later than this after it was sent is late.
LATE_NS = 100e6
WARM_UP_SECONDS = 4


@dataclass
class Load:
    """What happened while the Batcher read."""

    rows: int = 0
    oldest_frame_ns: int = 0
    packets: int = 0
    lost_packets: int = 0
    latest_packet_ns: int = 0
    overloaded: int = 0
    cores: float = 0
    threads: int = 0
    starting_gpu_bytes: int = 0
    gpu_bytes: int = 0


@contextlib.contextmanager
def _decoding(addresses: list[str]) -> Iterator[None]:
    """Has the cameras decode in full, for consumers that take none of the GPU's memory."""
    with contextlib.ExitStack() as stack:
        for address in addresses:
            stack.enter_context(cudaring.Consumer(address, delivery="latest"))
        for address in addresses:
            wait_for(address, lambda ring: any(peer["dropped"] for peer in ring["consumers"]))
        yield


def run(site: Site, gpu: bool, count: int, seconds: float) -> Load:
    """It counts the pictures that were captured in those seconds, after a warm-up."""
    load, keys = (
        Load(),
        [f'memory = "{"cuda" if gpu else "host"}"', "history = 120", "timeout = 10"],
    )
    if gpu:
        model.load_libraries()
    gpu_bytes_before = usage.gpu_bytes_used() if gpu else 0
    with contextlib.ExitStack() as stack:
        cameras = stack.enter_context(senders.sending(senders.stream(), count))
        server = stack.enter_context(site.serving(cameras.uris, *keys)).popen.pid
        addresses = list(map(site.address, range(count)))
        if gpu:
            with _decoding(addresses):
                load.starting_gpu_bytes = usage.gpu_bytes_used() - gpu_bytes_before
                time.sleep(SETTLING_SECONDS)
                load.gpu_bytes = usage.gpu_bytes_used() - gpu_bytes_before
                # Real cameras do not wait for the core that takes the GPU's interrupts.
                cameras.run_on(usage.cores_of_every_thread(server))
        start_ns = time.monotonic_ns() + round(min(seconds, WARM_UP_SECONDS) * 1e9)
        window = range(start_ns, start_ns + round(seconds * 1e9))
        meter = usage.Meter(server)
        with model.batcher(site.rings, gpu, max_batch=count) as batcher:
            for batch in batcher:
                model.finished_tensor(batch, gpu)
                done_ns = time.monotonic_ns()
                if done_ns > window.stop + 2e9:
                    break
                times = [time_ns for f in batch.frames if (time_ns := f.capture_time_ns) in window]
                load.rows += len(times)
                load.oldest_frame_ns = max(
                    load.oldest_frame_ns, done_ns - min(times, default=done_ns)
                )
        used = meter.read()
        load.cores, load.threads = used.cores, used.threads

        states = collections.Counter(cudaring.query_stats(one).source_state for one in addresses)
        load.overloaded = states["overloaded"]
        for address, sent_ns in zip(addresses, cameras.all_sent_ns(), strict=True):
            rewind = (time.monotonic_ns() - window.start) / 1e9 + 1
            with cudaring.PacketConsumer(f"{address}.video", rewind=rewind) as ring:
                before_end = itertools.takewhile(lambda p: p.capture_time_ns < window.stop, ring)
                lateness_ns = [
                    packet.publish_time_ns - sent_ns[packet.sequence - 1]
                    for packet in before_end
                    if packet.capture_time_ns in window
                ]
            load.packets += len(lateness_ns)
            # Either end of the window may fall beside a picture.
            load.lost_packets += max(round(len(window) / PERIOD_NS) - 1 - len(lateness_ns), 0)
            load.latest_packet_ns = max([load.latest_packet_ns, *lateness_ns])
    return load


def measure(site: Site, gpu: bool, seconds: float = 24) -> Iterator[Verdict]:
    """The targets are for a GPU. On host memory, two cameras are only reported.

    The 240 cameras run for all the `seconds`, since a short run can miss a periodic stall.
    """
    usage.allow_many_files()
    threads = {}
    for count in (16, 128, 240) if gpu else (2,):
        load = run(site, gpu, count, seconds if count == 240 else seconds / 4)
        title, share = f"{count} cameras", load.rows / load.packets
        cost = (
            f"{load.cores:.1f} cores, {load.threads} threads, {load.gpu_bytes / 1e9:.2f} GB, "
            f"and {load.starting_gpu_bytes / 1e9:.2f} just after the start"
        )
        target = "<= 1.4 GB" * (count == 16)
        yield Verdict(
            f"{title}: the server", target, cost, load.gpu_bytes <= 1.4e9 if target else None
        )

        threads[count] = load.threads
        if count == 128:  # The difference leaves out the threads that any server has.
            each = (threads[128] - threads[16]) / (128 - 16)
            yield Verdict("The server's threads a camera", "<= 4", f"{each:.1f}", round(each) <= 4)

        latest_ms = load.latest_packet_ns / 1e6
        packets = f"{load.lost_packets} of {load.packets} lost, latest {latest_ms:.0f} ms"
        is_whole = load.lost_packets == 0 and load.latest_packet_ns <= LATE_NS
        yield Verdict(
            f"{title}: packets", "none late or lost" * gpu, packets, is_whole if gpu else None
        )

        frames = (
            f"{share:.2%} batched, oldest {load.oldest_frame_ns / 1e6:.0f} ms, "
            f"{load.overloaded} overloaded"
        )
        target, met = (
            ("<= 2 s old", load.oldest_frame_ns <= 2e9)
            if count == 240
            else (">= 99.9%", share >= 0.999)
        )
        yield Verdict(f"{title}: frames", target * gpu, frames, met if gpu else None)
