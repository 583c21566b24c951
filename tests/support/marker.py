"""A stand-in model for numbered pictures. Its box's place shows which picture it was found in."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support import built, numbered

#: The boxes are in the lower half, and start in one of so many columns.
COLUMNS = 16
#: That of the label "a".
COLOUR = "#9df5c0"


def region_for(number: int, width: int, height: int) -> Any:
    column = width / (COLUMNS + 2)
    x = (number % COLUMNS + 0.5) * column
    return built.package().Region("a", x, height / 2, column, height * 0.45)


def column_at(left: float) -> int:
    """Of a box whose left edge is at that fraction of the width."""
    return int(left * (COLUMNS + 2))


@contextlib.contextmanager
def marking(
    *addresses: Path, name: str = "marks", every: int = 1, delay: float = 0.1
) -> Iterator[threading.Event]:
    """Publishes each result `delay` seconds after its frame. Clearing the event freezes it.

    It misses no frame, however busy the machine, if the camera's `max_delay` is 0.
    """
    cudaring, is_running, is_over = built.package(), threading.Event(), threading.Event()

    def run(address: Path) -> None:
        found: collections.deque[tuple[float, Any, Any]] = collections.deque()
        with cudaring.Consumer(address, connection_timeout=None, delivery="lossless") as frames:
            while is_running.wait() and not is_over.is_set():
                if frame := frames.receive(0.02):
                    with frame:
                        number = numbered.number_of(frame)
                        region = region_for(number, frame.width, frame.height)
                    if number % every == 0:
                        found.append((time.monotonic() + delay, frame, region))
                while found and found[0][0] <= time.monotonic():
                    _, frame, region = found.popleft()
                    producer.publish(frame, [region])

    with cudaring.RegionProducer(name) as producer:
        threads = [threading.Thread(target=run, args=[address]) for address in addresses]
        is_running.set()
        for thread in threads:
            thread.start()
        try:
            yield is_running
        finally:
            is_over.set()
            is_running.set()
            for thread in threads:
                thread.join()
