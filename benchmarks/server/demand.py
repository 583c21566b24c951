"""What cameras cost while nobody reads them, and while only their keyframes are read."""

import collections
import contextlib
import os
import time
from collections.abc import Iterator

import cudaring
from benchmarks.server import alone, model, senders, usage
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import cameras
from support.processes import thread_names

MIB = 2**20
#: Until the decoders that proved the streams, and their slots, have been freed.
SETTLING_SECONDS = 7
STARTING_SECONDS = 25
#: The cameras share so many streams, whose keyframes come at different times.
PHASES = 8


@contextlib.contextmanager
def _serving(site: Site, gpu: bool, count: int, mbits: int = 4) -> Iterator[int]:
    """Gives the server's PID. MediaMTX sends hundreds of cameras more cheaply than Python."""
    usage.allow_many_files()
    clip, rtsp = (
        site.clip_of(senders.stream(mbits=mbits)),
        cameras.RtspServer(site.folder, site.spawn).start(),
    )
    for phase in range(min(PHASES, count)):
        rtsp.publish(f"s{phase}", clip)
    uris = [rtsp.uri(f"s{number % PHASES}") for number in range(count)]
    server = site.serve(uris, f'memory = "{"cuda" if gpu else "host"}"', "timeout = 20")
    meter, deadline = usage.Meter(server.popen.pid), time.monotonic() + STARTING_SECONDS
    senders_meter = usage.Meter(rtsp.process.popen.pid)
    while (live := server.output.count(": live")) < count:
        if server.ended or time.monotonic() > deadline:
            said = collections.Counter(line.partition(": ")[2] for line in server.lines)
            cores = f"{meter.read().cores:.1f} cores, and MediaMTX {senders_meter.read().cores:.1f}"
            raise TimeoutError(f"{live} are live. The server took {cores}: {said.most_common(4)}")
        time.sleep(0.2)
    yield server.popen.pid


def _threads(pid: int, count: int, title: str, gpu: bool) -> Verdict:
    """A kind of thread belongs to the cameras if there is one for every second camera."""
    names = collections.Counter(name.rstrip("0123456789") for name in thread_names(pid))
    each = sum(number for number in names.values() if 2 * number >= count) / count
    kinds = ", ".join(f"{number} {name}" for name, number in names.most_common(6))
    measured = f"{each:.1f} a camera, {names.total()} in all: {kinds}"
    return Verdict(f"{title}: threads", "4 a camera" * gpu, measured, each <= 4.1 if gpu else None)


def _context_bytes() -> int:
    """What a server with one absent camera takes of the GPU: its CUDA context."""
    before = usage.gpu_bytes_used()
    with (
        Site() as site,
        site.serving([], 'cameras.absent.uri = "none"', 'memory = "cuda"') as server,
    ):
        server.wait_for("Serving ")
        return usage.gpu_bytes_used() - before


def unread(site: Site, gpu: bool, count: int = 0, seconds: float = 4) -> Iterator[Verdict]:
    count = count or (64 if gpu else 4)
    title = f"{count} unread cameras"
    context_bytes, before = (_context_bytes(), usage.gpu_bytes_used()) if gpu else (0, 0)
    with _serving(site, gpu, count) as server:
        time.sleep(SETTLING_SECONDS * gpu)
        meter = usage.Meter(server)
        time.sleep(seconds)
        cores = meter.read().cores
        yield Verdict(
            f"{title}: CPU",
            "<= 0.8 cores" * gpu,
            f"{cores:.2f} cores",
            cores <= 0.8 if gpu else None,
        )
        yield _threads(server, count, title, gpu)
        if gpu:
            used, busy = usage.gpu_bytes_used() - before, usage.decoders_percent()
            measured = (
                f"{used / MIB:.0f} MiB, a context is {context_bytes / MIB:.0f}; decoders {busy}%"
            )
            is_met = used <= context_bytes + 64 * MIB and busy == 0
            yield Verdict(f"{title}: GPU", "one context, decoders idle", measured, is_met)


def keyframes(
    site: Site, gpu: bool, count: int = 0, seconds: float = 5, mbits: int = 4
) -> Iterator[Verdict]:
    """The GPU's memory includes the server's context, and the Batcher's batches."""
    count = count or (512 if gpu else 4)
    title = f"{count} cameras' keyframes, at {mbits} Mbit/s"
    if gpu:
        model.load_libraries()
    before = usage.gpu_bytes_used() if gpu else 0
    with (
        _serving(site, gpu, count, mbits) as server,
        model.batcher(site.rings, gpu, keyframes_only=True, max_batch=32) as batcher,
    ):
        start_ns = time.monotonic_ns() + round(seconds * 1e9)
        window = range(start_ns, start_ns + round(seconds * 1e9))
        rows, oldest_ns, meter = 0, 0, usage.Meter(server)
        while time.monotonic_ns() < window.stop + 1e9:
            if batch := batcher.receive(1):
                model.finished_tensor(batch, gpu)
                times = [ns for frame in batch.frames if (ns := frame.capture_time_ns) in window]
                rows += len(times)
                oldest_ns = max([oldest_ns, *(time.monotonic_ns() - ns for ns in times)])
                batch.release()
        used, each_mib = meter.read(), (usage.gpu_bytes_used() - before) / count / MIB if gpu else 0
        decoders = f", decoders {usage.decoders_percent()}%" if gpu else ""
        threads = _threads(server, count, title, gpu)
        states = collections.Counter(
            cudaring.query_stats(site.address(number), 30).source_state for number in range(count)
        )

        is_judged = gpu and count <= 512
        share = rows / (count * seconds)
        batched = f"{share:.1%} batched, oldest {oldest_ns / 1e6:.0f} ms, {states['live']} live"
        yield Verdict(
            f"{title}: frames", ">= 99%" * is_judged, batched, share >= 0.99 if is_judged else None
        )
        if gpu:
            yield Verdict(
                f"{title}: GPU memory", "<= 14 MiB each", f"{each_mib:.1f} MiB", each_mib <= 14
            )
        yield threads
        cost = (
            f"{used.cores:.1f} of {len(os.sched_getaffinity(0))} cores, "
            f"{used.descriptors} descriptors, {used.resident_bytes / 1e9:.1f} GB resident{decoders}"
        )
        yield Verdict(f"{title}: the server", "", cost, None)


def measure(gpu: bool) -> Iterator[Verdict]:
    for part in unread, keyframes:
        with Site() as site:
            yield from part(site, gpu)
    for mbits in (1, 4) if gpu else ():
        try:
            with Site() as site:
                yield from keyframes(site, gpu, 1024, mbits=mbits)
        except (AssertionError, OSError, cudaring.Error) as error:  # That is the limit, then.
            yield Verdict(f"1024 cameras at {mbits} Mbit/s", "", f"failed: {error!s:.500}", None)


if __name__ == "__main__":
    alone.main(__doc__, {"unread": unread, "keyframes": keyframes})
