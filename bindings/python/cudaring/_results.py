"""What a frame or a packet carries besides its contents."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from cudaring import _native
from cudaring._arguments import text, whole


class Region(NamedTuple):
    """A rectangle of a frame, in its pixels. It includes every pixel that it partly covers."""

    label: str
    x: float
    y: float
    width: float
    height: float
    confidence: float | None = None
    track_id: int | None = None


class Origin(tuple[int, int]):
    """A received frame's origin. It also carries the frame's `batched_by` marks, if any."""

    batched_by = 0


#: The marks of the latest batched frames, for an origin that has been made a plain pair.
_marks: OrderedDict[tuple[int, int], int] = OrderedDict()
_MOST_MARKS = 16384


def marked_origin(pair: tuple[int, int], batched_by: int) -> Origin:
    origin = Origin(pair)
    if batched_by:
        origin.batched_by = _marks[pair] = batched_by
        if len(_marks) > _MOST_MARKS:
            _marks.popitem(last=False)
    return origin


def origin_fields(origin: tuple[int, int] | None) -> dict[str, object]:
    """The origin as the library publishes it."""
    if origin is None:
        return {}
    stream_id, sequence = (whole("origin", number, 2**64 - 1) for number in origin)
    fields: dict[str, object] = {"origin_stream_id": stream_id, "origin_sequence": sequence}
    mark = origin.batched_by if isinstance(origin, Origin) else _marks.get((stream_id, sequence))
    if mark:
        fields["batched_by"] = mark
    return fields


class Carrier:
    """What Frame and Packet have in common. All of it can still be read after a release."""

    __slots__ = ()

    _carried: bytes  # The whole of the metadata, as it came.

    @property
    def regions(self) -> list[Region]:
        """The published regions, including GStreamer's regions of interest and detections."""
        return _native.regions_in(self._carried, Region)

    @property
    def reference_times(self) -> dict[str, int]:
        """Its times on other clocks in nanoseconds, by caps such as "timestamp/x-ntp"."""
        return _native.reference_times_in(self._carried)


def application_bytes(carried: bytes) -> bytes:
    return carried and _native.application_bytes_in(carried)


def make_metadata(metadata: bytes, regions: Iterable[Region] | None) -> bytes:
    """The application's bytes and the regions, as the library publishes them."""
    metadata = bytes(memoryview(metadata))
    if not metadata and regions is None:
        return b""
    return _native.make_metadata(metadata, plain_regions(() if regions is None else regions))


def plain_regions(regions: Iterable[Region]) -> list[Region]:
    return [_plain(region) for region in regions]


def _plain(region: Region) -> Region:
    """The region in built-in Python types, since a model returns its framework's scalars."""
    if not isinstance(region, Region):
        raise TypeError(f"regions has to be made of cudaring.Region, not {type(region).__name__}")
    label, x, y, width, height, confidence, track_id = region
    return Region(
        text("A region's label", label),
        float(x),
        float(y),
        float(width),
        float(height),
        None if confidence is None else float(confidence),
        None if track_id is None else whole("A region's track_id", track_id, 2**64 - 1),
    )
