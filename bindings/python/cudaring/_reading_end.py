"""What the consumer of any kind of ring can do."""

import os
from typing import Literal, get_args

from cudaring import _native, _waiting
from cudaring._arguments import Address, choice, length_ns, nanoseconds, text, time_or_unknown
from cudaring._errors import ClosedError, EndOfStream
from cudaring._receiver import Item, Receiver
from cudaring._stats import ConsumerStats
from cudaring._waiting import Status

Reconnect = Literal["auto", "never", "on-loss", "always"]


def connection_options(
    name: str | None, connection_timeout: float | None, reconnect: Reconnect
) -> dict[str, object]:
    return {
        "name": text("name", name),
        # As on the elements, 0 means no timeout, since a connection can never be instant.
        "connection_timeout_ns": nanoseconds("connection_timeout", connection_timeout) or None,
        "reconnect": choice("reconnect", reconnect, get_args(Reconnect)),
    }


def window_options(rewind: float, start_ns: int | None, duration: float) -> dict[str, object]:
    return {
        "rewind_ns": length_ns("rewind", rewind),
        "start_ns": time_or_unknown("start_ns", start_ns),
        "duration_ns": length_ns("duration", duration),
    }


class ReadingEnd(Receiver[Item]):
    """What Consumer and PacketConsumer have in common."""

    def __init__(self, address: Address, core: "_native._ReadingEnd") -> None:
        self._address = os.fsdecode(address)
        self._core = core

    def _check(self, result: object) -> None:
        """Call it after each native `next`. Logs events, and raises if `result` ends the stream."""
        if messages := self._core.messages():
            _waiting.log(messages)
        if not isinstance(result, int):
            return
        if result == Status.ENDED:
            raise EndOfStream(f"The producer at {self._address} ended its stream")
        if result == Status.INTERRUPTED:
            self._closed = True
            raise ClosedError(f"The consumer of {self._address} is closed")

    def fileno(self) -> int:
        """A descriptor that is readable whenever `receive(0)` may have a result.

        It stays the same across reconnects.
        """
        return self._core.fd()

    def stats(self) -> ConsumerStats:
        """The counters, which accumulate across reconnects."""
        return ConsumerStats(**self._core.stats())

    def leave(self) -> None:
        """Stops receiving, so the producer no longer waits. `receive` then raises EndOfStream."""
        self._core.leave()

    def close(self) -> None:
        """Disconnects, and ends an iteration on any thread. Frames and packets stay valid."""
        self._core.close()
