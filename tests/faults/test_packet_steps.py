"""A real peer of a ring of packets is killed, or frozen, at each step that the library marks."""

import signal

import pytest

from faults.scenes import check_bystander_got_everything, let_frames_pass
from faults.steps import PACKET_STEPS
from support.peers import wire
from support.peers.programs import PacketConsumer, PacketProducer
from support.processes import wait_until

#: Of packets of this size, 8 pass the producer's max-bytes, and the 13th starts the second segment.
SIZE = "size 262144"
PACKETS = 30

#: For each step: the visit at which it is struck, and how many packets are published by then.
PRODUCER_STEPS = {
    "producer.read-hello": (1, 0),
    "producer.welcomed": (1, 0),
    "producer.paced": (1, 8),
    "producer.packet-written": (13, 12),
    "producer.packet-segment": (3, 12),  # One consumer has the second segment, and one has not.
    "producer.packet-half-published": (13, 13),
    "producer.packet-published": (13, 13),
    "producer.packet-ended": (1, PACKETS),
    "producer.closing": (1, PACKETS),
}

#: The visit at which each is struck.
CONSUMER_STEPS = {
    "consumer.connected": 1,
    "consumer.said-hello": 1,
    "consumer.welcomed": 1,
    "consumer.sleeping": 1,
    "consumer.packet-segment": 2,
    "consumer.packet-found": 7,
    "consumer.packet-taken": 7,
    "consumer.said-goodbye": 1,
}


def test_every_step_is_struck():
    assert sorted(PRODUCER_STEPS | CONSUMER_STEPS) == PACKET_STEPS


class ProducerScene:
    """One run of a producer that passes every step of its own, before two consumers."""

    def __init__(self, ring, action, step):
        options = {"reconnect": "always", "hold": 2}
        self.lossless = ring.start(PacketConsumer, delivery="lossless", stall=0, **options)
        self.lossy = ring.start(PacketConsumer, **options)
        visit, self.published = PRODUCER_STEPS[step]
        self.producer = ring.start(PacketProducer, step=f"{action}:{step}:{visit}")

        consumers = self.lossless, self.lossy
        for consumer in consumers:
            consumer.expect("started")
        if self.published:
            for consumer in consumers:
                consumer.expect("connected")
            self.play()
        if step != "producer.paced":  # Which a stalled consumer makes certain.
            self.lossless.resume()
        wait_until(lambda: self.producer.frozen or self.producer.ended, step)
        self.lossless.resume()

    def play(self):
        self.producer.tell(SIZE, f"publish {PACKETS}", "finish", "close")


@pytest.mark.parametrize("step", PRODUCER_STEPS)
def test_consumers_get_all_that_was_published_by_a_producer_killed_at(packet_ring, step):
    scene = ProducerScene(packet_ring, "kill", step)
    assert scene.producer.wait() == -signal.SIGKILL

    successor = packet_ring.producer()
    successor.do("wait 2", "publish 5")
    for consumer in scene.lossless, scene.lossy:
        consumer.expect("took", stream=successor.stream_id, sequence=5)
        consumer.stop()
    assert scene.lossless.sequences() == [*range(1, scene.published + 1), *range(1, 6)]


@pytest.mark.parametrize("step", PRODUCER_STEPS)
def test_consumers_can_leave_or_wait_for_a_producer_frozen_at(packet_ring, step):
    scene = ProducerScene(packet_ring, "stop", step)
    assert scene.producer.frozen
    scene.lossy.stop()

    scene.producer.thaw()
    scene.lossless.expect("connected")
    if not scene.published:
        scene.play()
    scene.producer.succeeds()
    scene.lossless.expect("checked", PACKETS)
    scene.lossless.stop()
    assert scene.lossless.summary()["verified"] == PACKETS
    assert not scene.lossless.said("lost")


def start_consumer_scene(ring, action, step, delivery):
    """A running stream with a lossless bystander, and a victim that passes all its steps."""
    producer, bystander = ring.pair(name="bystander", delivery="lossless", quiet=1)
    options = {"name": "victim", "delivery": delivery, "hold": 2, "frames": 20}
    stream = SIZE, "period 1000", "stream"
    # A victim that is slower than the stream would never sleep, so for that step it goes first.
    goes_first = step == "consumer.sleeping"
    if not goes_first:
        producer.do(*stream)
    victim = ring.start(PacketConsumer, step=f"{action}:{step}:{CONSUMER_STEPS[step]}", **options)
    wait_until(lambda: victim.ended or victim.frozen, step)
    if goes_first:
        producer.do(*stream)
    return producer, bystander, victim


@pytest.mark.parametrize("step", CONSUMER_STEPS)
def test_the_stream_outlives_a_lossless_consumer_killed_at(packet_ring, step):
    producer, bystander, victim = start_consumer_scene(packet_ring, "kill", step, "lossless")
    assert victim.wait() == -signal.SIGKILL
    let_frames_pass(packet_ring, 20)
    assert list(wire.consumers(packet_ring.address)) == ["bystander"]
    check_bystander_got_everything(producer, bystander)
    assert "thrown out" not in producer.output


@pytest.mark.parametrize("step", CONSUMER_STEPS)
def test_the_stream_passes_a_consumer_frozen_at(packet_ring, step):
    producer, bystander, victim = start_consumer_scene(packet_ring, "stop", step, "drop-oldest")
    assert victim.frozen
    let_frames_pass(packet_ring, 40)  # More than is kept.
    victim.thaw()
    assert victim.summary()["verified"] == 20
    check_bystander_got_everything(producer, bystander)
    assert not producer.said("warning")
