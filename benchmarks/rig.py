"""A case's producers and consumers, from connecting them to reading their traces."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.suites import SIZES, Case
from benchmarks.traces import Metrics, Traces, summarize
from benchmarks.transports import CUDA, SHM_FRAMES, TRANSPORTS
from benchmarks.workers import PATIENCE, Worker, ask_all


class Rig:
    def __init__(self, case: Case, workers: Sequence[Worker], folder: Path, gpu: bool) -> None:
        self.case = case
        self.workers = workers
        self.producers = workers[: case.rings]
        self.consumers = workers[case.rings :]
        self._folder = folder
        self._gpu = gpu

    def connect(self, spoil: int) -> None:
        """Returns when each consumer has had a frame. shmsrc needs its producer to be first."""
        transport = TRANSPORTS[self.case.transport]
        for ring, producer in enumerate(self.producers):
            fields = self._fields(ring, transport.sink, transport.types[0])
            producer.tell("produce", **fields, trace=self._trace(ring, "sent"), spoil=spoil)
        for producer in self.producers:
            producer.reply()

        source = transport.source + (f" {transport.lossless}" * (self.case.measure == "rate"))
        for ring, producer in enumerate(self.producers):
            fields = self._fields(ring, source.strip(), transport.types[1])
            for index, consumer in enumerate(self.consumers):
                consumer.tell("consume", **fields, trace=self._trace(ring, index), index=index)
            # Before their replies, since a source may not start until its producer sends.
            producer.tell("prime")
            for worker in *self.consumers, producer:
                worker.reply()

    def run(self, seconds: float, fps: float, work_us: int = 0) -> list[range]:
        """The numbers of the frames that each ring sent. An `fps` of 0 is unpaced."""
        replies = ask_all(
            self.producers,
            "run",
            seconds + PATIENCE,
            duration_ns=round(seconds * 1e9),
            period_ns=round(1e9 / fps) if fps else 0,
            work_ns=work_us * 1000,
        )
        return [range(int(reply["first"]), int(reply["last"]) + 1) for reply in replies]

    def stats(self) -> Metrics:
        """The sums of ring-stats, for the elements that have it."""
        sums: Metrics = {}
        for reply in ask_all(self.workers, "stats"):
            for name, value in reply.items():
                sums[name] = sums.get(name, 0) + int(value)
        return sums

    def free_bytes(self) -> int:
        """Of the whole GPU, or 0 with none."""
        return int(self.producers[0].ask("describe").get("free_bytes", 0))

    def cpu_us(self) -> tuple[float, float]:
        """What the producers' processes have used so far, and the consumers'."""
        times = [int(reply["cpu_ns"]) / 1e3 for reply in ask_all(self.workers, "usage")]
        return sum(times[: self.case.rings]), sum(times[self.case.rings :])

    def figures(self, timed: Sequence[range]) -> Metrics:
        ask_all(self.workers, "save")
        indexes = range(self.case.consumers)
        rings = [
            (Traces(self._trace(ring, "sent"), [self._trace(ring, i) for i in indexes]), frames)
            for ring, frames in enumerate(timed)
        ]
        return summarize(rings, self.case.consumers)

    def close(self) -> None:
        # Consumers go first where they can, since not every source outlives its producer.
        together = TRANSPORTS[self.case.transport].stops_with_producer
        for group in [self.workers[::-1]] if together else [self.consumers, self.producers]:
            ask_all(group, "close", PATIENCE / 2)

    def _trace(self, ring: int, end: int | str) -> Path:
        return self._folder / f"{ring}.{end}.trace"

    def _fields(self, ring: int, line: str, type_name: str) -> dict[str, object]:
        width, height = SIZES.get(self.case.size, (0, 0))
        shape = f"format=NV12,width={width},height={height},framerate=250/1"
        host_caps = "application/octet-stream" if self.case.packet_bytes else f"video/x-raw,{shape}"
        address = self._folder / f"{ring}.socket"
        return {
            "line": line.format(
                address=address,
                shm_bytes=SHM_FRAMES * max(self.case.frame_bytes, 4096),
                host_caps=host_caps,
            ),
            "type": type_name,
            "caps": f"{CUDA},{shape}" if self._gpu and not self.case.packet_bytes else host_caps,
            "packet_bytes": self.case.packet_bytes,
            "address": address,
            "width": width,
            "height": height,
            "reader": self.case.reader,
            "consumers": self.case.consumers,
            "window": TRANSPORTS[self.case.transport].window_for(self.case.measure),
            "memfds": int(TRANSPORTS[self.case.transport].memfds),
            "board": self._folder / f"{ring}.board",
        }
