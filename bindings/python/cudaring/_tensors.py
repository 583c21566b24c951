"""Reads a framework's tensors for a producer to copy: as a picture's planes, or as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from cudaring import _native, _streams
from cudaring._arguments import whole
from cudaring._batch import Batch
from cudaring._conversion import CUDA_HOST, CUDA_MANAGED
from cudaring._errors import InvalidArgumentError
from cudaring._frame import Frame
from cudaring._pixels import CPU, CUDA, Geometry, Plane, is_compact, plane_geometries

#: The format that a tensor is taken to have, by its type, its planes and its channels.
_IMPLIED_FORMATS = {
    (f"uint{8 * planes[0][0]}", len(planes), planes[0][1]): name
    for name in _native.implied_formats
    for planes in [_native.samples_of(name)]
}


class Tensor(Protocol):
    """Anything that exports through DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


@dataclass(frozen=True)
class _Array:
    owner: _native.Imported
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    dtype: str
    sample_bytes: int

    def __getitem__(self, index: int) -> "_Array":
        address = self.address + index * self.strides[0]
        return replace(self, address=address, shape=self.shape[1:], strides=self.strides[1:])

    @property
    def row_bytes(self) -> int:
        channels = self.shape[2] if len(self.shape) == 3 else 1
        return self.shape[1] * channels * self.sample_bytes

    def has_plain_rows(self) -> bool:
        step = self.sample_bytes
        for size, stride in zip(self.shape[:0:-1], self.strides[:0:-1], strict=True):
            if size > 1 and stride != step:
                return False
            step *= size
        return self.shape[0] == 1 or self.strides[0] >= step


class TensorSource:
    """A tensor of any type and shape, ready to be copied into a slot as it is."""

    def __init__(self, tensor: Tensor, ring_device: int) -> None:
        if not hasattr(tensor, "__dlpack_device__"):
            raise TypeError(f"A {type(tensor).__name__} is not a tensor that supports DLPack")
        self.made_from = _origins_of([tensor])
        if isinstance(tensor, Frame):
            tensor._source.get().finish_writes()
        # PyTorch conjugates and negates lazily, by a flag that DLPack does not carry.
        for resolve in "resolve_conj", "resolve_neg":
            tensor = getattr(tensor, resolve)() if hasattr(tensor, resolve) else tensor
        on_gpu = is_on_gpu(tensor, ring_device)
        own_stream = _streams.current_for(tensor) if on_gpu else None
        self.needs_wait = own_stream is None and not _stays_unchanged(tensor)  # See CopySource.
        self.stream = (own_stream or _streams.DEFAULT) if on_gpu else None

        self.reason = "batch" if isinstance(tensor, Batch) else "tensor"
        self.owner = _native.Imported(_streams.export(tensor, self.stream))
        address, shape, strides, dtype, _ = self.owner.describe()
        self.layout, self.caps = _native.describe_tensor(shape, dtype)
        if not is_compact(shape, strides):
            self.reason = "strided tensor"
            self.owner = _native.Imported(_streams.export(_contiguous(tensor, on_gpu), self.stream))
            address, shape, strides, *_ = self.owner.describe()
        if not is_compact(shape, strides):
            raise InvalidArgumentError("The tensor is not contiguous. Publish a copy")
        self.is_empty = 0 in shape
        self.planes = [(address + offset, stride) for offset, stride, *_ in self.layout.planes]


class CopySource:
    """Tensors that have been checked, and are ready to be copied into a slot."""

    def __init__(self, pixels: Tensor | Sequence[Tensor], format: str, ring_device: int) -> None:
        tensors = list(pixels) if isinstance(pixels, Sequence) else [pixels]
        if not tensors or not all(hasattr(tensor, "__dlpack_device__") for tensor in tensors):
            raise TypeError(
                f"A {type(pixels).__name__} cannot be published. Give a Slot, a tensor that "
                "supports DLPack, or a list of one tensor for each plane"
            )
        self.made_from = _origins_of(tensors)
        on_gpu = {is_on_gpu(tensor, ring_device) for tensor in tensors}
        if len(on_gpu) > 1:
            raise InvalidArgumentError("Some planes are on the GPU and some in host memory")

        # On the framework's own stream, the copy runs before whatever is done to the tensor next.
        # On any other stream, `publish` has to wait for the copy to ensure that.
        alike = len({type(tensor) for tensor in tensors}) == 1
        own_stream = _streams.current_for(tensors[0]) if True in on_gpu and alike else None
        self.needs_wait = own_stream is None
        self.stream = (own_stream or _streams.DEFAULT) if True in on_gpu else None

        self.reason = "tensor"
        self.layout, self._arrays = self._read(tensors, format, ring_device)
        if not all(array.has_plain_rows() for array in self._arrays):
            self.reason = "strided tensor"
            tensors = [_contiguous(tensor, True in on_gpu) for tensor in tensors]
            self.layout, self._arrays = self._read(tensors, self.layout.format, ring_device)
        if not all(array.has_plain_rows() for array in self._arrays):
            raise InvalidArgumentError("The tensor's rows are not contiguous. Publish a copy")

    @property
    def owner(self) -> object:
        """What has to stay alive until the copy has run."""
        return self._arrays

    @property
    def planes(self) -> list[tuple[int, int]]:
        """The address and the stride of each plane."""
        return [(array.address, max(array.strides[0], array.row_bytes)) for array in self._arrays]

    def _read(
        self, tensors: list[Tensor], format: str, ring_device: int
    ) -> tuple[_native.Layout, list[_Array]]:
        arrays = [_import(tensor, self.stream) for tensor in tensors]
        format = format or _guess_format(arrays)
        samples = _native.samples_of(format)
        if len(samples) > 1 and len(arrays) == 1 and arrays[0].shape[:-2] == (len(samples),):
            arrays = [arrays[0][index] for index in range(len(samples))]

        height, columns = arrays[0].shape[:2]
        width = columns << samples[0][2] if samples else columns
        layout = _native.Layout(
            format, whole("the width", width), whole("the height", height), ring_device >= 0
        )
        _check_planes(layout, arrays)
        return layout, arrays


