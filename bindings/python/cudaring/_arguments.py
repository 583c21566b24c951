"""Checks what callers pass, and puts it in the form that the native module takes."""

import operator
import os
from collections.abc import Sequence
from typing import Any

from cudaring._errors import InvalidArgumentError

Address = str | os.PathLike[str]

_INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1
_NO_TIME = -1
_NO_OFFSET = 2**64 - 1


def choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InvalidArgumentError(f"{name} is {value!r}. Use one of: {', '.join(choices)}")
    return value


def whole(name: str, value: int, most: int = _INT32_MAX) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} has to be an integer, not {type(value).__name__}") from None
    if not 0 <= integer <= most:
        raise InvalidArgumentError(f"{name} is {integer}, and has to be from 0 to {most}")
    return integer


def number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} has to be a number, not {type(value).__name__}")
    return float(value)


def rate_limit(name: str, value: float | None) -> float:
    """Both None and 0 mean no limit."""
    return 0.0 if value is None else number(name, value)


def text(name: str, value: str | None) -> str:
    if not isinstance(value, str | None):
        raise TypeError(f"{name} has to be a string, not {type(value).__name__}")
    return (value or "").encode(errors="backslashreplace").decode()  # It may have surrogates.


def nanoseconds(name: str, seconds: float | None) -> int | None:
    """Converts seconds to nanoseconds. None, which means no timeout, stays None."""
    if seconds is None:
        return None
    if not seconds >= 0:
        raise InvalidArgumentError(f"{name} is {seconds}. Give seconds, or None to wait for ever")
    return round(seconds * 1e9) if seconds * 1e9 < INT64_MAX else None


def length_ns(name: str, seconds: float) -> int:
    """A length of time, which may be infinite."""
    if not seconds >= 0:
        raise InvalidArgumentError(f"{name} is {seconds}, and has to be 0 or more seconds")
    return round(min(seconds * 1e9, 2**62))


def time_or_unknown(name: str, ns: int | None) -> int:
    return _NO_TIME if ns is None else whole(name, ns, INT64_MAX)


def offset_or_unknown(offset: int | None) -> int:
    return _NO_OFFSET if offset is None else whole("offset", offset, _NO_OFFSET - 1)
