"""A lossless Batcher gives every frame once and in order, raises failures, and ends."""

import asyncio
import collections
import contextlib
import itertools
import logging
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from python.pictures import values_of
from support import built
from support.peers import wire
from support.peers.mocks import MockProducer
from support.processes import wait_until

cudaring = built.package()


class Rings(contextlib.ExitStack):
    """Producers in this process, whose frames each have one value, and a Batcher of them."""

    def __init__(self, folder, memory):
        super().__init__()
        self.folder, self.memory = folder, memory
        self.threads = self.enter_context(ThreadPoolExecutor(8))

    def start(self, names, absent="", sync_mode="timeline", **options):
        self.producers = {
            name: self.enter_context(
                cudaring.Producer(self.folder / name, memory=self.memory, sync_mode=sync_mode)
            )
            for name in names
        }
        self.batcher = self.enter_context(
            cudaring.Batcher(
                [self.folder / name for name in names + absent],
                (4, 4),
                dtype="uint8",
                delivery="lossless",
                device="cpu" if self.memory == "host" else None,
                **options,
            )
        )
        for producer in self.producers.values():
            assert producer.wait_for_consumers(timeout=60)
        return self.batcher

    def publish(self, name, values):
        for value in values:
            assert self.producers[name].publish(np.full((8, 8), value, np.uint8))

    def play(self, name, count):
        """Publishes the values from 0 on, and ends, on another thread."""

        def run():
            self.publish(name, range(count))
            self.producers[name].close()

        self.threads.submit(run)

    def states(self):
        return [ring.state for ring in self.batcher.stats().values()]


def read(batch):
    """Each row's ring and value."""
    rows = values_of(batch).reshape(len(batch), -1)
    assert (rows == rows[:, :1]).all()
    return [(address[-1], row[0]) for address, row in zip(batch.addresses, rows, strict=True)]


@pytest.fixture
def rings(request, folder):
    memory = request.getfixturevalue("memory") if "memory" in request.fixturenames else "host"
    with Rings(folder, memory) as result:
        yield result


@pytest.mark.parametrize("seed", range(8))
def test_every_frame_comes_once_and_in_order_in_full_batches(rings, memory, seed, caplog):
    chance = random.Random(seed)
    counts = {name: chance.choice([0, 1, 7, 90, 250]) for name in "abcdef"[: chance.randint(1, 6)]}
    rows = chance.choice([1, 2, 5, 16, 64])
    batcher = rings.start("".join(counts), max_batch=rows)
    for name, count in counts.items():
        rings.play(name, count)

    lengths, values = [], collections.defaultdict(list)
    for batch in batcher:
        lengths.append(len(batch))
        assert read(batch) == sorted(read(batch))
        for (name, value), frame in zip(read(batch), batch.frames, strict=True):
            assert frame.sequence == value + 1
            values[name].append(value)
    assert {name: values[name] for name in counts} == {n: list(range(c)) for n, c in counts.items()}
    full, rest = divmod(sum(counts.values()), rows)
    assert lengths == [rows] * full + [rest] * (rest > 0)
    assert [(ring.state, ring.delivered, ring.dropped) for ring in batcher.stats().values()] == [
        ("ended", count, 0) for count in counts.values()
    ]
    with pytest.raises(cudaring.EndOfStream):
        batcher.receive(0)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_batch_waits_until_it_is_full_and_the_rings_share_its_rows(rings):
    batcher = rings.start("abc", max_batch=4, wait=0)
    rings.publish("a", range(3))
    assert batcher.receive(0.05) is None
    rings.publish("a", [3])
    assert read(batcher.receive(60)) == [("a", value) for value in range(4)]

    for name in "abc":
        rings.publish(name, range(4))
    served = [[name for name, _ in read(batcher.receive(60))] for _ in range(3)]
    assert all(set(names) == set("abc") for names in served)


def test_a_rings_size_and_format_may_change_within_a_batch(rings, memory):
    batcher = rings.start("a", max_batch=4, fit="stretch", interpolation="nearest")
    picture = np.arange(16, dtype=np.uint8).reshape(4, 4)
    for pixels in picture, picture.repeat(3, 1), np.dstack([picture] * 3), picture:
        rings.producers["a"].publish(pixels)
    assert (values_of(batcher.receive(60)) == picture).all()


