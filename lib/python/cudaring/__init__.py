"""Share CUDA video frames between processes, with no copy.

with cudaring.Consumer("/tmp/camera", delivery="latest") as ring:
    for frame in ring:
        luma = torch.from_dlpack(frame.planes[0])
"""

from cudaring import _native
from cudaring._consumer import Consumer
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
from cudaring._pixels import Plane
from cudaring._producer import Producer
from cudaring._slot import Slot
from cudaring._stats import ConsumerStats, PeerStats, ProducerStats, query_stats

__version__: str = _native.version

__all__ = [
    "AddressError",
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
    "PeerStats",
    "Plane",
    "Producer",
    "ProducerLostError",
    "ProducerStats",
    "ProtocolError",
    "RefusedError",
    "Slot",
    "SystemCallError",
    "query_stats",
]

# Tracebacks and help() should show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
