"""Which cases there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from benchmarks.transports import ON_GPU, ON_HOST, TRANSPORTS

SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320)}
PACKET_SIZES = {"200B": 200, "100KB": 100_000}
CONSUMERS = (1, 2, 4, 8, 16, 32)
READERS = ("words", "kernel")
MEASURES = (
    "latency",
    "beside-model",
    "under-load",
    "rate",
    "blocked",
    "cost",
    "memory",
    "steady",
    "rings",
)
SUITES = (
    "targets",
    "sizes",
    "consumers",
    "rings",
    "packets",
    "history",
    "batch",
    "tensor",
    "files",
    "overlay",
    "server",
    "view",
)


@dataclass(frozen=True)
class Case:
    measure: str
    transport: str
    size: str = "1080p"
    consumers: int = 1
    reader: str = "words"

    @property
    def rings(self) -> int:
        return 16 if self.measure == "rings" else 1

    @property
    def packet_bytes(self) -> int:
        """0 for pictures."""
        return PACKET_SIZES.get(self.size, 0)

    @property
    def frame_bytes(self) -> int:
        if self.packet_bytes:
            return self.packet_bytes
        width, height = SIZES[self.size]
        return width * height * 3 // 2

    @property
    def is_ours(self) -> bool:
        return self.transport.startswith("cudaring")

    @property
    def is_repeated(self) -> bool:
        """The others count things, which takes seconds and has no spread."""
        return self.measure not in ("memory", "steady", "rings")

    def __str__(self) -> str:
        return f"{self.measure} {self.transport} {self.size} x{self.consumers} {self.reader}"


MEMORY = Case("memory", "cudaring", consumers=8)

#: Cases that are compared with each other, and so take turns.
Group = list[Case]


def _across(case: Case, transports: Sequence[str]) -> Group:
    return [replace(case, transport=name) for name in transports]


def rivals_in_rate(gpu: bool) -> tuple[str, ...]:
    return ("nvcodec-import", "nvcodec-lockstep") if gpu else ("shmsink", "unixfdsink")


def _targets(gpu: bool) -> Iterator[Group]:
    rival = "nvcodec-import" if gpu else "shmsink"
    latency = Case("latency", "")
    yield _across(latency, ON_GPU if gpu else ON_HOST)
    yield _across(Case("rate", ""), ("cudaring", *rivals_in_rate(gpu), "floor"))
    yield [Case("cost", "cudaring", size) for size in ("720p", "8K")]
    if gpu:
        yield _across(Case("beside-model", ""), ("cudaring", rival, "floor"))
        yield _across(Case("blocked", ""), ("cudaring", rival, "floor"))
        yield _across(replace(latency, consumers=8), ("cudaring", rival, "floor"))
        for consumers in 1, 8:
            kernel = replace(latency, consumers=consumers, reader="kernel")
            yield _across(kernel, ("cudaring", "floor"))
    else:
        yield _across(Case("under-load", ""), ("cudaring", rival))
    yield [MEMORY]
    yield [Case("steady", "cudaring")]


def groups_of(suite: str, gpu: bool) -> Iterator[Group]:
    sleepers = [name for name in (ON_GPU if gpu else ON_HOST) if not TRANSPORTS[name].spins]
    if suite == "targets":
        yield from _targets(gpu)
    elif suite == "rings":
        # A CPU cannot verify each byte of that many frames.
        yield [Case("rings", "cudaring", consumers=4, reader="kernel" if gpu else "words")]
    elif suite == "packets":
        for size in PACKET_SIZES:
            for measure in "latency", "rate":
                yield _across(Case(measure, "", size), ("cudaring-packets", "shmsink"))
    elif suite in ("sizes", "consumers"):
        for reader in READERS:
            case = Case("latency", "", reader=reader)
            if suite == "sizes":
                yield from (_across(replace(case, size=size), sleepers) for size in SIZES)
            else:
                yield from (_across(replace(case, consumers=n), sleepers) for n in CONSUMERS)
