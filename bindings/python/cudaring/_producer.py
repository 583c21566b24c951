"""The writing end of a ring."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from cudaring import _native
from cudaring._arguments import Address, choice, offset_or_unknown, text, time_or_unknown, whole
from cudaring._conversion import dtype_name
from cudaring._errors import InvalidArgumentError
from cudaring._frame import Frame
from cudaring._results import Region, make_metadata, origin_fields, plain_regions
from cudaring._slot import Slot
from cudaring._tensors import CopySource, Tensor, TensorSource, is_on_gpu
from cudaring._writing_end import WritingEnd

Memory = Literal["auto", "cuda", "host"]
SyncMode = Literal["timeline", "event", "stream"]
Demand = Literal["nothing", "keyframes", "all"]

_DEMANDS: tuple[Demand, ...] = get_args(Demand)
_DEFAULTS = _native.producer_defaults


class Producer(WritingEnd):
    """Listens at `address`, and publishes frames to whoever connects.

    Any call that uses the GPU or the system may raise CudaError, SystemCallError or
    OutOfResourcesError. A `timeout` is in seconds: 0 polls, and None is for ever. Leaving a `with`
    block closes the producer, or aborts it after an exception that is not Ctrl-C or a clean exit.

    Args:
        address: The path of the socket. Missing folders are made.
        memory: Where the slots are. "auto" is "cuda" where there is a GPU, else "host".
        sync_mode: How consumers learn that the GPU has written a frame.
        max_slots: The most frames alive at once, from 10 to 4096.
        allow_lossless: Whether to admit lossless consumers, which can make `publish` wait.
        permissions: The mode of the socket, such as 0o660.
        device: The index of the GPU.
        on_demand: For a producer that makes only the frames that `demand` asks for. Each time that
            rises, it should publish its present picture. Capture times have to increase otherwise.

    Raises:
        AddressError: The address is in use, is not a socket, or cannot be written.
        InvalidArgumentError, LimitError: An option is out of its range.
        NoGpuError: The ring is to be on a GPU that is missing, or cannot share memory.
    """

    _core: _native.NativeProducer

    def __init__(
        self,
        address: Address = _DEFAULTS["address"],
        *,
        memory: Memory = _DEFAULTS["memory"],
        sync_mode: SyncMode = _DEFAULTS["sync_mode"],
        max_slots: int = _DEFAULTS["max_slots"],
        allow_lossless: bool = _DEFAULTS["allow_lossless"],
        permissions: int = _DEFAULTS["permissions"],
        device: int = _DEFAULTS["device"],
        on_demand: bool = _DEFAULTS["on_demand"],
    ) -> None:
        options: dict[str, object] = {
            "memory": choice("memory", memory, get_args(Memory)),
            "sync_mode": choice("sync_mode", sync_mode, get_args(SyncMode)),
            "max_slots": whole("max_slots", max_slots),
            "allow_lossless": bool(allow_lossless),
            "permissions": whole("permissions", permissions),
            "device": whole("device", device),
            "on_demand": bool(on_demand),
        }
        super().__init__(address, _native.NativeProducer(os.fsencode(address), options))
        self._device = self._core.device()

    @property
    def memory(self) -> Literal["cuda", "host"]:
        """Where the slots are."""
        return "host" if self._device < 0 else "cuda"

    @property
    def demand(self) -> Demand:
        """What the consumers want. It is always "all" without `on_demand`."""
        return _DEMANDS[self._core.demand()]

    def count_undemanded(self, capture_time_ns: int) -> None:
        """Counts a frame that comes while `demand` is not "all", so stats show a live source."""
        self._core.count_undemanded(time_or_unknown("capture_time_ns", capture_time_ns))

    def acquire(self, format: str, width: int, height: int) -> Slot:
        """Returns a slot to fill in place and then publish. It waits for no consumer.

        Args:
            format: GStreamer's name for the pixel format, such as NV12 or RGB.
            width, height: In pixels.

        Raises:
            InvalidArgumentError: The format is unknown, or the width or height is under 1.
            LimitError: The width or height is over 16384.
            OutOfResourcesError: Memory is short, or too many slots are still referenced.
            ClosedError: The producer is closed.
        """
        layout = _native.Layout(
            text("format", format),
            whole("width", width),
            whole("height", height),
            self._device >= 0,
        )
        return Slot(self._core, layout)

    def acquire_tensor(self, shape: Sequence[int], dtype: object) -> Slot:
        """Like `acquire`, for a compact tensor of up to 8 dimensions and 4 GiB.

        Args:
            dtype: A name such as "float16" or "bool", or NumPy's or PyTorch's own type.
        """
        sizes = [whole("A dimension", size, 2**63 - 1) for size in shape]
        return Slot(self._core, *_native.describe_tensor(sizes, dtype_name(dtype)))

    def publish_tensor(
        self,
        tensor: Tensor,
        *,
        pts_ns: int | None = None,
        duration_ns: int | None = None,
        capture_time_ns: int | None = None,
        offset: int | None = None,
        metadata: bytes = b"",
        regions: Iterable[Region] | None = None,
        origin: tuple[int, int] | None = None,
        timeout: float | None = None,
    ) -> bool:
        """Like `publish`, for a tensor of any type and shape, or a Batch. It costs one copy."""
        source = TensorSource(tensor, self._device)
        description = _describe(
            pts_ns,
            duration_ns,
            capture_time_ns,
            offset,
            origin_fields(origin),
            source.caps,
            metadata,
            regions,
        )
        if source.is_empty:
            return self._publish_slot(Slot(self._core, source.layout), description, timeout)
        return self._publish_copy(source, description, timeout)

    def publish(
        self,
        pixels: Slot | Frame | Tensor | Sequence[Tensor],
        format: str | None = None,
        *,
        pts_ns: int | None = None,
        duration_ns: int | None = None,
        capture_time_ns: int | None = None,
        offset: int | None = None,
        caps: str | None = None,
        metadata: bytes | None = None,
        regions: Iterable[Region] | None = None,
        origin: tuple[int, int] | None = None,
        keyframe: bool | None = None,
        stream_time_ns: int | None = None,
        timeout: float | None = None,
    ) -> bool:
        """Publishes a slot as it is, or a copy of a frame, a tensor or a list of planes.

        A received frame is passed on with its format, caps, times, flags, metadata and origin,
        except for those that are given. Of the consumers, it waits only for lossless ones.

        Args:
            pixels: A slot is released once it is published. Tensors have to be in host memory or
                on the ring's GPU.
            format: GStreamer's name for the pixel format. A list of planes needs it. A single
                tensor's type and shape may imply it.
            pts_ns, duration_ns: The frame's timestamp and length.
            capture_time_ns: As `time.monotonic_ns` gives it. By default the time of publication.
            offset: GstBuffer's offset, usually a frame number.
            caps: GStreamer caps. By default the format and the size.
            metadata: Bytes that travel with this frame. They replace a received frame's own, with
                its regions and GStreamer's metas.
            regions: Up to 4096. They replace those of a received frame.
            origin: The `origin` of the frame that this one was made from.
            keyframe: False keeps it from consumers with `keyframes_only`.
            stream_time_ns: Its position in its file.
            timeout: How long to wait for lossless consumers.

        Returns:
            True if the frame was published, even to no consumer. False if `timeout` passed,
            there was no slot to copy into, or it is made from a frame that is unfinished.

        Raises:
            TypeError: `pixels` is none of the above.
            InvalidArgumentError: The pixels do not fit the format, or are on another GPU. Or the
                slot is another producer's.
            LimitError: The frame's size, `caps`, `metadata` or `regions` is over its limit.
            ClosedError: The producer is closed, or the slot or frame has been released.
        """
        more = origin_fields(origin)
        if keyframe is not None:
            more["keyframe"] = bool(keyframe)
        if stream_time_ns is not None:
            more["stream_time_ns"] = time_or_unknown("stream_time_ns", stream_time_ns)
        if isinstance(pixels, Frame) and format in (None, pixels.format):
            caps = None if pixels._tensor else caps
            changes = _changes(pts_ns, duration_ns, capture_time_ns, offset, caps, metadata)
            return self._publish_frame(pixels, changes | more, regions, timeout)
        if isinstance(pixels, Slot) and format not in (None, pixels.format):
            raise InvalidArgumentError(f"The slot is {pixels.format}, not {format}")
        if isinstance(pixels, Slot) and pixels._tensor:
            caps = pixels._tensor_caps
        description = _describe(
            pts_ns, duration_ns, capture_time_ns, offset, more, caps, metadata, regions
        )
        if isinstance(pixels, Slot):
            return self._publish_slot(pixels, description, timeout)
        source = CopySource(pixels, text("format", format), self._device)
        return self._publish_copy(source, description, timeout)

    def _publish_frame(
        self,
        frame: Frame,
        changes: dict[str, object],
        regions: Iterable[Region] | None,
        timeout: float | None,
    ) -> bool:
        native = frame._source.get()
        is_on_gpu(frame, self._device)  # It raises if the ring is elsewhere.
        plain = None if regions is None else plain_regions(regions)
        return self._wait(lambda ns: self._core.publish_frame(native, plain, changes, ns), timeout)

    def _publish_slot(
        self, slot: Slot, description: _native.Description, timeout: float | None
    ) -> bool:
        native = slot._source.get()
        published = self._wait(lambda ns: self._core.publish(native, description, ns), timeout)
        if published:
            slot.release()
        return published

    def _publish_copy(
        self,
        source: CopySource | TensorSource,
        description: _native.Description,
        timeout: float | None,
    ) -> bool:
        return self._wait(
            lambda ns: self._core.publish_copy(
                source.layout,
                source.planes,
                source.owner,
                None if source.stream is None else source.stream.handle,
                source.needs_wait,
                source.reason,
                source.made_from,
                description,
                ns,
            ),
            timeout,
        )


def _describe(
    pts_ns: int | None,
    duration_ns: int | None,
    capture_time_ns: int | None,
    offset: int | None,
    more: dict[str, object],
    caps: str | None,
    metadata: bytes | None,
    regions: Iterable[Region] | None,
) -> _native.Description:
    return _native.Description(
        time_or_unknown("pts_ns", pts_ns),
        time_or_unknown("duration_ns", duration_ns),
        time_or_unknown("capture_time_ns", capture_time_ns),
        offset_or_unknown(offset),
        more,
        text("caps", caps),
        make_metadata(b"" if metadata is None else metadata, regions),
    )


def _changes(
    pts_ns: int | None,
    duration_ns: int | None,
    capture_time_ns: int | None,
    offset: int | None,
    caps: str | None,
    metadata: bytes | None,
) -> dict[str, object]:
    """The arguments that are given, by the names of the fields that they replace in a frame."""
    times = {"pts_ns": pts_ns, "duration_ns": duration_ns, "capture_time_ns": capture_time_ns}
    changes: dict[str, object] = {
        name: time_or_unknown(name, ns) for name, ns in times.items() if ns is not None
    }
    if offset is not None:
        changes["offset"] = offset_or_unknown(offset)
    if caps is not None:
        changes["caps"] = text("caps", caps)
    if metadata is not None:
        changes["metadata"] = make_metadata(metadata, None)
    return changes
