"""Rings of packets: compressed video, audio, or any other stream of bytes, with a history."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, overload

from cudaring import _native, _waiting
from cudaring._arguments import (
    INT64_MAX,
    Address,
    choice,
    length_ns,
    offset_or_unknown,
    text,
    time_or_unknown,
    whole,
)
from cudaring._reading_end import ReadingEnd, Reconnect, connection_options, window_options
from cudaring._results import Carrier, Region, application_bytes, make_metadata, origin_fields
from cudaring._writing_end import WritingEnd

Delivery = Literal["drop-oldest", "lossless"]

_CONSUMER = _native.packet_consumer_defaults
_PRODUCER = _native.packet_producer_defaults


@dataclass(frozen=True, slots=True)
class Packet(Carrier):
    """A packet from a PacketConsumer. It is a copy, and may be kept for as long as is wanted.

    Attributes:
        data: The producer's bytes. After a late start or a gap, an H.264 or H.265 keyframe also
            has the parameter sets that it needs.
        pts_ns, dts_ns: The producer's timestamps, shifted if they went back, as after a restart.
        present_time_ns: The `time.monotonic_ns` time of the PTS, or else of the DTS. It
            synchronizes the packets of several rings.
        flags: GstBufferFlags.
        origin: The `origin` of the frame that it was made from, as by a RegionProducer, or None.
        width, height: The picture's size in the caps, or None. Regions are in those pixels.
    """

    data: bytes = field(repr=False)
    keyframe: bool
    caps: str
    sequence: int
    stream_id: int
    pts_ns: int | None
    dts_ns: int | None
    duration_ns: int | None
    capture_time_ns: int
    present_time_ns: int
    publish_time_ns: int
    dropped_before: int
    offset: int | None
    flags: int
    origin: tuple[int, int] | None
    width: int | None
    height: int | None
    _carried: bytes = field(repr=False)

    @property
    def metadata(self) -> bytes:
        """The application's bytes."""
        return application_bytes(self._carried)


class PacketConsumer(ReadingEnd[Packet]):
    """Receives the packets of the producer at `address`. Iterate over it, or call `receive`.

    Its output always decodes: it starts and resumes at a keyframe, and timestamps never go back.
    Making one never blocks. The options that are not listed are as on a Consumer.

    Args:
        rewind: Starts at the last keyframe at least this many seconds old, or else at the oldest.
        start_ns: In place of `rewind`, starts at the last keyframe at or before this capture time.
            One outside the history makes `receive` raise RefusedError.
        duration: Ends the stream this many seconds after the time rewound to. 0 is no limit.
        delivery: With "drop-oldest", a consumer that is overrun resumes at a keyframe.

    Raises:
        InvalidArgumentError, LimitError: An option or the address cannot be used.
    """

    _core: _native.NativePacketConsumer

    def __init__(
        self,
        address: Address = _CONSUMER["address"],
        *,
        rewind: float = 0,
        start_ns: int | None = None,
        duration: float = 0,
        name: str | None = None,
        delivery: Delivery = _CONSUMER["delivery"],
        connection_timeout: float | None = _CONSUMER["connection_timeout_ns"] / 1e9,
        reconnect: Reconnect = _CONSUMER["reconnect"],
    ) -> None:
        options = connection_options(name, connection_timeout, reconnect)
        options |= window_options(rewind, start_ns, duration)
        options["delivery"] = choice("delivery", delivery, get_args(Delivery))
        super().__init__(address, _native.NativePacketConsumer(os.fsencode(address), options))

    @overload
    def receive(self, timeout: None = None) -> Packet: ...
    @overload
    def receive(self, timeout: float) -> Packet | None: ...
    def receive(self, timeout: float | None = None) -> Packet | None:
        """The next packet, or None if `timeout` seconds pass first. None is for ever, and 0 polls.

        Raises:
            EndOfStream: The last packet has been delivered, or `duration` is over.
            ClosedError: The consumer is closed.
            Error: Another subclass ends the consumer. A ring of frames gives IncompatibleError.
        """
        for wait_ns in _waiting.slices(timeout):
            result = self._core.next(wait_ns)
            self._check(result)
            if isinstance(result, tuple):
                return Packet(*result)
        return None

    def skip_to_keyframe(self) -> None:
        """Call it after discarding a packet. The next packet delivered will be a keyframe."""
        self._core.skip_to_keyframe()


