"""Share CUDA video frames between processes, with no copy.

cameras = cudaring.Batcher("/run/cameras", size=(640, 640), dtype="float16")
with cameras, cudaring.RegionProducer("people") as found:
    for batch in cameras:
        found.publish(batch, batch.to_regions(model(torch.from_dlpack(batch)), labels=NAMES))
"""

from cudaring import _native
from cudaring._batch import Batch, to_tensor
from cudaring._batcher import Batcher
from cudaring._consumer import Consumer, frame_at
from cudaring._errors import (
    AddressError,
    ClosedError,
    CudaError,
    EndOfStream,
    Error,
    IncompatibleError,
    InvalidArgumentError,
    LimitError,
    MaxHeldError,
    NoGpuError,
    NoProducerError,
    OutOfResourcesError,
    ProducerLostError,
    ProtocolError,
    RefusedError,
    SystemCallError,
)
from cudaring._frame import Frame
from cudaring._packets import Packet, PacketConsumer, PacketProducer
from cudaring._pixels import Plane
from cudaring._producer import Producer
from cudaring._regions import RegionProducer
from cudaring._results import Region
from cudaring._slot import Slot
from cudaring._stats import ConsumerStats, PeerStats, ProducerStats, RingStats, query_stats

__version__: str = _native.version

__all__ = [
    "AddressError",
    "Batch",
    "Batcher",
    "ClosedError",
    "Consumer",
    "ConsumerStats",
    "CudaError",
    "EndOfStream",
    "Error",
    "Frame",
    "IncompatibleError",
    "InvalidArgumentError",
    "LimitError",
    "MaxHeldError",
    "NoGpuError",
    "NoProducerError",
    "OutOfResourcesError",
    "Packet",
    "PacketConsumer",
    "PacketProducer",
    "PeerStats",
    "Plane",
    "Producer",
    "ProducerLostError",
    "ProducerStats",
    "ProtocolError",
    "RefusedError",
    "Region",
    "RegionProducer",
    "RingStats",
    "Slot",
    "SystemCallError",
    "frame_at",
    "query_stats",
    "to_tensor",
]

# Tracebacks and help() should show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
