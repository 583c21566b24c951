"""CUDA streams, as DLPack and the frameworks name them."""

import sys
from typing import Any, NamedTuple

from cudaring._errors import InvalidArgumentError

PER_THREAD_HANDLE = 2


class Stream(NamedTuple):
    #: A CUstream. The legacy default stream is always 0.
    handle: int
    #: Destroys the stream when it goes, so it is kept for as long as the handle is.
    owner: object = None

    @property
    def for_dlpack(self) -> int:
        return self.handle or 1


DEFAULT = Stream(0)


def named(stream: Any) -> Stream:
    """From DLPack's `stream` argument, or from a framework's stream object."""
    owner = None
    if stream is not None and not isinstance(stream, int):
        owner, stream = stream, _handle_of(stream)
    # -1 asks for no wait. One on the default stream holds up nothing that the caller named.
    if stream in (None, -1, 0, 1):
        return DEFAULT
    if not 0 < stream < 2**64:
        raise InvalidArgumentError(f"{stream} is not a CUDA stream")
    # DLPack gives only a number. PyTorch never destroys its streams, but CuPy does.
    if owner is None and (cuda := sys.modules.get("cupy.cuda")):
        current = cuda.get_current_stream()
        owner = current if current.ptr == stream else None
    return Stream(stream, owner)


def current_for(tensor: Any) -> Stream | None:
    """The stream that the framework of a GPU tensor is using, if it is one that we know."""
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor):
        return named(torch.cuda.current_stream(tensor.device))
    if (cupy := sys.modules.get("cupy")) and isinstance(tensor, cupy.ndarray):
        with tensor.device:
            return named(cupy.cuda.get_current_stream())
    return None


def _handle_of(stream: Any) -> int:
    for attribute in "cuda_stream", "ptr":
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"A {type(stream).__name__} is not a CUDA stream")
