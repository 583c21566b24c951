"""Descriptors, resident memory and GPU memory, read while the ring is at rest."""

from faults.chaos.cast import SURVIVORS, Broken, Cast
from support import machine
from support.peers import wire
from support.peers.programs import Peer
from support.processes import wait_until

MIB = 2**20

#: What an idle producer keeps. A consumer has a descriptor for each that it has not read yet.
IDLE_SLOTS = 4

#: What a log of small packets can touch: its history, and 4 MiB before that.
IDLE_SEGMENTS = 3

#: How far each may rise. Memory has some slack for heaps and for ring entries first used late.
SLACK = {"descriptors": IDLE_SLOTS, "segments": IDLE_SEGMENTS, "resident MiB": 8, "GPU MiB": 16}


class Gauges:
    def __init__(self, cast: Cast, judge_gpu: bool) -> None:
        self.cast = cast
        self.readings: dict[tuple[str, str], dict[str, float]] = {}
        self.unjudged = set() if judge_gpu else {"GPU MiB"}
        if machine.sanitizer():  # It holds freed memory back.
            self.unjudged.add("resident MiB")

    def read(self, moment: str) -> None:
        cast = self.cast
        self._come_to_rest()

        def note(who: str, what: str, value: float) -> None:
            self.readings.setdefault((who, what), {})[moment] = value

        peers: dict[str, Peer] = {f"consumer {n}": cast.consumers[n] for n in range(SURVIVORS)}
        if moment != "warm":  # That producer does not live to see the next reading.
            peers["producer"] = cast.producer
        for who, peer in peers.items():
            note(who, "descriptors", peer.descriptors())
            if cast.packets:  # How full its segments are is chance, so they are counted apart.
                note(who, "segments", peer.segments())
                note(who, "resident MiB", peer.private_bytes() / MIB)
            else:
                note(who, "resident MiB", peer.resident_bytes() / MIB)
        if cast.backend != "host":
            cast.producer.do("memory")
            note("all", "GPU MiB", cast.producer.said("memory")[-1]["bytes"] / MIB)
        cast.producer.tell("stream")

    def _come_to_rest(self) -> None:
        cast = self.cast
        cast.wait_for_exits()
        cast.wait_for_frames()
        cast.producer.do("pause", cast.usual_size, "publish 100")

        def spare_memory_is_gone() -> bool:
            cast.watch(0.05)
            if cast.packets:
                return cast.producer.segments() <= IDLE_SEGMENTS
            return wire.stats(cast.address).slots <= IDLE_SLOTS

        wait_until(spare_memory_is_gone, "the spare memory to be given back")
        cast.watch(0.1 if cast.backend == "host" else 2)  # The peers free them in the background.

    def check_flat(self) -> None:
        for (who, what), readings in self.readings.items():
            values = list(readings.values())
            if what not in self.unjudged and values[-1] > values[0] + SLACK[what]:
                raise Broken("leak", f"{who}: {what} rose from {values[0]:g} to {values[-1]:g}")

    def table(self) -> str:
        return "\n".join(
            f"{who}, {what}: "
            + ", ".join(f"{round(value, 1):g} ({moment})" for moment, value in readings.items())
            + (", not judged" if what in self.unjudged else "")
            for (who, what), readings in self.readings.items()
        )
