"""Chooses and makes the faults. The seed fixes their order, and the machine their exact moments."""

import collections
import random
import signal
import time

from faults.chaos.cast import SURVIVORS, Cast
from support.peers.programs import Peer

SIZES = [(64, 48), (162, 122), (33, 17), (320, 180), (2, 2)]

#: Needs larger slots than the others, even with a GPU's 2 MiB pages.
LARGE_SIZE = (1920, 1080)

#: In bytes. A burst of the large ones fills two segments, which overruns a frozen consumer.
PACKET_SIZES = [1, 188, 1001, 20_000, 70_001]
PACKET_BURST = ["size 262144", "publish 30"]

#: Each fault, and how likely it is.
WEIGHTS = {
    ("kill", "consumer"): 6,
    ("stop", "consumer"): 2,
    ("freeze", "consumer"): 7,
    ("kill", "producer"): 2,
    ("stop", "producer"): 1,
    ("freeze", "producer"): 2,
}


class Faults:
    def __init__(self, cast: Cast, seed: int, gap_seconds: float) -> None:
        self.cast = cast
        self.random = random.Random(seed)
        self.gap_seconds = gap_seconds
        self.counts: collections.Counter[str] = collections.Counter()
        self.size_changes = 0
        self.seconds = 0.0
        self._thaw_at: dict[Peer, float] = {}

    @property
    def total(self) -> int:
        return self.counts.total()

    def warm_up(self) -> None:
        """Takes each process through what it allocates only once, a reconnection included."""
        self.cast.wait_for_frames()
        self._replace_producer(signal.SIGTERM)
        self.cast.wait_for_frames()
        self.cast.producer.tell(*self._large_burst(), self.cast.usual_size, "publish 500")
        self._pass(0.1)

    def strike(self, spare_producer: bool) -> None:
        """Makes one fault, and lets the ring run on for a while."""
        start = time.monotonic()
        menu = [f for f in WEIGHTS if not spare_producer or f[0] == "freeze" or f[1] == "consumer"]
        ((action, target),) = self.random.choices(menu, [WEIGHTS[fault] for fault in menu])
        role = self.random.randrange(0 if action == "freeze" else SURVIVORS, len(self.cast.roles))
        peer = self.cast.producer if target == "producer" else self.cast.consumers[role]
        # A fault in a peer that has yet to join would prove nothing.
        while not peer.said("progress"):
            self._pass(0.005)

        ending = signal.SIGKILL if action == "kill" else signal.SIGTERM
        if action == "freeze":
            peer.send(signal.SIGSTOP)
            self._thaw_at[peer] = time.monotonic() + self.random.uniform(0.005, 0.25)
        elif target == "producer":
            self._replace_producer(ending)
        else:
            self._end(peer, ending)
            self.cast.start_consumer(role)
        self.counts[f"{target} {action}s"] += 1

        if self.random.random() < 0.4:
            self._change_size()
        self._pass(self.random.uniform(0, 2 * self.gap_seconds))
        self.seconds += time.monotonic() - start

    def thaw_all(self) -> None:
        while self._thaw_at:
            self._pass(0.005)

    def _large_burst(self) -> list[str]:
        """On a GPU each write also outlasts a time slice, without which no frame could tear."""
        if self.cast.packets:
            return PACKET_BURST
        work_us = 0 if self.cast.backend == "host" else 5000
        return ["size {} {}".format(*LARGE_SIZE), f"work {work_us}", "publish 4", "work 0"]

    def _change_size(self) -> None:
        burst = self._large_burst() if self.random.random() < 0.3 else []
        if self.cast.packets:
            size = f"size {self.random.choice(PACKET_SIZES)}"
        else:
            size = "size {} {}".format(*self.random.choice(SIZES))
        self.cast.producer.tell(*burst, size)
        self.size_changes += 1

    def _end(self, peer: Peer, ending: signal.Signals) -> None:
        self.cast.dismiss(peer, ending)
        if self._thaw_at.pop(peer, None):
            peer.thaw()

    def _replace_producer(self, ending: signal.Signals) -> None:
        old = self.cast.producer
        self._end(old, ending)
        while old.popen.poll() is None:
            self._pass(0.002)
        self.cast.start_producer()

    def _pass(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            for peer in [peer for peer, due in self._thaw_at.items() if due <= now]:
                del self._thaw_at[peer]
                peer.thaw()
            self.cast.watch(min(0.02, end - now))
