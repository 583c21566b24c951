"""What is done with a rig, for each measure."""

import re
import sys
import time
from dataclasses import dataclass

from benchmarks.gauges import CALL_KINDS, CallCounts, context_switches
from benchmarks.rig import Rig
from benchmarks.traces import Metrics
from benchmarks.workers import ask_all

FPS = 250
WORK_US = 700
WARM_UP_SECONDS = 0.15

#: A producer gives back the slots that have lain idle for 2 s, and looks for them that often.
SETTLE_SECONDS = 2.3

#: It keeps this many, however long they lie idle.
KEPT_SLOTS = 4

DRIVER_THREAD = r" cuda(-EvtHandlr|[0-9a-f]+)$"


@dataclass(frozen=True)
class Options:
    seconds: float
    #: The number of a frame to damage, or 0.
    spoil: int


def timed(rig: Rig, options: Options) -> Metrics:
    case = rig.case
    seconds, fps, work_us = options.seconds, float(FPS), 0
    if case.measure == "rings":
        seconds, fps = 5 * seconds, 30
    elif case.measure == "under-load":
        # Its p99 needs more frames. At 250 a second each would come at the same point between two
        # of the scheduler's ticks, and that point would decide the whole trial.
        seconds, fps = 3 * seconds, 240
    elif case.measure not in ("latency", "beside-model"):
        seconds /= 2  # These have no tail to sample.
    if case.measure == "rate":
        fps = 0
    elif case.measure == "blocked":
        work_us = WORK_US
    elif case.measure == "beside-model":
        fps = 100  # Each frame waits for the model's time slice to end.
    elif case.consumers > 8:
        fps = FPS * 8 / case.consumers  # Processes take turns on the GPU, which has only so many.

    rig.connect(options.spoil)
    rig.run(0.5 if case.measure == "rings" else min(WARM_UP_SECONDS, seconds), fps, work_us)
    before = rig.cpu_us()
    frames = rig.run(seconds, fps, work_us)
    after = rig.cpu_us()
    stats = rig.stats()
    metrics = rig.figures(frames)
    producer, consumers = ((b - a) / metrics["sent"] for a, b in zip(before, after, strict=True))
    cpu = {"cpu_us": producer + consumers, "producer_cpu_us": producer}
    return metrics | cpu | stats | {"due": seconds * fps * case.rings}


def memory(rig: Rig, options: Options) -> Metrics:
    """The slots of consumers that keep up, then that each hold other frames, then keep up again."""
    rig.connect(options.spoil)
    frames = rig.run(options.seconds, FPS)
    steady = rig.stats()["slots"]
    for consumer in rig.consumers:
        consumer.ask("keep", frames=2)
        rig.run(4 / FPS, FPS)
    burst, free_in_burst = rig.stats()["slots"], rig.free_bytes()
    ask_all(rig.consumers, "keep", frames=0)
    deadline = time.monotonic() + 2 * SETTLE_SECONDS
    while rig.stats()["slots"] > max(steady, KEPT_SLOTS) and time.monotonic() < deadline:
        rig.run(0.25, FPS)
    rig.run(0.25, FPS)  # For the consumers to unmap them too.
    return rig.figures(frames) | {
        "slots": steady,
        "slots_in_burst": burst,
        "slots_after": rig.stats()["slots"],
        "freed_bytes": rig.free_bytes() - free_in_burst,
    }


def steady(rig: Rig, options: Options, calls: CallCounts) -> Metrics:
    """What happens for each frame once warm, and what happens with no frames at all."""
    # Threads that precede the pipelines are the CUDA driver's and the program's own.
    other_threads = context_switches(rig.workers).keys()
    rig.connect(options.spoil)
    rig.run(0.5, FPS)
    stats_before, calls_before = rig.stats(), calls.read()
    frames = rig.run(options.seconds, FPS)
    made, stats = calls.read() - calls_before, rig.stats()

    time.sleep(SETTLE_SECONDS)
    switches_before = context_switches(rig.workers)
    time.sleep(SETTLE_SECONDS)  # Long enough to see that look, were it to go on.
    switches = context_switches(rig.workers) - switches_before
    others = sum(
        count
        for thread, count in switches.items()
        if thread in other_threads or re.search(DRIVER_THREAD, thread)
    )
    if switches:
        print("Woken while idle:", dict(switches), file=sys.stderr)

    metrics = rig.figures(frames) | {
        "new_slots": max(stats["slots"] - stats_before["slots"], 0),
        "copies": stats["copies"] + stats["copied"],
        "idle_wakeups": switches.total() - others,
        "idle_wakeups_of_driver": others,
    }
    # Zeros prove nothing unless the counter is seen to work.
    if made["ordering"]:
        metrics |= {f"{kind}_calls": made[kind] for kind in CALL_KINDS}
    return metrics
