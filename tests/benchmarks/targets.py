"""The targets, and whether a run met them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks.results import Results, Spread
from benchmarks.suites import Case

P50 = "latency_p50_us"


@dataclass(frozen=True)
class Verdict:
    title: str
    target: str
    measured: str
    #: None where the run does not tell.
    met: bool | None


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
            lost, rival = (results.by_repeat(case, "dropped") for case in (self.over, self.under))
            sent = sum(results.by_repeat(self.under, "sent").values())
            measured += f"; ours lost {sum(lost.values()):.0f} frames"
            measured += f", the other {sum(rival.values()) / sent:.0%}"
            met = met and not any(lost.values())
        return Verdict(self.title, target, measured, met)


def _ratios(gpu: bool) -> Iterator[Ratio]:
    rival = "nvcodec-import" if gpu else "shmsink"

    def lower(title: str, metric: str, case: Case, bound: float) -> Ratio:
        return Ratio(
            f"{title}: {rival} / ours", metric, replace(case, transport=rival), case, bound
        )

    one, rate = Case("latency", "cudaring"), Case("rate", "cudaring")
    yield lower("Latency p50", P50, one, 2.5 if gpu else 1)
    yield lower("Latency p99", "latency_p99_us", one, 2.5 if gpu else 1)
    if gpu:
        yield lower("Latency p50, busy-poll", P50, replace(one, transport="cudaring-busy-poll"), 4)
        yield lower("Latency p50, 8 consumers", P50, replace(one, consumers=8), 5)
        for reader in "words", "kernel":
            for consumers in 1, 8:
                case = replace(one, reader=reader, consumers=consumers)
                title = f"Latency p50, {reader} x{consumers}: ours / floor"
                yield Ratio(title, P50, case, replace(case, transport="floor"), 1.25, at_most=True)
    title = f"Frames a second: ours / {rival}"
    yield Ratio(title, "delivered_per_s", rate, replace(rate, transport=rival), 10 if gpu else 1)
    if gpu:
        yield lower("Producer blocked", "blocked_us", Case("blocked", "cudaring"), 15)
        yield lower("CPU time a frame", "cpu_us", one, 2.5)
    large, small = (Case("cost", "cudaring", size) for size in ("8K", "720p"))
    yield Ratio("Cost of a frame: 8K / 720p", "cost_us", large, small, 1.1, at_most=True)


def _counts(results: Results) -> Iterator[Verdict]:
    def figures(measure: str) -> dict[str, int]:
        case = next((case for case in results.cases if case.measure == measure), None)
        return {name: round(n) for name, n in results.medians(case).items()} if case else {}

    if n := figures("memory"):
        yield Verdict("Slots, 8 consumers", "<= 8", str(n["slots"]), n["slots"] <= 8)
        burst, after = n["slots_in_burst"], n["slots_after"]
        met = after <= 8 and after < burst
        yield Verdict("Slots after a burst", "given back", f"{burst}, then {after}", met)
    if n := figures("steady"):
        measured = f"{n['new_slots']} and {n['copies']} in {n['sent']} frames"
        yield Verdict("New slots and copies", "0", measured, n["new_slots"] + n["copies"] == 0)
        title = "Calls to allocate, import, copy, synchronize"
        if "ordering_calls" in n:
            calls = [n[f"{kind}_calls"] for kind in ("allocate", "import", "copy", "synchronize")]
            measured = f"{calls} in {n['sent']} frames; {n['ordering_calls']} to order work"
            yield Verdict(title, "0", measured, not any(calls))
        elif results.gpu:
            yield Verdict(title, "0", "the counter saw no call at all", None)
        measured = f"{n['idle_wakeups']}; the driver's threads had {n['idle_wakeups_of_driver']}"
        yield Verdict("Wake-ups in an idle second", "0", measured, n["idle_wakeups"] == 0)
    if n := figures("rings"):
        measured = f"{n['dropped']} of {n['sent']} frames to each of 4 consumers"
        yield Verdict("Drops, 16 rings", "0", measured, n["dropped"] == 0)


def verdicts(results: Results) -> list[Verdict]:
    return [*(ratio.judge(results) for ratio in _ratios(results.gpu)), *_counts(results)]
