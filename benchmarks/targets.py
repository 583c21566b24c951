"""The targets, and whether a run met them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from benchmarks.measures import KEPT_SLOTS
from benchmarks.results import Results, Spread
from benchmarks.suites import MEMORY, PACKET_SIZES, Case, rivals_in_rate

P50 = "latency_p50_us"
P99 = "latency_p99_us"

#: A paced trial that sends less of its frames than this was not the trial that it claims to be.
LEAST_PACE = 0.9


@dataclass(frozen=True)
class Verdict:
    title: str
    target: str
    measured: str
    #: None where the run does not tell.
    met: bool | None


def _checked(verdict: Verdict, results: Results, *cases: Case) -> Verdict:
    """A figure counts only if each of its trials ran, and ours kept the pace and lost nothing."""
    for trial in (trial for trial in results.trials if trial.case in cases):
        n = trial.metrics
        if not n:
            verdict = replace(verdict, met=None, measured=f"{verdict.measured}; a trial is missing")
        elif not trial.case.is_ours:
            continue
        elif n["dropped"]:
            flaw = f"ours lost {n['dropped']:.0f} frames"
            return replace(verdict, met=False, measured=f"{verdict.measured}; {flaw}")
        elif n["sent"] < LEAST_PACE * n.get("due", 0):
            flaw = f"ours sent {n['sent']:.0f} of {n['due']:.0f} frames"
            return replace(verdict, met=False, measured=f"{verdict.measured}; {flaw}")
    return verdict


@dataclass(frozen=True)
class Ratio:
    """The figure of `over` divided by that of `under`, within each repeat."""

    title: str
    metric: str
    over: Case
    under: Case
    bound: float
    at_most: bool = False

    def judge(self, results: Results) -> Verdict:
        target = f"{'<=' if self.at_most else '>='} {self.bound:g}x"
        over, under = (results.by_repeat(case, self.metric) for case in (self.over, self.under))
        repeats = over.keys() & under.keys()
        if not repeats:
            return Verdict(self.title, target, "", None)
        ratio = Spread.of([over[repeat] / under[repeat] for repeat in repeats])
        a, b = (Spread.of(list(side.values())).median for side in (over, under))
        measured = f"{ratio.median:.2f}x ({ratio.low:.2f} to {ratio.high:.2f}): {a:.1f} / {b:.1f}"
        met = ratio.median <= self.bound if self.at_most else ratio.median >= self.bound
        if self.over.measure == "rate":
            lost, sent = (results.by_repeat(self.under, name) for name in ("dropped", "sent"))
            measured += f"; the other lost {sum(lost.values()) / sum(sent.values()):.0%}"
        return _checked(Verdict(self.title, target, measured, met), results, self.over, self.under)


def _ratios(gpu: bool) -> Iterator[Ratio]:
    rival = "nvcodec-import" if gpu else "shmsink"

    def lower(title: str, metric: str, case: Case, bound: float) -> Ratio:
        return Ratio(
            f"{title}: {rival} / ours", metric, replace(case, transport=rival), case, bound
        )

    one, rate = Case("latency", "cudaring"), Case("rate", "cudaring")
    yield lower("Latency p50", P50, one, 2.5 if gpu else 1)
    yield lower("Latency p99", P99, one, 2.5 if gpu else 1)
    if not gpu:
        unixfd = replace(one, transport="unixfdsink")
        yield Ratio("Latency p50: unixfdsink / ours", P50, unixfd, one, 1)
        ours, theirs = (Case("under-load", name) for name in ("cudaring", rival))
        title = f"Latency p99, every core busy: ours / {rival}"
        yield Ratio(title, P99, ours, theirs, 2, at_most=True)
    else:
        yield lower("Latency p50, busy-poll", P50, replace(one, transport="cudaring-busy-poll"), 4)
        yield lower("Latency p50, 8 consumers", P50, replace(one, consumers=8), 5)
        yield lower("Latency p50, beside a model", P50, Case("beside-model", "cudaring"), 1)
        for reader in "words", "kernel":
            for consumers in 1, 8:
                case = replace(one, reader=reader, consumers=consumers)
                title = f"Latency p50, {reader} x{consumers}: ours / floor"
                yield Ratio(title, P50, case, replace(case, transport="floor"), 1.25, at_most=True)
    for name in rivals_in_rate(gpu):
        other, bound = replace(rate, transport=name), 10 if gpu else 1
        yield Ratio(f"Frames a second: ours / {name}", "delivered_per_s", rate, other, bound)
    if gpu:
        yield lower("Producer blocked", "blocked_us", Case("blocked", "cudaring"), 15)
        yield lower("CPU time a frame", "cpu_us", one, 2.5)
    large, small = (Case("cost", "cudaring", size) for size in ("8K", "720p"))
    yield Ratio("Cost of a frame: 8K / 720p", "cost_us", large, small, 1.1, at_most=True)
    for size in PACKET_SIZES:
        ours, theirs = Case("latency", "cudaring-packets", size), Case("latency", "shmsink", size)
        yield Ratio(f"Latency p50 at {size} a packet: shmsink / ours", P50, theirs, ours, 1)
        ours, theirs = (replace(case, measure="rate") for case in (ours, theirs))
        yield Ratio(
            f"Packets of {size} a second: ours / shmsink", "delivered_per_s", ours, theirs, 1
        )


#: What was measured, and whether that meets the target.
Finding = tuple[str, bool | None]
Counts = dict[str, int]


def _slots(n: Counts) -> Finding:
    return str(n["slots"]), n["slots"] <= 8


def _given_back(n: Counts) -> Finding:
    burst, after = n["slots_in_burst"], n["slots_after"]
    return f"{burst}, then {after}", after <= max(n["slots"], KEPT_SLOTS) and after < burst


def _given_back_to_the_gpu(n: Counts) -> Finding:
    """The driver's count shows whether the consumers have let go of them too."""
    measured, met = _given_back(n)
    freed = n["freed_bytes"] >= (n["slots_in_burst"] - n["slots_after"]) * MEMORY.frame_bytes
    return f"{measured}, which freed {n['freed_bytes'] >> 20} MiB", met and freed


