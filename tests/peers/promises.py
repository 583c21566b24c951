"""How the tests hold the library to its promises of time, and where those do not apply."""

from collections.abc import Callable

import pytest

from support import machine

#: sync-mode=event makes no promise about a dead producer, or about containers.
except_event_mode = pytest.mark.parametrize(
    "backend", [name for name in machine.BACKENDS if name != "event"]
)

#: For large suites about the protocol, in which the other two modes take no path of their own.
on_host_and_timeline = pytest.mark.parametrize("backend", ["host", "timeline"])


def within(limit_ms: float, what: str, trial: Callable[[], float], trials: int = 5) -> None:
    """One of a few trials has to keep the limit: a busy machine delays some, and a fault all."""
    times: list[float] = []
    while len(times) < trials and min(times, default=limit_ms) >= limit_ms:
        times.append(trial())
    print(f"measured: {what}: {', '.join(f'{ms:.1f}' for ms in times)} ms")
    assert min(times) < limit_ms, f"{what} took {times} ms"
