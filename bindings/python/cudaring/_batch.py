"""Converts frames into a model's input tensor."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from cudaring import _native, _streams
from cudaring._arguments import number
from cudaring._conversion import (
    DEFAULTS,
    Channels,
    Conversion,
    DType,
    Fit,
    Interpolation,
    OutTensor,
    PerChannel,
    TensorLayout,
)
from cudaring._detections import check_labels, gather
from cudaring._errors import ClosedError, InvalidArgumentError
from cudaring._frame import Frame
from cudaring._pixels import CPU, CUDA, as_array, is_export_to_host
from cudaring._results import Region

#: For x and for y: the scale and the offset from a row to its frame, and the bounds there.
_SourceMap = tuple[tuple[float, float, float, float], tuple[float, float, float, float]]


class Batch:
    """One compact tensor, with a row for each frame or region, for a framework's `from_dlpack`.

    The tensor's memory is not reused until the batch is released or deleted, every tensor made from
    it is deleted, and the GPU work on its streams has ended. Only the batch keeps the frames.
    """

    __slots__ = (
        "_addresses",
        "_device",
        "_frames",
        "_given",
        "_maps",
        "_native",
        "_sources",
        "_tensor",
        "dtype",
        "shape",
    )

    def __init__(
        self,
        native: _native.NativeBatch,
        tensor: _native.NativeTensor,
        given: Sequence[Frame] | None = None,
    ) -> None:
        self._native: _native.NativeBatch | None = native
        self._tensor: _native.NativeTensor | None = tensor
        self._given = given  # The frames of to_tensor. A Batcher's are in the native batch.
        self.shape, self.dtype, self._device = tensor.describe()
        # These are built lazily, so that making a batch runs no Python code for each camera.
        self._frames: tuple[Frame, ...] | None = None
        self._addresses: tuple[str, ...] | None = None
        self._sources: _native.BatchSources | None = None
        self._maps: list[_SourceMap] | None = None

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def memory(self) -> Literal["cuda", "host"]:
        return "host" if self._device < 0 else "cuda"

    @property
    def device(self) -> int | None:
        """The GPU's index, or None for host memory."""
        return None if self._device < 0 else self._device

    @property
    def frames(self) -> tuple[Frame, ...]:
        """The frame of each row. Raises ClosedError once the batch is released."""
        native = _unless_released(self._native)
        if self._frames is None and self._given is not None:
            self._frames = tuple(self._given[index] for index in native.frame_indices())
        elif self._frames is None:
            pairs = zip(native.frames(), self.addresses, strict=True)
            self._frames = tuple(
                Frame(frame, frame.layout(None), address, False) for frame, address in pairs
            )
        return self._frames

    @property
    def addresses(self) -> tuple[str, ...]:
        """The address of each row's ring."""
        if self._addresses is None and self._given is not None:
            self._addresses = tuple(frame._address for frame in self.frames)
        elif self._addresses is None:
            self._addresses = tuple(_unless_released(self._native).addresses())
        return self._addresses

    def to_source(self, row: int, boxes: Any) -> Any:
        """Maps boxes from a row's pixels back to its frame's, clipped to the frame or the region.

        Args:
            boxes: Rows of (x1, y1, x2, y2), as a list, or as a NumPy, PyTorch, CuPy or JAX array.
                Later columns, such as a score, are kept.

        Returns:
            A new list of tuples, or a new array of floats on the same device.

        Raises:
            InvalidArgumentError: There is no such row, or a box has under four numbers.
        """
        if not -len(self) <= operator.index(row) < len(self):
            raise InvalidArgumentError(f"There is no row {row} in a batch of {len(self)}")
        if self._maps is None:
            self._maps = self._get_sources().maps()
        source_map = self._maps[row]
        if hasattr(boxes, "shape"):
            return _map_array(source_map, boxes)
        return [_map_box(source_map, box) for box in boxes]

    def to_regions(
        self,
        rows: Any,
        *,
        labels: Sequence[str] | Mapping[int, str] | None = None,
        min_confidence: float = 0,
    ) -> list[list[Region]]:
        """Turns a model's detections into regions, in the pixels of their frames.

        It leaves out padding: a detection with a NaN, a negative class, or no area in the picture.

        Args:
            rows: For each row of the batch, its detections: (x1, y1, x2, y2, confidence, class),
                in the tensor's pixels, and perhaps a track id. Give one array of (N, K, 6 or 7),
                or a list of N arrays or lists. Arrays on a GPU take one download in all.
            labels: By class. A class that has none is labelled with its number.
            min_confidence: Detections below it are left out.

        Returns:
            A list for each frame. A batch of regions has several rows for a frame, or none.

        Raises:
            InvalidArgumentError: The shape is wrong, or a class or track id is not a whole number.
        """
        if labels is not None and not isinstance(labels, list):
            check_labels(labels)
        least = number("min_confidence", min_confidence)
        return self._get_sources().to_regions(*gather(rows), labels, least, Region)

    def _get_sources(self) -> _native.BatchSources:
        if self._sources is None:
            self._sources = _unless_released(self._native).sources()
        return self._sources

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._device < 0 else (CUDA, self._device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        tensor = _unless_released(self._tensor)
        handle, owner = _streams.DEFAULT if self._device < 0 else _streams.named(stream)
        to_host = dl_device is not None and is_export_to_host(self._device, dl_device, copy)
        if copy or to_host:
            tensor = tensor.copy(self._device >= 0 and not to_host, handle)
        return tensor.export(handle, owner, copy or to_host, max_version)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return as_array(self, self._device, dtype, copy)

    def read_on(self, stream: object) -> None:
        """Registers one more stream that uses the batch's tensors, as `Frame.read_on` does."""
        self.__dlpack__(stream=stream)

    def release(self) -> None:
        """Gives up the frames and this reference to the tensor. Tensors made from it stay valid.

        `shape`, `addresses`, `to_source`, `to_regions` and `RegionProducer.publish` keep working.
        """
        if self._native is not None:
            self._addresses, self._sources = self.addresses, self._get_sources()
        self._native = self._tensor = self._frames = self._given = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<cudaring.Batch {self.shape} {self.dtype} in {self.memory} memory>"


_Part = TypeVar("_Part")


def _unless_released(part: _Part | None) -> _Part:
    if part is None:
        raise ClosedError("The batch has been released")
    return part


def _map_box(source_map: _SourceMap, box: Any) -> tuple[float, ...]:
    if not hasattr(box, "__len__") or len(box) < 4:
        raise InvalidArgumentError(f"A box is {box!r}. Give a list of (x1, y1, x2, y2)")
    corners = (
        min(max(float(value) * scale + offset, low), high)
        for value, (scale, offset, low, high) in zip(box, source_map * 2, strict=False)
    )
    return (*corners, *box[4:])


def _map_array(source_map: _SourceMap, boxes: Any) -> Any:
    if tuple(boxes.shape) == (0,):  # What an array of an empty list looks like.
        boxes = boxes.reshape(0, 4)
    if not boxes.shape or boxes.shape[-1] < 4:
        raise InvalidArgumentError(
            f"The boxes have the shape {tuple(boxes.shape)}. Give rows of (x1, y1, x2, y2)"
        )
    # A 16-bit float is too coarse for the pixel coordinates of a large frame.
    if str(boxes.dtype).endswith("float16"):
        boxes = boxes.float() if hasattr(boxes, "float") else boxes.astype("float32")
    result = boxes * 1.0
    for axis, (scale, offset, low, high) in enumerate(source_map):
        columns = ..., slice(axis, 4, 2)
        mapped = (result[columns] * scale + offset).clip(low, high)
        if hasattr(result, "at"):  # JAX's arrays cannot be written.
            result = result.at[columns].set(mapped)
        else:
            result[columns] = mapped
    return result


def to_tensor(
    frames: Frame | Iterable[Frame],
    size: tuple[int, int],
    *,
    fit: Fit = DEFAULTS["fit"],
    fill: float = DEFAULTS["fill"],
    dtype: DType = DEFAULTS["dtype"],
    layout: TensorLayout = DEFAULTS["layout"],
    channels: Channels = DEFAULTS["channels"],
    scale: float = DEFAULTS["scale"],
    mean: PerChannel = 0,
    std: PerChannel = 1,
    interpolation: Interpolation = DEFAULTS["interpolation"],
    colorimetry: str | None = None,
    regions: Iterable[Iterable[Region]] | None = None,
    out: Any = None,
) -> Batch:
    """Converts, scales and normalizes frames of any sizes and formats into one tensor.

    On a GPU it only enqueues one kernel. The batch is on the device of `out`, or else on the GPU if
    any frame is.

    Args:
        size: Each row's (width, height).
        fit: "letterbox" centres the picture in a border, "stretch" distorts it, "crop" cuts its
            edges off.
        fill: The border, from 0 to 255.
        scale, mean, std: A value from 0 to 255 becomes (value * scale - mean) / std.
        interpolation: "linear" is OpenCV's, and "antialias" is torchvision's bilinear.
        colorimetry: A name such as "bt601", which overrides the caps of YUV frames.
        regions: A list for each frame. The batch then has a row for each region, clipped to its
            frame.
        out: A contiguous tensor to write, on its framework's current stream. Spare rows get the
            border.

    Raises:
        InvalidArgumentError, LimitError: They name the option, frame or region. Nothing was
            written.
        ClosedError: A frame has been released.
    """
    conversion = Conversion(
        size, fit, fill, dtype, layout, channels, scale, mean, std, interpolation, colorimetry
    )
    given = (frames,) if isinstance(frames, Frame) else tuple(frames)
    for frame in given:
        if not isinstance(frame, Frame):
            raise TypeError(f"to_tensor takes Frames, not a {type(frame).__name__}")
    natives = [frame._source.get() for frame in given]
    lists = [] if regions is None else _region_lists(regions, len(given))
    if out is None:
        native = _native.to_tensor(natives, conversion.native, lists, None)
        return Batch(native, native.tensor(None), given)

    target = OutTensor(out, conversion)
    stream = target.stream()
    if stream.owner is not None:
        for frame in given:
            frame._source.open(stream)  # The frame's release needs the stream to exist.
    native = _native.to_tensor(natives, conversion.native, lists, target.on(stream))
    return Batch(native, target.tensor_of(native, stream), given)


def _region_lists(regions: Iterable[Iterable[Region]], frame_count: int) -> list[list[Region]]:
    lists = [list(each) for each in regions]
    if any(not isinstance(region, Region) for each in lists for region in each):
        raise TypeError("regions has to be a list of cudaring.Region for each frame")
    if len(lists) != frame_count:
        raise InvalidArgumentError(
            f"There are {len(lists)} lists of regions for {frame_count} frames. "
            "Give one list for each frame"
        )
    return lists
