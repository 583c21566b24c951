"""The counters of a ring, under the names that they have in C++, the elements and the command."""

import os
from dataclasses import dataclass
from typing import Any, Literal

from cudaring import _native
from cudaring._arguments import Address, nanoseconds
from cudaring._errors import InvalidArgumentError


@dataclass(frozen=True)
class ConsumerStats:
    """What `Consumer.stats` returns. The counters accumulate across reconnects.

    Attributes:
        copied: Copies that this consumer has made of frames.
        held: Frames of the present producer whose release has not completed.
        latency_ns: From publication to delivery, of the last frame. None before the first.
        source_state: What its producer last gave to `report_source`.
    """

    connected: bool
    delivered: int
    dropped: int
    copied: int
    reconnects: int
    held: int
    latency_ns: int | None
    source_state: str = ""


@dataclass(frozen=True)
class PeerStats:
    """A consumer, as its producer sees it.

    Attributes:
        held: Frames that it has taken and not released, at most `max_held`.
        lag: Frames queued for it, at most `queue_length`.
        leaving: It takes no more frames, but has not hung up yet.
        id: Counts this producer's consumers from 1, and so tells those of one name apart.
        idle_ns: Since it last took a frame, or else since it joined.
        skipped: The part of `dropped` that `delivery="latest"`, `max_fps` or `keyframes_only` left
            out on purpose.
        frozen: Its process has stopped running. Only an on-demand producer knows.
    """

    name: str
    delivery: str
    delivered: int
    dropped: int
    held: int
    lag: int
    max_held: int = 0
    queue_length: int = 0
    leaving: bool = False
    id: int = 0
    idle_ns: int | None = None
    skipped: int = 0
    frozen: bool = False


@dataclass(frozen=True)
class ProducerStats:
    """What `Producer.stats` and `query_stats` return.

    Attributes:
        stream_id: New for each run of a producer.
        format, width, height: Of the last frame.
        frames, dropped: Frames published, and frames dropped, mostly because no slot was free.
        last_frame_age_ns: None before the first frame.
        copies, copy_reasons: Frames that were copied into the ring, and a count for each reason.
        slots, bytes: The slots that exist, and their memory.
        paced_ns: Time spent waiting for lossless consumers.
        reserved_slots: How many of `max_slots` are reserved for the consumers and the writer.
        ring_bytes: Host memory for the frames' descriptions and the consumers' queues.
        kind: "frames" or "packets". In a ring of packets `frames` counts those, `format` is the
            media type, and `bytes` is the memory of the `segments`.
        history_ns, history_bytes, keyframes: The history of a ring of packets.
        overflows: How often `max_bytes` has cut the history short.
        source_state, source_error, source_errors: What `report_source` was last told, and how
            many errors.
        source_mended_times: Timestamps of a camera that were wrong or missing.
        source_discarded: Pictures of a camera that were incomplete, or could not be decoded.
        demand: What an on-demand producer makes: "nothing", "keyframes" or "all".
        undemanded: The part of `frames` that came while the demand was not for all.
    """

    stream_id: int
    memory: str
    sync_mode: str
    format: str
    width: int
    height: int
    frames: int
    last_frame_age_ns: int | None
    dropped: int
    copies: int
    copy_reasons: dict[str, int]
    slots: int
    bytes: int
    paced_ns: int
    consumers: tuple[PeerStats, ...]
    max_slots: int = 0
    reserved_slots: int = 0
    ring_bytes: int = 0
    kind: str = "frames"
    history_ns: int = 0
    history_bytes: int = 0
    max_bytes: int = 0
    keyframes: int = 0
    overflows: int = 0
    segments: int = 0
    source_state: str = ""
    source_error: str = ""
    source_errors: int = 0
    source_mended_times: int = 0
    source_discarded: int = 0
    demand: str = "all"
    undemanded: int = 0


@dataclass(frozen=True)
class RingStats:
    """One of a Batcher's rings. The format, the size and the age are those of its last frame."""

    address: str
    state: Literal["live", "absent", "stalled", "unusable", "held", "ended"]
    problem: str
    delivered: int
    dropped: int
    reconnects: int
    format: str
    width: int
    height: int
    last_frame_age_ns: int | None


def producer_stats(fields: dict[str, Any]) -> ProducerStats:
    consumers = tuple(PeerStats(**peer) for peer in fields.pop("consumers"))
    return ProducerStats(consumers=consumers, **fields)


def query_stats(
    address: Address = _native.consumer_defaults["address"], timeout: float = 2.0
) -> ProducerStats:
    """Returns the stats of a producer, without becoming its consumer.

    Args:
        address: The producer's socket.
        timeout: Seconds to wait for the answer. It has to be finite.

    Raises:
        NoProducerError: Nothing listens there, or no answer came in time.
        AddressError: The address names a folder, or this user may not connect.
        IncompatibleError, ProtocolError: What listens there speaks another protocol.
        RefusedError: The producer turned the query away.
        InvalidArgumentError, LimitError: The timeout or the address cannot be used.
    """
    timeout_ns = nanoseconds("timeout", timeout)
    if timeout_ns is None:
        raise InvalidArgumentError("query_stats needs a timeout, since it cannot be interrupted")
    return producer_stats(_native.query_stats(os.fsencode(address), timeout_ns))
