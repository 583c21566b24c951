"""Splits waits in the native module into slices, so that Python can handle signals in between."""

import enum
import itertools
import logging
import time
from collections.abc import Iterable, Iterator

from cudaring._arguments import nanoseconds

_SLICE_NS = 100_000_000
_FOREVER = itertools.repeat(_SLICE_NS)

_log = logging.getLogger("cudaring")


class Status(enum.IntEnum):
    """cudaring::Status."""

    OK = 0
    TIMEOUT = 1
    INTERRUPTED = 2
    ENDED = 3
    DROPPED = 4


def slices(timeout: float | None) -> Iterable[int]:
    """Nanoseconds to wait, one or more times, until `timeout` seconds have passed."""
    left = nanoseconds("timeout", timeout)
    if left is None:
        return _FOREVER
    return (left,) if left <= _SLICE_NS else _slices_until(time.monotonic_ns() + left)


def _slices_until(deadline_ns: int) -> Iterator[int]:
    yield _SLICE_NS
    while (left := deadline_ns - time.monotonic_ns()) > 0:
        yield min(left, _SLICE_NS)


def log(messages: list[tuple[bool, str]]) -> None:
    """Logs the messages that the library's threads have queued."""
    for warning, message in messages:
        _log.log(logging.WARNING if warning else logging.INFO, "%s", message)