class PacketProducer(WritingEnd):
    """Listens at `address`, and publishes packets to whoever connects. It needs no GPU.

    The options that are not listed, timeouts and `with` are as on a Producer.

    Args:
        caps: GStreamer caps, until a packet brings others. None is for plain bytes.
        history: Seconds kept, back to the keyframe before that. 0 keeps from the newest keyframe.
        max_bytes: Bounds the history, and how far a lossless consumer may fall behind before
            `publish` waits.

    Raises:
        AddressError: The address is in use, is not a socket, or cannot be written.
        InvalidArgumentError, LimitError: An option is out of its range.
    """

    _core: _native.NativePacketProducer

    def __init__(
        self,
        address: Address = _PRODUCER["address"],
        *,
        caps: str | None = None,
        history: float = 0,
        max_bytes: int = _PRODUCER["max_bytes"],
        allow_lossless: bool = _PRODUCER["allow_lossless"],
        permissions: int = _PRODUCER["permissions"],
    ) -> None:
        options: dict[str, object] = {
            "caps": text("caps", caps),
            "history_ns": length_ns("history", history),
            "max_bytes": whole("max_bytes", max_bytes, INT64_MAX),
            "allow_lossless": bool(allow_lossless),
            "permissions": whole("permissions", permissions),
        }
        super().__init__(address, _native.NativePacketProducer(os.fsencode(address), options))

    def publish(
        self,
        data: Any,
        keyframe: bool = True,
        *,
        pts_ns: int | None = None,
        dts_ns: int | None = None,
        duration_ns: int | None = None,
        capture_time_ns: int | None = None,
        present_time_ns: int | None = None,
        offset: int | None = None,
        flags: int = 0,
        caps: str | None = None,
        metadata: bytes = b"",
        regions: Iterable[Region] | None = None,
        origin: tuple[int, int] | None = None,
        timeout: float | None = None,
    ) -> bool:
        """Copies a packet into the ring. H.264 and H.265 come as whole pictures or NAL units.

        Args:
            data: `bytes`, or any other object with a contiguous buffer, of up to 16 MiB.
            keyframe: Whether a consumer can start with it.
            present_time_ns: The `time.monotonic_ns` time of the PTS, or else of the DTS. It
                synchronizes rings. By default the first timestamp maps to its capture time.
            caps: GStreamer caps, for this packet and those that follow.
            origin: The `origin` of the frame that it was made from.
            timeout: How long to wait for a lossless consumer that is `max_bytes` behind.

        Returns:
            True if the packet was published, even to no consumer. False if `timeout` passed.

        Raises:
            TypeError: `data` has no buffer.
            LimitError: The packet, `caps` or `metadata` is over its limit.
            ClosedError: The producer is closed.
        """
        described: dict[str, object] = {
            "pts_ns": time_or_unknown("pts_ns", pts_ns),
            "dts_ns": time_or_unknown("dts_ns", dts_ns),
            "duration_ns": time_or_unknown("duration_ns", duration_ns),
            "capture_time_ns": time_or_unknown("capture_time_ns", capture_time_ns),
            "present_time_ns": time_or_unknown("present_time_ns", present_time_ns),
            "offset": offset_or_unknown(offset),
            "flags": whole("flags", flags, 2**32 - 1),
            "caps": text("caps", caps),
            "metadata": make_metadata(metadata, regions),
            **origin_fields(origin),
        }
        return self._wait(
            lambda ns: self._core.publish(data, bool(keyframe), described, ns), timeout
        )