def test_one_ring_gives_at_most_128_rows(rings):
    batcher = rings.start("a", max_batch=1024)
    rings.play("a", 200)
    assert [len(batch) for batch in batcher] == [128, 72]


def test_a_failure_is_raised_once_after_the_rings_last_frame(rings, memory):
    batcher = rings.start("ab", sync_mode="stream", max_batch=8)  # So no frame is unfinished.
    rings.publish("a", range(7))  # As many as its queue holds.
    rings.producers["a"].abort("the disk is gone")
    assert read(batcher.receive(60)) == [("a", value) for value in range(7)]
    with pytest.raises(cudaring.ProducerLostError, match=f"{rings.folder}/a.*the disk is gone$"):
        batcher.receive(60)
    wait_until(lambda: rings.states()[1] != "absent", "b's connection, which is reported later")
    assert rings.states() == ["unusable", "live"]

    rings.play("b", 10)
    assert [row for batch in batcher for row in read(batch)] == [("b", n) for n in range(10)]


def test_a_producer_that_never_comes_is_an_error(rings):
    batcher = rings.start("a", absent="b", connection_timeout=0.3)
    with pytest.raises(cudaring.NoProducerError, match=f"{rings.folder}/b within 300 ms"):
        batcher.receive(60)
    rings.play("a", 2)
    assert [read(batch) for batch in batcher] == [[("a", 0), ("a", 1)]]


def test_a_frame_that_cannot_be_converted_is_an_error(rings):
    batcher = rings.start("a")
    rings.publish("a", [5])
    rings.producers["a"].publish(rings.producers["a"].acquire("RGB10A2_LE", 8, 8))
    assert read(batcher.receive(60)) == [("a", 5)]
    with pytest.raises(cudaring.IncompatibleError, match=f"{rings.folder}/a is in RGB10A2_LE"):
        batcher.receive(60)
    assert list(batcher) == []


@pytest.mark.parametrize("torn", [2, 3], ids=["in the middle", "at the end"])
def test_a_frame_that_a_relay_passed_on_torn_is_an_error(address, torn):
    with (
        MockProducer(address) as relay,
        cudaring.Batcher([address], (4, 4), delivery="lossless", device="cpu") as batcher,
    ):
        relay.accept()
        relay.welcome()
        relay.judge(torn, wire.TORN)
        for _ in range(3):
            relay.publish()
        relay.end()
        assert [frame.sequence for frame in batcher.receive(60).frames] == list(range(1, torn))
        with pytest.raises(cudaring.ProducerLostError, match=f"source of its frame {torn}"):
            batcher.receive(60)


def test_keeping_batches_is_an_error_that_loses_nothing(rings):
    batcher = rings.start("a", max_batch=8)
    rings.play("a", 40)
    kept = []
    with pytest.raises(cudaring.MaxHeldError, match="20 frames from"):
        kept.extend(batcher)
    values = [value for batch in kept for _, value in read(batch)]
    kept.clear()
    assert values + [value for batch in batcher for _, value in read(batch)] == list(range(40))


def test_stats_take_no_more_frames_than_a_batch_needs(rings):
    batcher = rings.start("a", max_batch=4)
    rings.publish("a", range(7))
    wait_until(lambda: batcher.stats() and rings.producers["a"].stats().consumers[0].held, "it")
    for _ in range(5):
        batcher.stats()
    assert rings.producers["a"].stats().consumers[0].held == 4


def test_an_event_loop_sees_every_batch_the_failure_and_the_end(rings):
    async def values():
        return [value async for batch in batcher for _, value in read(batch)]

    batcher = rings.start("ab", max_batch=2)
    rings.threads.submit(rings.producers["b"].abort, "no more")
    with pytest.raises(cudaring.ProducerLostError, match="no more"):
        asyncio.run(values())
    rings.play("a", 31)
    assert asyncio.run(asyncio.wait_for(values(), 60)) == list(range(31))


def test_out_sets_the_length_of_the_batches(rings):
    out = np.zeros((3, 3, 4, 4), np.uint8)
    batcher = rings.start("a", out=out)
    rings.play("a", 7)
    seen = [out[:, 0, 0, 0].tolist() for _ in itertools.islice(batcher, 9)]
    assert seen == [[0, 1, 2], [3, 4, 5], [6, 114, 114]]
