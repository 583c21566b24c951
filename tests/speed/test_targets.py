"""A target is called met only on trials that were whole. The figures here are made up."""

import pytest

from benchmarks.results import Result, Results
from benchmarks.suites import Case
from benchmarks.targets import P50, P99, verdicts

OURS, THEIRS = Case("latency", "cudaring"), Case("latency", "nvcodec-import")
WHOLE = {"sent": 250.0, "due": 250.0, "dropped": 0.0}


def is_met(title: str, *trials: Result) -> bool | None:
    found = verdicts(Results({"gpu": "any"}, list(trials)))
    return next(verdict.met for verdict in found if verdict.title.startswith(title))


@pytest.mark.parametrize(
    ("second_repeat", "met"),
    [
        (WHOLE | {P50: 200}, True),
        (WHOLE | {P50: 900}, False),
        (WHOLE | {P50: 200, "dropped": 1}, False),
        (WHOLE | {P50: 200, "sent": 160}, False),
        ({}, None),
    ],
)
def test_a_ratio_needs_every_repeat_at_its_pace_with_no_loss(
    second_repeat: dict[str, float], met: bool | None
) -> None:
    theirs = [Result(THEIRS, repeat, "ok", WHOLE | {P50: 650}) for repeat in (0, 1)]
    ours = [Result(OURS, 0, "ok", WHOLE | {P50: 200}), Result(OURS, 1, "ok", second_repeat)]
    assert is_met("Latency p50:", *theirs, *ours) is met


@pytest.mark.parametrize(
    ("after", "freed_mib", "met"), [(4, 52, True), (8, 36, False), (4, 0, False)]
)
def test_slots_are_given_back_only_if_the_gpu_has_their_memory_again(
    after: int, freed_mib: int, met: bool
) -> None:
    counts = {
        "slots": 1,
        "slots_in_burst": 17,
        "slots_after": after,
        "freed_bytes": freed_mib << 20,
    }
    trial = Result(Case("memory", "cudaring", consumers=8), 0, "ok", WHOLE | counts)
    assert is_met("Slots after", trial) is met


@pytest.mark.parametrize(("p99", "met"), [(300, True), (2550, False)])
def test_the_p99_with_every_core_busy_may_be_twice_shmsinks(p99: float, met: bool) -> None:
    trials = [
        Result(Case("under-load", name), 0, "ok", WHOLE | {P99: figure})
        for name, figure in (("cudaring", p99), ("shmsink", 167))
    ]
    found = verdicts(Results({}, trials))
    assert [verdict.met for verdict in found if "every core busy" in verdict.title] == [met]


def test_a_target_without_a_trial_is_listed_as_not_measured() -> None:
    assert is_met("Drops, 16 rings") is None


def test_an_unclean_end_fails_a_run_if_it_is_ours() -> None:
    assert Result(OURS, 0, "unclean end: it hangs", WHOLE).is_failure
    assert not Result(THEIRS, 0, "unclean end: it hangs", WHOLE).is_failure
