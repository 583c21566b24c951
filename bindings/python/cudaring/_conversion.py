"""The options that `to_tensor` and `Batcher` share, in the form that the native module takes."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal

from cudaring import _native, _streams
from cudaring._arguments import number, text, whole
from cudaring._errors import InvalidArgumentError
from cudaring._pixels import CPU, CUDA, is_compact

Fit = Literal["letterbox", "stretch", "crop"]
DType = Literal["float32", "float16", "bfloat16", "uint8"]
TensorLayout = Literal["NCHW", "NHWC"]
Channels = Literal["RGB", "BGR", "GRAY"]
Interpolation = Literal["linear", "nearest", "antialias"]
PerChannel = float | Sequence[float]

DEFAULTS = _native.batch_defaults

CUDA_HOST, CUDA_MANAGED = 3, 13  # DLPack's other device types that CUDA has


def dtype_name(dtype: object) -> str:
    """The name of a dtype given as a string or a framework's type, such as torch.float16."""
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")


class Conversion:
    """What each row of a batch looks like. The library checks the values."""

    def __init__(
        self,
        size: tuple[int, int],
        fit: Fit,
        fill: float,
        dtype: DType,
        layout: TensorLayout,
        channels: Channels,
        scale: float,
        mean: PerChannel,
        std: PerChannel,
        interpolation: Interpolation,
        colorimetry: str | None,
    ) -> None:
        try:
            width, height = size
        except (TypeError, ValueError):
            raise InvalidArgumentError(f"size is {size!r}. Give (width, height)") from None
        width, height = whole("size's width", width), whole("size's height", height)
        count = 1 if channels == "GRAY" else 3
        self.row_shape = (height, width, count) if layout == "NHWC" else (count, height, width)
        self.dtype = dtype_name(dtype)
        self.native = _native.TensorOptions(
            width,
            height,
            text("fit", fit),
            number("fill", fill),
            self.dtype,
            text("layout", layout),
            text("channels", channels),
            number("scale", scale),
            _per_channel("mean", mean, count),
            _per_channel("std", std, count),
            text("interpolation", interpolation),
            text("colorimetry", colorimetry),
        )


def _per_channel(name: str, values: Any, count: int) -> list[float]:
    if isinstance(values, int | float | numbers.Real) or getattr(values, "ndim", None) == 0:
        return [float(values)] * 3
    if not hasattr(values, "__len__") or len(values) not in (1, count):
        raise InvalidArgumentError(
            f"{name} is {values!r}. Give one number, or one for each of the {count} channels"
        )
    return ([number(name, value) for value in values] * 3)[:3]


class OutTensor:
    """The caller's own tensor, checked to be one that the batch can be written to."""

    def __init__(self, tensor: Any, conversion: Conversion) -> None:
        if not hasattr(tensor, "__dlpack_device__"):
            raise TypeError(
                f"`out` is a {type(tensor).__name__}. Give a tensor that supports DLPack"
            )
        kind, index = tensor.__dlpack_device__()
        if kind not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
            raise InvalidArgumentError(f"`out` is on a DLPack device of type {kind}, not on CUDA")
        self._tensor = tensor
        self.device: int = index if kind in (CUDA, CUDA_MANAGED) else -1
        try:
            self._imported = _native.Writable(
                _streams.export(tensor, None if self.device < 0 else self.stream())
            )
        except (TypeError, BufferError) as error:
            raise InvalidArgumentError(
                "`out` is read-only, or cannot be exported as it is"
            ) from error

        self._address, shape, strides, dtype, _ = self._imported.describe()
        if tuple(shape[1:]) != conversion.row_shape or dtype != conversion.dtype:
            wanted = ", ".join(map(str, conversion.row_shape))
            raise InvalidArgumentError(
                f"`out` is {dtype} {tuple(shape)}, "
                f"and the batch is {conversion.dtype} (N, {wanted})"
            )
        if not is_compact(shape, strides):
            raise InvalidArgumentError(f"`out` is not contiguous: its strides are {tuple(strides)}")
        self.rows = shape[0]

    def stream(self) -> _streams.Stream:
        """The current stream of the tensor's framework."""
        return (self.device >= 0 and _streams.current_for(self._tensor)) or _streams.DEFAULT

    def on(self, stream: _streams.Stream) -> tuple[int, int, int, int]:
        """The `out` argument for the native module, to write on `stream`."""
        return self._address, self.rows, self.device, stream.handle

    def tensor_of(
        self, batch: _native.NativeBatch, stream: _streams.Stream
    ) -> _native.NativeTensor:
        """The batch's tensor. It keeps `out` and the stream alive until the kernel has ended."""
        tensor = batch.tensor(self)
        if self.device >= 0:
            tensor.export(stream.handle, (self, stream), False, None)
        return tensor


def host_picture(frame: _native.NativeFrame, width: int, height: int, channels: Channels) -> Any:
    """The frame at its own size, as a NumPy array."""
    import numpy

    conversion = Conversion(
        (width, height), "stretch", 0, "uint8", "NHWC", channels, 1, 0, 1, "linear", None
    )
    tensor = _native.to_tensor([frame], conversion.native, [], None).tensor(None)
    if frame.device() >= 0:
        tensor = tensor.copy(False, 0)
    pixels = numpy.from_dlpack(_OnHost(tensor))[0]
    return pixels[..., 0] if channels == "GRAY" else pixels


class _OnHost:
    def __init__(self, tensor: _native.NativeTensor) -> None:
        self._tensor = tensor

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: object) -> Any:
        return self._tensor.export(0, None, False, max_version)
