"""What the producer of any kind of ring can do."""

import os
import sys
from collections.abc import Callable
from traceback import format_exception_only
from typing import Self

from cudaring import _exiting, _native, _waiting
from cudaring._arguments import Address, text, whole
from cudaring._errors import ClosedError
from cudaring._stats import ProducerStats, producer_stats
from cudaring._waiting import Status


class Stoppable:
    """How a producer ends: cleanly, or as a loss if its program fails."""

    def __init__(self, core: "_native._Stoppable") -> None:
        self._core = core
        _exiting.watch(self)

    def _tidy(self) -> None:
        _native.drop_unused_objects()
        _waiting.log(self._core.messages())

    def close(self) -> None:
        """Frees the address without waiting for consumers, which drain and then see the end."""
        self._core.close()
        _exiting.forget(self)
        self._tidy()

    def abort(self, reason: str = "") -> None:
        """Like `close`, but consumers see a lost producer, with that reason, and not an end."""
        self._core.abort(text("reason", reason))
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and _exiting.is_failure(error):
            self.abort("".join(format_exception_only(error)).strip())
        self.close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # By then this module's globals may be gone.
            _exiting.handle_last_reference(self, sys._getframe().f_back)


class WritingEnd(Stoppable):
    """What Producer and PacketProducer have in common."""

    _core: "_native._WritingEnd"

    def __init__(self, address: Address, core: "_native._WritingEnd") -> None:
        self._address = os.fsdecode(address)
        super().__init__(core)

    def wait_for_consumers(self, count: int = 1, timeout: float | None = None) -> bool:
        """Waits until at least `count` consumers are connected.

        Returns:
            False if `timeout` passed first.

        Raises:
            LimitError: `count` is over 256.
            ClosedError: The producer is closed, or has failed.
        """
        count = whole("count", count)
        return self._wait(lambda ns: self._core.wait_for_consumers(count, ns), timeout)

    def finish(self, timeout: float | None = None) -> bool:
        """Ends the stream, and waits until each lossless consumer has taken its last frame.

        Returns:
            False if `timeout` passed first. The stream has ended either way, and publishing again
            resumes it.

        Raises:
            ClosedError: The producer is closed.
        """
        return self._wait(self._core.finish, timeout)

    def _wait(self, attempt: Callable[[int], int], timeout: float | None) -> bool:
        for wait_ns in _waiting.slices(timeout):
            status = attempt(wait_ns)
            self._tidy()
            if status == Status.INTERRUPTED:
                raise ClosedError(f"The producer at {self._address} is closed")
            if status != Status.TIMEOUT:
                return status == Status.OK
        return False

    def stats(self) -> ProducerStats:
        """The ring's counters, and those of each consumer."""
        return producer_stats(self._core.stats())

    def report_source(self, state: str, error: str = "") -> None:
        """Reports the status of the frames' source, such as a camera, in the stats.

        Args:
            state: A word of up to 64 bytes. "live" means that all is well.
            error: Unless empty, it is counted and replaces the previous error.
        """
        self._core.report_source(text("state", state), text("error", error))
