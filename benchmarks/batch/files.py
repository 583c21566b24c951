"""The `files` suite: 14 files into a lossless Batcher, against the same decoders alone.

On host memory there are two small files, and the figures are only reported.
"""

import collections
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import cudaring
from benchmarks.gauges import cpu_seconds_and_threads
from benchmarks.results import Spread
from benchmarks.server import model, senders
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import built, clips, launch, numbered
from support.processes import wait_until


@dataclass
class Files:
    count: int
    loop: Path  #: A few seconds of H.264.
    clip: Path  #: An MP4 file that repeats them.
    frames: int  #: Of the clip.
    decoder: str
    gpu: bool


@dataclass
class Reading:
    """What happened while all the files were running."""

    rows: int = 0
    seconds: dict[str, float] = field(default_factory=lambda: collections.defaultdict(float))
    reader_cores: float = 0
    decoder_cores: float = 0
    copies: int = 0

    @property
    def total_seconds(self) -> float:
        return sum(self.seconds.values())

    @property
    def rate(self) -> float:
        return self.rows / self.total_seconds


def _make_files(site: Site, gpu: bool) -> Files:
    stream, loops = (senders.stream(), 15) if gpu else (numbered.encode(), 5)
    loop, raw = site.folder / "loop.h264", site.folder / "clip.h264"
    loop.write_bytes(stream.to_bytes())
    raw.write_bytes(stream.to_bytes() * loops)
    clip = clips.make(site.folder / "clip.mp4", f"-r {stream.rate} -i {raw} -c copy")
    decoder = f"nvh264dec ! {launch.CUDA}" if gpu else "avdec_h264 max-threads=1"
    return Files(14 if gpu else 2, loop, clip, loops * len(stream.pictures), decoder, gpu)


def _decoders_alone(site: Site, files: Files) -> float:
    """Pictures a second, with all the decoders in one process and nothing after them."""
    line = f"multifilesrc location={files.loop} loop=true ! h264parse ! {files.decoder} ! fakesink"
    command = built.program("benchmarks/decode"), "2" if files.gpu else "0.3"
    output = site.spawn([*command, f"{line} sync=false " * files.count]).succeeds()
    return float(output.split()[-2])


def _into_a_batcher(site: Site, files: Files) -> Reading:
    """It counts from when each file is a tenth in, until the first is nine tenths in."""
    addresses = list(map(site.address, range(files.count)))
    line = f"filesrc location={files.clip} ! qtdemux ! h264parse ! {files.decoder} ! cudaringsink"
    line += f" memory={'cuda' if files.gpu else 'host'} sync=false wait-for-consumers=1"
    decoders = [site.spawn(launch.command(f"{line} address={address}")) for address in addresses]

    def cpu_seconds() -> tuple[float, float]:
        theirs = sum(cpu_seconds_and_threads(decoder.popen.pid)[0] for decoder in decoders)
        return time.process_time(), theirs

    reading, counts = Reading(), collections.Counter(dict.fromkeys(addresses, 0))
    with model.batcher(
        addresses, files.gpu, delivery="lossless", connection_timeout=120
    ) as batcher:
        wait_until(lambda: all(_has_frames(address) for address in addresses), "the decoders", 120)
        while min(counts.values()) < files.frames // 10:
            batch = batcher.receive()
            counts.update(batch.addresses)

        cpu_before, clock = cpu_seconds(), time.perf_counter()

        def note(stage: str) -> None:
            nonlocal clock
            before, clock = clock, time.perf_counter()
            reading.seconds[stage] += clock - before

        while reading.rows == 0 or max(counts.values()) < files.frames * 9 // 10:
            del batch
            note("release")
            batch = batcher.receive()
            note("receive, with the wait for frames")
            model.finished_tensor(batch, files.gpu)
            note("from_dlpack and the wait for the kernel")
            reading.rows += len(batch)
            counts.update(batch.addresses)
        reading.reader_cores, reading.decoder_cores = (
            (after - before) / reading.total_seconds
            for before, after in zip(cpu_before, cpu_seconds(), strict=True)
        )
        reading.copies = cudaring.query_stats(min(counts, key=counts.__getitem__)).copies

        for batch in batcher:
            counts.update(batch.addresses)
    if set(counts.values()) != {files.frames}:
        raise RuntimeError(f"the files have {files.frames} frames, and gave {counts}")
    for decoder in decoders:
        decoder.succeeds()
    return reading


def _has_frames(address: str) -> bool:
    try:
        return cudaring.query_stats(address).frames > 0
    except cudaring.NoProducerError:
        return False


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    if gpu:
        model.load_libraries()
    with Site() as site:
        files = _make_files(site, gpu)
        trials = [
            (_into_a_batcher(site, files), _decoders_alone(site, files)) for _ in range(repeats)
        ]
    title = f"{files.count} files into a lossless Batcher"
    shares = Spread.of([reading.rate / limit for reading, limit in trials])
    measured = (
        f"{shares.median:.1%} ({shares.low:.1%} to {shares.high:.1%}): "
        f"{median(reading.rate for reading, _ in trials):.0f} frames a second, "
        f"and the decoders alone {median(limit for _, limit in trials):.0f}"
    )
    yield Verdict(title, ">= 95%" * gpu, measured, shares.median >= 0.95 if gpu else None)

    last = trials[-1][0]
    stages = (f"{name} {1e6 * time / last.rows:.1f} us" for name, time in last.seconds.items())
    yield Verdict(f"{title}: for each frame", "", "; ".join(stages), None)
    cost = f"the reader {last.reader_cores:.2f} cores, the decoders {last.decoder_cores:.2f}"
    yield Verdict(f"{title}: the cost", "", f"{cost}; {last.copies} copies in one ring", None)
