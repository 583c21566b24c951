"""What the consumer of any kind of ring can do."""

import os
from typing import Literal, get_args

from cudaring import _native, _waiting
from cudaring._arguments import Address, choice, nanoseconds, text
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
        # As on the elements, 0 is for ever: no connection could be made in no time.
        "connection_timeout_ns": nanoseconds("connection_timeout", connection_timeout) or None,
        "reconnect": choice("reconnect", reconnect, get_args(Reconnect)),
    }


class ReadingEnd(Receiver[Item]):
    """What Consumer and PacketConsumer have in common."""

    def __init__(self, address: Address, core: "_native._ReadingEnd") -> None:
        self._address = os.fsdecode(address)
        self._core = core

    def _check(self, result: object) -> None:
        """Follows each native `next`. It raises if `result` is a status that ends the stream."""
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
        """A descriptor that is readable whenever `receive(0)` may have something to say.

        It stays the same across reconnects.
        """
        return self._core.fd()

    def stats(self) -> ConsumerStats:
        """The counters, over all the producers that it has had."""
        return ConsumerStats(**self._core.stats())

    def leave(self) -> None:
        """Takes no more, and so stops pacing the producer. `receive` then finds the end."""
        self._core.leave()

    def close(self) -> None:
        """Leaves the ring, and ends an iteration on any thread. What it has given stays valid."""
        self._core.close()
