"""Checks the time stamps that the processes saved, and turns them into figures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.workers import Failure

# The rows of ends.hpp.
SENT = np.dtype([(name, "i8") for name in ("began", "submitted", "enqueued", "published")])
RECEIVED = np.dtype([(name, "i8") for name in ("number", "whole", "arrived", "held", "released")])

Metrics = dict[str, float]


class Traces:
    """The frames of one ring. Each that was received is checked, those of the warm-up too."""

    def __init__(self, producer: Path, consumers: Sequence[Path]) -> None:
        self._sent = np.fromfile(producer, SENT)
        self._received = [np.fromfile(path, RECEIVED) for path in consumers]
        for index, rows in enumerate(self._received):
            numbers = rows["number"]
            good = (rows["whole"] == 1) & (numbers <= len(self._sent))
            # What an earlier trial left in the memory can be whole, but then it comes too soon.
            good[good] = rows["arrived"][good] >= self._sent["enqueued"][numbers[good] - 1]
            if not good.all():
                raise Failure(
                    f"consumer {index} read {np.count_nonzero(~good)} of {len(rows)} frames torn "
                    f"or stale, of which the first claims to be number {numbers[~good][0]}"
                )

    def window(self, frames: range) -> tuple[np.ndarray, np.ndarray]:
        """Each delivery of those frames: the producer's row, and the consumer's."""
        rows = np.concatenate(self._received)
        rows = rows[(rows["number"] >= frames.start) & (rows["number"] < frames.stop)]
        return self._sent[rows["number"] - 1], rows

    def sent(self, frames: range) -> np.ndarray:
        return self._sent[frames.start - 1 : frames.stop - 1]


def summarize(rings: Sequence[tuple[Traces, range]], consumers: int) -> Metrics:
    """Times are in microseconds, and are medians unless their name says otherwise."""
    pairs = [traces.window(frames) for traces, frames in rings]
    out, got = (np.concatenate(side) for side in zip(*pairs, strict=True))
    sent = np.concatenate([traces.sent(frames) for traces, frames in rings])

    def us(nanoseconds: np.ndarray, percentile: float = 50) -> float:
        return float(np.percentile(nanoseconds, percentile)) / 1e3

    acquire = sent["submitted"] - sent["began"]
    publish = sent["published"] - sent["enqueued"]
    latency = got["held"] - out["began"]
    deliver = got["arrived"] - out["enqueued"]
    release = got["released"] - got["held"]
    seconds = float(got["released"].max() - sent["began"].min()) / 1e9
    return {
        "sent": len(sent),
        "dropped": len(sent) * consumers - len(got),
        "sent_per_s": len(sent) / seconds,
        "delivered_per_s": len(got) / consumers / seconds,
        "latency_p50_us": us(latency),
        "latency_p99_us": us(latency, 99),
        "blocked_us": us(acquire + publish),
        # All that a frame costs but its write and its read.
        "cost_us": us(out["submitted"] - out["began"] + deliver + release),
        "acquire_us": us(acquire),
        # The rest count from asking for the buffer, as the latency does.
        "at_enqueued_us": us(sent["enqueued"] - sent["began"]),
        "at_published_us": us(sent["published"] - sent["began"]),
        "at_arrived_us": us(got["arrived"] - out["began"]),
        "at_released_us": us(got["released"] - out["began"]),
    }
