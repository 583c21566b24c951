"""The counters of a ring, under the names that they have in C++, the elements and the command.

A field that a later release adds has a default and is not compared, so that code which builds and
compares these keeps working.
"""

import os
from dataclasses import dataclass, field
from typing import Any

from cudaring import _native
from cudaring._arguments import Address, nanoseconds
from cudaring._errors import InvalidArgumentError


@dataclass(frozen=True)
class ConsumerStats:
    connected: bool
    delivered: int
    dropped: int
    copied: int
    reconnects: int
    held: int
    latency_ns: int | None


@dataclass(frozen=True)
class PeerStats:
    """A consumer, as its producer sees it."""

    name: str
    delivery: str
    delivered: int
    dropped: int
    held: int
    lag: int
    max_held: int = field(default=0, compare=False)
    queue_length: int = field(default=0, compare=False)
    leaving: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class ProducerStats:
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
    max_slots: int = field(default=0, compare=False)
    reserved_slots: int = field(default=0, compare=False)
    ring_bytes: int = field(default=0, compare=False)


def producer_stats(fields: dict[str, Any]) -> ProducerStats:
    consumers = tuple(PeerStats(**peer) for peer in fields.pop("consumers"))
    return ProducerStats(consumers=consumers, **fields)


def query_stats(
    address: Address = _native.consumer_defaults["address"], timeout: float = 2.0
) -> ProducerStats:
    """Asks the producer at `address` for its stats, without becoming its consumer."""
    timeout_ns = nanoseconds("timeout", timeout)
    if timeout_ns is None:
        raise InvalidArgumentError("query_stats needs a timeout, since it cannot be interrupted")
    return producer_stats(_native.query_stats(os.fsencode(address), timeout_ns))
