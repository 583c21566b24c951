"""The ways of moving a frame that are compared."""

from dataclasses import dataclass, replace

CUDA = "video/x-raw(memory:CUDAMemory)"

#: Frames that shmsink's area has room for.
SHM_FRAMES = 24


@dataclass(frozen=True)
class Transport:
    """`sink` and `source` are launch lines, in which the element named "end" has that GType."""

    name: str
    sink: str = ""
    source: str = ""
    types: tuple[str, str] = ("", "")
    program: str = "driver"
    #: What makes the source lossless. nvcodec has no such mode.
    lossless: str = ""
    #: Most frames that the producer may get ahead, or 0 to leave it to the transport.
    window: int = 0
    #: Whether each consumer has GPU frames of its own.
    copies: bool = False
    #: Whether each consumer needs a core of its own.
    spins: bool = False
    #: Whether the source cannot stop while its producer is idle.
    stops_with_producer: bool = False
    #: Whether the producer writes into memfds of its own, and not into what the sink proposes.
    memfds: bool = False

    def window_for(self, measure: str) -> int:
        # The floor has a slot for each frame of its window. When paced it needs one, as ours does.
        return 1 if self.program == "floor" and measure != "rate" else self.window

    @property
    def uses_shm(self) -> bool:
        return "shmsink" in self.sink


_OURS = Transport(
    "cudaring",
    "cudaringsink name=end address={address} sync=false async=false",
    "cudaringsrc name=end address={address}",
    ("GstCudaRingSink", "GstCudaRingSrc"),
    lossless="delivery=lossless",
)
_NVCODEC = Transport(
    "nvcodec",
    "cudaipcsink name=end address={address} sync=false async=false",
    "cudaipcsrc name=end address={address}",
    ("GstCudaIpcSink", "GstCudaIpcSrc"),
    copies=True,
    stops_with_producer=True,
)
_IMPORT = replace(
    _NVCODEC,
    name="nvcodec-import",
    sink=f"{_NVCODEC.sink} ipc-mode=legacy",
    source=f"{_NVCODEC.source} io-mode=import",
    copies=False,
)
# Were its area to fill up, shmsink would copy each frame. The window spares it that.
_SHM = Transport(
    "shmsink",
    "shmsink name=end socket-path={address} shm-size={shm_bytes} wait-for-connection=false "
    "sync=false async=false",
    "shmsrc name=end socket-path={address} is-live=true ! {host_caps}",
    ("GstShmSink", "GstShmSrc"),
    window=8,
)
_FLOOR = Transport("floor", program="floor", window=8)

TRANSPORTS = {
    transport.name: transport
    for transport in (
        _OURS,
        replace(
            _OURS, name="cudaring-busy-poll", source=f"{_OURS.source} busy-poll=20000", spins=True
        ),
        replace(_OURS, name="cudaring-event", sink=f"{_OURS.sink} sync-mode=event"),
        replace(_OURS, name="cudaring-stream", sink=f"{_OURS.sink} sync-mode=stream"),
        Transport(
            "cudaring-packets",
            "cudaringpacketsink name=end address={address} sync=false async=false",
            "cudaringpacketsrc name=end address={address}",
            ("GstCudaRingPacketSink", "GstCudaRingPacketSrc"),
            lossless="delivery=lossless",
        ),
        _NVCODEC,
        _IMPORT,
        # The one way for it to lose nothing, when it is unpaced.
        replace(_IMPORT, name="nvcodec-lockstep", window=1),
        _SHM,
        # In some builds its own allocator cannot allocate, but it sends any memfd in place.
        Transport(
            "unixfdsink",
            "unixfdsink name=end socket-path={address} sync=false async=false",
            "unixfdsrc name=end socket-path={address}",
            ("GstUnixFdSink", "GstUnixFdSrc"),
            window=8,
            memfds=True,
        ),
        # It cannot keep the pace with large frames, and a queue would then count as its latency.
        replace(
            _SHM,
            name="round-trip",
            sink=f"cudadownload ! video/x-raw ! {_SHM.sink}",
            source=f"{_SHM.source} ! cudaupload ! {CUDA}",
            window=1,
            copies=True,
        ),
        _FLOOR,
        replace(_FLOOR, name="floor-spin", source="spin", spins=True),
    )
}

_NOT_ON_GPU = "shmsink", "unixfdsink", "nvcodec-lockstep", "cudaring-packets"
ON_GPU = tuple(name for name in TRANSPORTS if name not in _NOT_ON_GPU)
ON_HOST = ("cudaring", "cudaring-busy-poll", "shmsink", "unixfdsink", "floor", "floor-spin")
