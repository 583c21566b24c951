"""A consumer dies or freezes."""

from support.peers import wire
from support.peers.promises import within
from support.processes import wait_until


def fill_lossless_queue(ring, producer, consumer):
    """The consumer holds 2 frames and has 3 queued, and the producer waits with the sixth."""
    producer.tell("publish 20")
    consumer.expect("stalled")
    wait_until(lambda: wire.stats(ring.address).frames == 5, "the queue to fill")


def test_a_killed_consumer_stops_pacing_within_100_ms(ring, backend):
    def trial():
        producer, victim = ring.pair(name="victim", delivery="lossless", hold=2, stall=2)
        other = ring.consumer(name="other", delivery="lossless")
        fill_lossless_queue(ring, producer, victim)
        start_ns = victim.strike()
        warning = producer.expect("warning")
        assert '"victim"' in warning.message and "lossless and died" in warning.message
        assert list(wire.stats(ring.address).held) == ["other"]
        producer.do("finish")
        assert other.summary()["verified"] == 20
        producer.stop()
        return warning.ms_after(start_ns)

    within(100, f"noticing a killed consumer on {backend}", trial)


def test_the_slots_of_killed_consumers_are_used_again(ring, backend):
    producer = ring.producer(max_slots=15)  # Room for one consumer.
    for round_number in range(1, 5):
        consumer = ring.consumer(delivery="lossless", hold=4, stall=4)
        producer.do("publish 7")
        consumer.expect("stalled")
        consumer.kill()
        producer.expect("disconnected", round_number)
    stats = wire.stats(ring.address)
    assert (stats.frames, stats.dropped, stats.slots) == (28, 0, 7)


def test_a_frozen_consumer_costs_the_others_nothing_and_wakes_to_intact_frames(ring, backend):
    producer, sleeper = ring.pair(name="sleeper", hold=4, stall=4, buffer_size=4)
    other = ring.consumer(delivery="lossless", quiet=1)
    producer.do("publish 4")
    sleeper.expect("stalled")
    sleeper.freeze()
    producer.do("publish 150", "size 1920 1080", "publish 10", "size 64 48", "publish 136")
    producer.do("finish")

    assert other.summary()["verified"] == 300
    stats = wire.stats(ring.address)
    assert stats.held["sleeper"] == 4
    assert stats.dropped == 0 and stats.slots <= 4 + 4 + 4 + 1
    sleeper.thaw()
    sleeper.stop()
    assert [line["torn"] for line in sleeper.said("rechecked")] == [0] * 4


def test_a_consumer_frozen_through_many_size_changes_goes_on_afterwards(ring):
    producer, sleeper = ring.pair()
    producer.do("publish 1")
    sleeper.expect("checked")
    sleeper.freeze()
    for size in range(60):  # More new slots than its socket holds.
        producer.tell(f"size 256 {32 + 16 * size}", "publish 1")
    producer.do("size 64 48")
    assert wire.stats(ring.address).slots <= 5
    sleeper.thaw()
    producer.tell("period 1000", "stream")
    wait_until(lambda: sleeper.sequences()[-1] > 61, "a new frame")
    sleeper.stop()
    assert not sleeper.said("lost")


def test_a_producer_closes_within_1_s_of_a_frozen_lossless_consumer(ring, backend):
    def trial():
        producer, consumer = ring.pair(delivery="lossless", hold=2, stall=2)
        fill_lossless_queue(ring, producer, consumer)
        consumer.freeze()
        took_ms = producer.stop()
        consumer.thaw()
        if backend == "event":  # The events of the queued slots went with their producer.
            consumer.stop()
        else:
            consumer.resume()
            assert consumer.summary()["verified"] == 5 and consumer.said("ended")
        assert consumer.said("rechecked")
        return took_ms

    within(1000, f"closing a paced producer on {backend}", trial)