def _copies(n: Counts) -> Finding:
    new = n["new_slots"], n["copies"]
    return f"{new[0]} and {new[1]} in {n['sent']} frames", not any(new)


def _calls(n: Counts) -> Finding:
    if "ordering_calls" not in n:
        return "the counter saw no call at all", None
    calls = [n[f"{kind}_calls"] for kind in ("allocate", "import", "copy", "synchronize")]
    return f"{calls} in {n['sent']} frames; {n['ordering_calls']} to order work", not any(calls)


def _wakeups(n: Counts) -> Finding:
    ours, drivers = n["idle_wakeups"], n["idle_wakeups_of_driver"]
    return f"{ours}; the driver's threads had {drivers}", ours == 0


def _drops(n: Counts) -> Finding:
    return f"{n['dropped']} of {n['sent']} frames to each of 4 consumers", n["dropped"] == 0


def _counts(results: Results) -> Iterator[Verdict]:
    def row(measure: str, title: str, target: str, find: Callable[[Counts], Finding]) -> Verdict:
        case = next((case for case in results.cases if case.measure == measure), None)
        if not case:
            return Verdict(title, target, "", None)
        counts = {name: round(value) for name, value in results.medians(case).items()}
        return _checked(Verdict(title, target, *find(counts)), results, case)

    given_back = _given_back_to_the_gpu if results.gpu else _given_back
    yield row("memory", "Slots, 8 consumers", "<= 8", _slots)
    yield row("memory", "Slots after a burst", "given back", given_back)
    yield row("steady", "New slots and copies", "0", _copies)
    if results.gpu:
        yield row("steady", "Calls to allocate, import, copy, synchronize", "0", _calls)
    yield row("steady", "Wake-ups while idle", "0", _wakeups)
    yield row("rings", "Drops, 16 rings", "0", _drops)


def verdicts(results: Results) -> list[Verdict]:
    return [*(ratio.judge(results) for ratio in _ratios(results.gpu)), *_counts(results)]
