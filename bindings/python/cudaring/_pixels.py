"""Shows the pixels of a frame or a slot as tensors, through DLPack."""

import functools
import itertools
import math
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, Literal, NamedTuple, Protocol

from cudaring import _native, _streams

CPU, CUDA = 1, 2  # DLPack's device types

_DLPACK_ALIGNMENT = 256


class Geometry(NamedTuple):
    """Where a tensor lies in a slot."""

    offset: int  # In bytes.
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In samples.
    sample_bytes: int
    dtype: str | None = None  # Of a tensor. A picture's samples are unsigned.


def _compact_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_compact(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements lie end to end in row-major order. `strides` are in elements."""
    axes = zip(shape, strides, _compact_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or stride == wanted for size, stride, wanted in axes)


def tensor_geometry(layout: _native.Layout, caps: str) -> Geometry | None:
    """None for a picture."""
    if (found := _native.tensor_in(layout, caps)) is None:
        return None
    shape, dtype = found
    return Geometry(0, tuple(shape), _compact_strides(shape), 0, dtype)


#: Memory that is ready for use on some stream: an owner that keeps it valid, its address, and
#: whether it may be written. It is a plain tuple, which is much quicker to make than a named one.
Access = tuple[object, int, bool]


class Source(Protocol):
    """The state that a frame or a slot shares with its planes. A reference from a plane to the
    frame would be a cycle, and the slot would stay held until the next garbage collection."""

    device: int  # -1 for host memory.
    frame: _native.NativeFrame | None  # None for a slot, and once it is released.
    private: bool  # Whether that frame is a copy, which may be written.

    def open(self, stream: _streams.Stream) -> Access: ...
    def copy(self, layout: _native.Layout, on_gpu: bool, stream: _streams.Stream) -> Access: ...


# Cached by identity. A consumer's frames share one Layout object until the layout changes.
@functools.lru_cache(maxsize=256)
def plane_geometries(layout: _native.Layout) -> tuple[Geometry, ...]:
    planes = layout.planes
    samples = _native.samples_of(layout.format)
    if len(samples) != len(planes):
        samples = [(1, 1, 0)] * len(planes)
    result = []
    # The shapes come from the planes, which have been checked against the slot's size. A plane that
    # does not match its format is exposed as rows of bytes.
    for (offset, stride, row_bytes, rows), (size, channels, _) in zip(planes, samples, strict=True):
        if offset % size or stride % size or row_bytes % (size * channels):
            size = channels = 1
        shape = rows, row_bytes // (size * channels), channels
        strides = stride // size, channels, 1
        rank = 2 if channels == 1 else 3
        result.append(Geometry(offset, shape[:rank], strides[:rank], size))
    return tuple(result)


@functools.lru_cache(maxsize=256)
def _whole_geometry(layout: _native.Layout) -> Geometry | None:
    """All planes as one tensor, if they are alike and evenly spaced."""
    planes = plane_geometries(layout)
    first = planes[0]
    if len(planes) == 1:
        return first
    step = planes[1].offset - first.offset
    if step <= 0 or any(
        after != before._replace(offset=before.offset + step)
        for before, after in itertools.pairwise(planes)
    ):
        return None
    return first._replace(
        shape=(len(planes), *first.shape), strides=(step // first.sample_bytes, *first.strides)
    )


def is_export_to_host(device: int, dl_device: tuple[int, int], copy: bool | None) -> bool:
    """Whether `__dlpack__` is asked for a move from a GPU to the host. It refuses any other."""
    if tuple(dl_device) == ((CPU, 0) if device < 0 else (CUDA, device)):
        return False
    where = "in host memory" if device < 0 else f"on GPU {device}"
    if tuple(dl_device) != (CPU, 0):
        raise BufferError(f"The pixels are {where}. Import them there, then move the tensor")
    if copy is False:
        raise BufferError(f"The pixels are {where}, so host memory takes a copy")
    return True


def as_array(exporter: Any, device: int, dtype: Any, copy: bool | None) -> Any:
    """The body of an `__array__`. Only NumPy calls that, so importing it here costs nothing."""
    import numpy

    if device >= 0:
        raise TypeError(
            f"The pixels are on GPU {device}, and NumPy would copy them unasked. "
            'Use numpy.from_dlpack(pixels, device="cpu")'
        )
    pixels = numpy.from_dlpack(exporter)
    return numpy.array(pixels, dtype, copy=True) if copy else numpy.asarray(pixels, dtype)


def _is_jax(caller: FrameType) -> bool:
    return str(caller.f_globals.get("__name__")).startswith("jax.")


class _Exporter:
    __slots__ = ("_layout", "_source")

    _layout: _native.Layout
    _source: Source

    def _geometry(self) -> Geometry:
        """Where the tensor lies in the slot."""
        raise NotImplementedError

    def _compact(self) -> tuple[_native.Layout, Geometry]:
        """The layout of a copy with no padding, and where the tensor lies in that."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape from `from_dlpack`. A plane's is (rows, columns), then interleaved channels."""
        return self._geometry().shape

    @property
    def dtype(self) -> str:
        """The type of an element. A picture's is "uint8", "uint16" or "uint32"."""
        geometry = self._geometry()
        return geometry.dtype or f"uint{8 * geometry.sample_bytes}"

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._source.device
        return (CPU, 0) if device < 0 else (CUDA, device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        source = self._source
        # Fast path for the usual case: a frame, with no copy, on the default stream.
        if (
            source.frame
            and copy is None
            and dl_device is None
            and max_version
            and (stream is None or stream == 1)
        ):
            return source.frame.export(self._geometry(), source.private, max_version)

        device = source.device
        named = _streams.DEFAULT if device < 0 else _streams.named(stream)
        if dl_device is not None and is_export_to_host(device, dl_device, copy):
            device, copy = -1, True
        if copy is None and max_version is None and _is_jax(sys._getframe(1)):
            # JAX takes no padded rows, and does not pass its own `copy` argument on.
            copy = not is_compact(self.shape, self._geometry().strides)
        if copy:
            layout, geometry = self._compact()
            owner, address, writable = source.copy(layout, device >= 0, named)
        else:
            geometry = self._geometry()
            owner, address, writable = source.open(named)
        return _native.make_capsule(
            owner, address, geometry, device, writable, bool(copy), max_version
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return as_array(self, self._source.device, dtype, copy)


class Plane(_Exporter):
    """One plane of a Frame or a Slot. Pass it to a framework's `from_dlpack`."""

    __slots__ = ("_place",)

    def __init__(self, source: Source, layout: _native.Layout, place: Geometry) -> None:
        self._source = source
        self._layout = layout
        self._place = place

    def _compact(self) -> tuple[_native.Layout, Geometry]:
        layout = self._layout.compact(_DLPACK_ALIGNMENT)
        index = plane_geometries(self._layout).index(self._place)
        return layout, plane_geometries(layout)[index]

    def _geometry(self) -> Geometry:
        return self._place

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return tuple(stride * self._place.sample_bytes for stride in self._place.strides)

    def __repr__(self) -> str:
        return f"<cudaring.Plane {self.shape} {self.dtype}>"


class Pixels(_Exporter):
    """What Frame and Slot have in common."""

    __slots__ = ("_planes", "_tensor", "format", "height", "width")

    _planes: tuple[Plane, ...] | None  # None until they are asked for.
    _tensor: Geometry | None  # None for a picture.
    format: str
    width: int
    height: int

    @property
    def memory(self) -> Literal["cuda", "host"]:
        return "host" if self._source.device < 0 else "cuda"

    @property
    def device(self) -> int | None:
        """The GPU's index, or None for host memory."""
        return None if self._source.device < 0 else self._source.device

    @property
    def planes(self) -> tuple[Plane, ...]:
        """The picture's planes. Empty for a frame that holds a tensor."""
        if self._planes is None:
            places = () if self._tensor else plane_geometries(self._layout)
            self._planes = tuple([Plane(self._source, self._layout, place) for place in places])
        return self._planes

    def _geometry(self) -> Geometry:
        return self._tensor or self._whole(self._layout)

    def _compact(self) -> tuple[_native.Layout, Geometry]:
        layout = self._layout.compact(1)
        return layout, self._tensor or self._whole(layout)

    def _summary(self) -> str:
        if self._tensor:
            return f"{self.dtype} {self.shape} in {self.memory} memory"
        return f"{self.format} {self.width}x{self.height} in {self.memory} memory"

    def _whole(self, layout: _native.Layout) -> Geometry:
        geometry = _whole_geometry(layout)
        if geometry is None:
            raise BufferError(
                f"The planes of this {self.format} frame do not make one tensor. Use .planes[0] "
                "and so on, or convert it with cudaring.to_tensor"
            )
        return geometry
