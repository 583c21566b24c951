"""Replays of one camera under random faults, beside a live consumer that must miss nothing."""

import itertools
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from faults.chaos.cast import HANG_SECONDS, Broken
from support import built, cameras, machine, numbered
from support import launch as gst
from support.processes import Process, ring_descriptors, thread_names, wait_until
from support.scripted_camera import Script, ScriptedCamera

PICTURES = 100
#: More than may run at once, so that some wait for their turn.
VICTIMS, CHECKERS = 7, 3


class ReplayChaos:
    """The victims are pipelines that get the faults. The checkers' replays have to be whole."""

    def __init__(self, folder: Path, backend: str, seed: int) -> None:
        self.cudaring = built.package()
        self.door = folder / "door"
        self.random = random.Random(seed)
        self.faults: Counter[str] = Counter()
        self.checked: Counter[str] = Counter()
        self._is_over = threading.Event()
        self._errors: list[Exception] = []
        self._victims: list[Process] = []

        stream = numbered.encode(options="bframes=2:open-gop=1", count=PICTURES)
        self._camera = ScriptedCamera(Script(stream, loops=True))
        memory = "host" if backend == "host" else "cuda"
        keys = {"uri": self._camera.uri, "memory": memory, "timeout": 600, "max_delay": 0}
        cameras.configure(folder, door=keys | {"history": 3})
        serve = [built.program("command/cudaring"), "serve", folder / "site.toml"]
        self._server = Process(serve, machine.environment(foreign=True))

    def run(self, seconds: float, least_faults: int, gap_seconds: float) -> None:
        cameras.wait_for(self.door, source_state="live")
        at_rest = ring_descriptors(self._server.popen.pid)
        seeds = [self.random.random() for _ in range(CHECKERS)]
        threads = [self._start(self._check_live)]
        threads += [self._start(self._check_replays, random.Random(seed)) for seed in seeds]

        end = time.monotonic() + seconds
        while not self._errors and (time.monotonic() < end or self.faults.total() < least_faults):
            self._strike()
            time.sleep(self.random.uniform(0, 2 * gap_seconds))
        self._is_over.set()
        for victim in self._victims:
            victim.kill()
        for thread in threads:
            thread.join(HANG_SECONDS)
        if self._errors:
            raise Broken("loss", f"{self._errors[0]!r}\n{self._server.output}")
        if any(thread.is_alive() for thread in threads):
            raise Broken("hang", self._server.output)
        self._check_nothing_is_left(at_rest)

    def close(self) -> None:
        self._is_over.set()
        for process in *self._victims, self._server:
            process.kill()
        self._camera.close()

    def _strike(self) -> None:
        if len(self._victims) < VICTIMS:
            window = (
                f"rewind={self.random.uniform(0.1, 4)} duration={self.random.choice([0, 0, 3])}"
            )
            line = f"cudaringsrc address={self.door} {window} ! fakesink sync=true"
            self._victims.append(Process(gst.command(line), gst.environment()))
            return
        victim = self.random.choice(self._victims)
        fault = self.random.choice([signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT, signal.SIGINT])
        victim.send(fault)
        self.faults[fault.name] += 1
        if fault == signal.SIGKILL or victim.ended:
            victim.kill()
            self._victims.remove(victim)

    def _start(self, check: Callable[..., None], *arguments: object) -> threading.Thread:
        def run() -> None:
            try:
                check(*arguments)
            except Exception as error:
                self._errors.append(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _check(self, kind: str, most: int | None, **options: object) -> None:
        with self.cudaring.Consumer(self.door, connection_timeout=HANG_SECONDS, **options) as ring:
            numbers = map(numbered.number_of, itertools.islice(ring, most))
            for last, number in itertools.pairwise(numbers):
                assert number == (last + 1) % PICTURES, f"{kind}: {number} follows {last}"
                self.checked[kind] += 1
                if self._is_over.is_set():
                    return

    def _check_live(self) -> None:
        self._check("live", None, delivery="lossless", buffer_size=16)

    def _check_replays(self, chance: random.Random) -> None:
        while not self._is_over.is_set():
            most = chance.choice([2, 20, None])  # The short ones are given up halfway.
            self._check("replayed", most, rewind=chance.uniform(0.5, 4), duration=1.5)

    def _check_nothing_is_left(self, descriptors: int) -> None:
        pid = self._server.popen.pid
        try:
            wait_until(lambda: "cudaring-replay" not in thread_names(pid), "the replays to end")
            wait_until(lambda: ring_descriptors(pid) <= descriptors, "the descriptors to be closed")
        except TimeoutError as error:
            raise Broken("leak", str(error)) from None
