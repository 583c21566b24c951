"""A server and a Batcher, against the same decoders with nothing behind them."""

import math
import os
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from statistics import median

import cudaring
from benchmarks.batch.timing import SIZE
from benchmarks.results import Spread
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import built, clips

FPS = 30
MOST_CAMERAS = 256
#: More than a GPU has engines.
GPU_DECODERS = 16

#: By a picture's sequence number: when it was published, and when its tensor was done.
type Times = dict[int, tuple[int, int]]

_CLIP = (
    f"-f lavfi -i testsrc2=size=1920x1080:rate={FPS} -t 4 -pix_fmt yuv420p -c:v libx264 "
    "-preset superfast -bf 0 -g 60 -b:v 4M"
)


class Comparison:
    def __init__(self, site: Site, gpu: bool, seconds: float) -> None:
        self._site, self._gpu, self._seconds = site, gpu, seconds
        self._memory = f'memory = "{"cuda" if gpu else "host"}"'
        self._part = clips.make(site.folder / "part.h264", _CLIP)
        # No trial lasts until it loops.
        longer = f"-stream_loop 29 -i {clips.make(site.folder / 'part.mp4', _CLIP)} -c copy"
        self._clip = clips.make(site.folder / "clip.mp4", longer)

    def _alone(self, source: str, count: int) -> tuple[float, float]:
        """Pictures a second, and microseconds from a packet to its picture."""
        decoder = "nvh264dec ! video/x-raw(memory:CUDAMemory)" if self._gpu else "avdec_h264"
        line = f"{source} ! {decoder} ! fakesink sync=false " * count
        command = [built.program("tests/benchmarks/decode"), str(self._seconds), line]
        rate, latency_us = self._site.spawn(command).succeeds().split()[-2:]
        return float(rate), float(latency_us)

    def _batcher(self, **options: float) -> cudaring.Batcher:
        device, dtype = (0, "float16") if self._gpu else ("cpu", "uint8")
        return cudaring.Batcher(self._site.rings, SIZE, dtype=dtype, device=device, **options)

    def _batches(self, batcher: cudaring.Batcher) -> Iterator[tuple[cudaring.Batch, int]]:
        """Those of a trial, after a warm-up, and when each was done."""
        if self._gpu:
            import cupy
        start = time.monotonic() + self._seconds / 4
        for batch in batcher:
            if self._gpu:
                cupy.from_dlpack(batch)
                cupy.cuda.get_current_stream().synchronize()
            done_ns = time.monotonic_ns()
            if time.monotonic() >= start + self._seconds:
                return
            if time.monotonic() >= start:
                yield batch, done_ns

    def cameras(self) -> tuple[float, float]:
        """How many the decoders reach alone, and how many of those a server makes tensors of."""
        source = f"multifilesrc location={self._part} loop=true ! h264parse"
        reach = self._alone(source, GPU_DECODERS if self._gpu else os.cpu_count() or 1)[0] / FPS
        uris = [self._clip] * min(math.ceil(reach), MOST_CAMERAS)
        with self._site.serving(uris, self._memory), self._batcher(max_batch=len(uris)) as batcher:
            rows = sum(len(batch) for batch, _ in self._batches(batcher))
        return reach, rows / self._seconds / FPS

    def decoding_us(self) -> float:
        """From a packet to its picture, with the decoder alone."""
        return self._alone(f"filesrc location={self._clip} ! qtdemux ! h264parse ! clocksync", 1)[1]

    def times_in_python(self) -> Times:
        with self._batcher(wait=0) as batcher:
            return {
                batch.frames[0].sequence: (batch.frames[0].publish_time_ns, done_ns)
                for batch, done_ns in self._batches(batcher)
            }

    def times_in_cpp(self) -> Times:
        program, device = built.program("tests/benchmarks/tensor-times"), 0 if self._gpu else -1
        reader = self._site.spawn([program, self._site.rings, str(device), str(self._seconds)])
        rows = (map(int, line.split()) for line in reader.succeeds().splitlines())
        return {sequence: (published_ns, done_ns) for sequence, published_ns, done_ns in rows}

    def tensor_us(self, read: Callable[[], Times]) -> tuple[float, float]:
        """From a packet to its tensor, and the part of that after its picture was published."""
        with self._site.serving([self._clip], self._memory, "history = 60"):
            times = read()
            # Each packet gives one picture, so the two have one number.
            arrivals_ns: dict[int, int] = {}
            with cudaring.PacketConsumer(f"{self._site.address(0)}.video", rewind=60) as packets:
                while max(times) not in arrivals_ns:
                    packet = packets.receive()
                    arrivals_ns[packet.sequence] = packet.publish_time_ns
        whole = median(done - arrivals_ns[sequence] for sequence, (_, done) in times.items())
        return whole / 1e3, median(done - published for published, done in times.values()) / 1e3

    def gpu_bytes(self, cameras: int) -> int:
        before = _gpu_bytes_used()
        with self._site.serving([self._clip] * cameras, self._memory):
            time.sleep(self._seconds)
            return _gpu_bytes_used() - before


def _gpu_bytes_used() -> int:
    query = "nvidia-smi --id=0 --query-gpu=memory.used --format=csv,noheader,nounits"
    return int(subprocess.check_output(query.split())) * 2**20


def measure(site: Site, gpu: bool, repeats: int, seconds: float = 4) -> Iterator[Verdict]:
    """The targets are for a GPU. On host memory the figures are only reported."""
    comparison = Comparison(site, gpu, seconds)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # For a Batcher of so many rings.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def verdict(title: str, target: str, measured: str, met: bool) -> Verdict:
        return Verdict(title, target, measured, met) if gpu else Verdict(title, "", measured, None)

    if gpu:  # First, since this process has no CUDA context yet.
        used = comparison.gpu_bytes(16) / 1e9
        yield verdict("GPU memory for 16 cameras", "<= 1.4 GB", f"{used:.2f} GB", used <= 1.4)

    pairs = [comparison.cameras() for _ in range(repeats)]
    share = Spread.of([served / reach for reach, served in pairs])
    reach, served = map(median, zip(*pairs, strict=True))
    measured = (
        f"{share.median:.0%} ({share.low:.0%} to {share.high:.0%}): {served:.1f} of {reach:.1f}"
    )
    yield verdict("1080p cameras, of those decoded alone", ">= 95%", measured, share.median >= 0.95)

    alone = median(comparison.decoding_us() for _ in range(repeats))
    for language, read in ("C++", comparison.times_in_cpp), ("Python", comparison.times_in_python):
        wholes, parts = zip(*(comparison.tensor_us(read) for _ in range(repeats)), strict=True)
        more = Spread.of([whole - alone for whole in wholes])
        measured = (
            f"{more.median:.0f} us ({more.low:.0f} to {more.high:.0f}) more than {alone:.0f} us; "
            f"{median(parts):.0f} us after publishing"
        )
        title = f"Packet to tensor in {language}, against decoding"
        yield verdict(title, "<= 500 us more", measured, more.median <= 500)