def _origins_of(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    """The origins of the received frames behind these tensors, which may yet turn out torn."""
    origins = []
    for tensor in tensors:
        if isinstance(tensor, Frame | Plane) and (frame := tensor._source.frame):
            origins.append(frame.origin())
        elif isinstance(tensor, Batch) and tensor._tensor:
            origins += tensor._tensor.made_from()
    return origins


def _stays_unchanged(tensor: Tensor) -> bool:
    """Whether this is a cudaring Frame or Batch that nothing overwrites while a stream reads it."""
    if isinstance(tensor, Batch):
        return tensor._tensor is not None and not tensor._tensor.is_out()
    return isinstance(tensor, Frame) and not tensor.writable


def is_on_gpu(tensor: Tensor, ring_device: int) -> bool:
    kind, device = tensor.__dlpack_device__()
    if kind in (CPU, CUDA_HOST):
        return False
    if kind not in (CUDA, CUDA_MANAGED):
        raise InvalidArgumentError(f"The tensor is on a DLPack device of type {kind}, not on CUDA")
    if ring_device < 0 or (kind == CUDA and device != ring_device):
        ring = "in host memory" if ring_device < 0 else f"on GPU {ring_device}"
        raise InvalidArgumentError(f"The tensor is on GPU {device} and the ring {ring}. Move it")
    return True


def _import(tensor: Tensor, stream: _streams.Stream | None) -> _Array:
    owner = _native.Imported(_streams.export(tensor, stream))
    address, shape, strides, dtype, bits = owner.describe()
    if len(shape) not in (2, 3):
        raise InvalidArgumentError(f"A tensor of shape {tuple(shape)} is not an image or a plane")
    size = bits // 8
    return _Array(owner, address, tuple(shape), tuple(n * size for n in strides), dtype, size)


def _contiguous(tensor: Any, on_gpu: bool) -> Any:
    if on_gpu and _streams.is_capturing(tensor):
        raise InvalidArgumentError(
            "The tensor's rows are not contiguous, and cannot be made so during a graph capture"
        )
    for method in "contiguous", "copy":  # PyTorch's, then NumPy's and CuPy's.
        if hasattr(tensor, method):
            return getattr(tensor, method)()
    return tensor


def _guess_format(arrays: list[_Array]) -> str:
    if len(arrays) > 1:
        raise InvalidArgumentError('A list of planes needs a format, such as format="NV12"')
    shape, dtype = arrays[0].shape, arrays[0].dtype
    as_packed, as_planar = (dtype, 1, shape[2] if len(shape) == 3 else 1), (dtype, shape[0], 1)
    if format := _IMPLIED_FORMATS.get(as_packed) or (
        shape[0] > 1 and _IMPLIED_FORMATS.get(as_planar)
    ):
        return format
    raise InvalidArgumentError(
        f"No pixel format is implied by a {dtype} tensor of shape {shape}. Convert it to uint8 of "
        "shape (H, W), (H, W, 3), (H, W, 4) or (3, H, W), or name its format. "
        "publish_tensor takes any tensor"
    )


def _check_planes(layout: _native.Layout, arrays: list[_Array]) -> None:
    def fits(array: _Array, wanted: Geometry) -> bool:
        bits = 8 * wanted.sample_bytes
        # Frameworks do little arithmetic on wide unsigned types, so signed ones stand in.
        types = ("uint8",) if bits == 8 else (f"uint{bits}", f"int{bits}")
        return array.dtype in types and array.shape in (wanted.shape, (*wanted.shape, 1))

    wanted = plane_geometries(layout)
    if len(arrays) != len(wanted) or not all(map(fits, arrays, wanted)):
        needs = ", ".join(f"uint{8 * plane.sample_bytes} {plane.shape}" for plane in wanted)
        given = ", ".join(f"{array.dtype} {array.shape}" for array in arrays)
        raise InvalidArgumentError(
            f"{layout.format} at {layout.width}x{layout.height} is made of {needs}, not of {given}"
        )
