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
    """Most trials have to keep the limit: a busy machine delays some, and a fault all."""
    majority = trials // 2 + 1
    times: list[float] = []
    kept = 0
    while kept < majority and len(times) - kept < majority:
        times.append(trial())
        kept += times[-1] < limit_ms
    print(f"measured: {what}: {', '.join(f'{ms:.1f}' for ms in times)} ms")
    assert kept == majority, f"{what} took {times} ms"
