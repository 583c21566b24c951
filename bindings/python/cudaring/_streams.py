"""CUDA streams, as DLPack and the frameworks name them."""

import contextlib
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
    # -1 asks for no wait. Waiting on the default stream instead delays no stream the caller named.
    if stream in (1, None, -1, 0):
        return DEFAULT
    if not 0 < stream < 2**64:
        raise InvalidArgumentError(f"{stream} is not a CUDA stream")
    # DLPack gives only a number. PyTorch never destroys its streams, but CuPy does.
    if owner is None and (cuda := sys.modules.get("cupy.cuda")):
        current = cuda.get_current_stream()
        owner = current if current.ptr == stream else None
    return Stream(stream, owner)


def framework_of(tensor: Any, name: str, tensor_type: str) -> Any:
    """The module `name`, if it is already imported and the tensor belongs to it. Else None."""
    module = sys.modules.get(name)
    return module if module and isinstance(tensor, getattr(module, tensor_type)) else None


def current_for(tensor: Any) -> Stream | None:
    """The stream that the framework of a GPU tensor is using, if it is one that we know."""
    if torch := framework_of(tensor, "torch", "Tensor"):
        return named(torch.cuda.current_stream(tensor.device))
    if cupy := framework_of(tensor, "cupy", "ndarray"):
        with tensor.device:
            return named(cupy.cuda.get_current_stream())
    return None


def on_device_of(tensor: Any) -> Any:
    """A context in which the GPU tensor's device is its framework's current one."""
    if torch := framework_of(tensor, "torch", "Tensor"):
        return torch.cuda.device(tensor.device)
    return tensor.device if framework_of(tensor, "cupy", "ndarray") else contextlib.nullcontext()


def is_capturing(tensor: Any) -> bool:
    """Whether new work on the GPU tensor would be recorded in a graph, and not run."""
    with on_device_of(tensor):
        if torch := framework_of(tensor, "torch", "Tensor"):
            return bool(torch.cuda.is_current_stream_capturing())
        cupy = framework_of(tensor, "cupy", "ndarray")
        return bool(cupy and cupy.cuda.get_current_stream().is_capturing())


def export(tensor: Any, stream: Stream | None) -> object:
    """A DLPack capsule of the tensor, ready for use on `stream`. None is for host memory."""
    if stream is None:
        return _capsule(tensor)
    torch = framework_of(tensor, "torch", "Tensor")
    if torch and named(torch.cuda.current_stream(tensor.device)).handle == stream.handle:
        # There is nothing to order, and so no need to change the current device either.
        return torch.utils.dlpack.to_dlpack(tensor)
    with on_device_of(tensor):
        return _capsule(tensor, stream=stream.for_dlpack)


def _capsule(tensor: Any, **options: int) -> object:
    try:
        return tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # It predates DLPack 1.0.
        return tensor.__dlpack__(**options)


def _handle_of(stream: Any) -> int:
    for attribute in "cuda_stream", "ptr":
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"A {type(stream).__name__} is not a CUDA stream")
