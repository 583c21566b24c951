"""Iteration, plain and asynchronous, over anything that has `receive`."""

import asyncio
import os
from typing import Generic, Self, TypeVar, overload

from cudaring._errors import ClosedError, EndOfStream

Item = TypeVar("Item")


class Receiver(Generic[Item]):
    """What the consumers and Batcher have in common. Each implements the first three methods."""

    #: Whether `receive` has found it closed. A forked child's copy raises ClosedError too, but
    #: leaves this unset, since that must not pass for the end of an iteration.
    _closed = False

    @overload
    def receive(self, timeout: None = None) -> Item: ...
    @overload
    def receive(self, timeout: float) -> Item | None: ...
    def receive(self, timeout: float | None = None) -> Item | None:
        raise NotImplementedError

    def fileno(self) -> int:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        try:
            return self.receive()
        except (EndOfStream, ClosedError) as error:
            raise self._end_or(error, StopIteration()) from None

    def _end_or(self, error: Exception, end: Exception) -> Exception:
        """Returns `end` if `error` means that the iteration is over, and otherwise `error`."""
        return end if isinstance(error, EndOfStream) or self._closed else error

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        # A ring that always has a frame must not starve other tasks. Yielding before the frame is
        # taken means that a cancellation loses none.
        await asyncio.sleep(0)
        try:
            while (item := self.receive(0)) is None:
                await _readable(self.fileno())
        except (EndOfStream, ClosedError) as error:
            raise self._end_or(error, StopAsyncIteration()) from None
        return item


async def _readable(fd: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    # A loop takes one reader for each descriptor, and several tasks may wait on one ring.
    own = os.dup(fd)
    try:
        loop.add_reader(own, ready.set)
        await ready.wait()
    finally:
        loop.remove_reader(own)
        os.close(own)
