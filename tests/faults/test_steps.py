"""A real peer is killed, or frozen, at each step of the protocol that the library marks."""

import signal

import pytest

from faults.scenes import check_bystander_got_everything, let_frames_pass
from faults.steps import FRAME_STEPS, STEPS
from support.peers import wire
from support.peers.programs import Consumer, Producer
from support.peers.promises import on_host_and_timeline
from support.processes import wait_until

#: Steps that come with every frame are struck at a later visit, when frames are held and queued.
EVERY_FRAME = {"signalled", "described", "half-offered", "offered", "published"}
EVERY_FRAME |= {"found-offer", "took", "releasing", "released"}


def steps_of(side):
    # On a busy GPU each frame may be written before a consumer gets to it, and then none waits.
    marks = {"consumer.waiting": [pytest.mark.alone]}
    names = [name for name in FRAME_STEPS if name.startswith(side + ".")]
    return pytest.mark.parametrize("step", [pytest.param(n, marks=marks.get(n, [])) for n in names])


def order(action, step):
    return f"{action}:{step}:{7 if step.partition('.')[2] in EVERY_FRAME else 1}"


def test_every_step_belongs_to_one_side_and_has_a_name_of_its_own():
    assert {name.partition(".")[0] for name in STEPS} == {"producer", "consumer"}
    assert len(set(STEPS)) == len(STEPS)


class ProducerScene:
    """One run of a producer that passes every step of its own, before two consumers."""

    def __init__(self, ring, action, step):
        with wire.open_socket() as stale:
            stale.bind(ring.address)
        options = {"reconnect": "always", "hold": 2}
        self.lossless = ring.start(Consumer, delivery="lossless", work_us=1000, stall=0, **options)
        self.lossy = ring.start(Consumer, delivery="latest", work_us=10000, **options)
        self.producer = ring.start(Producer, step=order(action, step))
        self.playing = False
        self.work_us = 0 if ring.backend == "host" else 4000

        consumers = self.lossless, self.lossy
        for consumer in consumers:
            consumer.expect("started")
        wait_until(lambda: self.struck() or all(c.said("connected") for c in consumers), step)
        if not self.struck():
            self.play()
        if step != "producer.paced":  # Which a stalled consumer makes certain.
            self.lossless.resume()
        wait_until(self.struck, step)
        self.lossless.resume()

    def struck(self):
        return self.producer.frozen or self.producer.ended

    def play(self):
        self.playing = True
        self.producer.tell(f"work {self.work_us}", "publish 15", "finish", "close")


@on_host_and_timeline
@steps_of("producer")
def test_consumers_outlive_a_producer_killed_at(ring, backend, step):
    scene = ProducerScene(ring, "kill", step)
    assert scene.producer.wait() == -signal.SIGKILL

    successor = ring.producer()
    successor.do("wait 2", "publish 5")
    for consumer in scene.lossless, scene.lossy:
        consumer.expect("took", stream=successor.stream_id, sequence=5)
        consumer.stop()
    scene.lossless.expect("took", 5, stream=successor.stream_id)


@on_host_and_timeline
@steps_of("producer")
def test_consumers_can_leave_or_wait_for_a_producer_frozen_at(ring, backend, step):
    scene = ProducerScene(ring, "stop", step)
    assert scene.producer.frozen
    scene.lossy.stop()

    scene.producer.thaw()
    scene.lossless.expect("connected")
    if not scene.playing:
        scene.play()
    scene.producer.succeeds()
    scene.lossless.expect("checked", 15)
    scene.lossless.stop()
    assert scene.lossless.summary()["verified"] == 15
    assert not scene.lossless.said("lost")


def start_consumer_scene(ring, action, step, delivery):
    """A running stream with a lossless bystander, and a victim that passes all its steps."""
    if step == "consumer.waiting" and ring.backend == "host":
        pytest.skip("only a GPU stream waits")
    producer, bystander = ring.pair(name="bystander", delivery="lossless", quiet=1)
    options = {"name": "victim", "delivery": delivery, "hold": 2, "frames": 20}
    # A victim starts some frames behind, and waits for a write only once it has caught up.
    work_us = 1000 if ring.backend == "host" else 20_000 if step == "consumer.waiting" else 4000
    stream = f"work {work_us}", "stream"
    # A victim that is slower than the stream would never sleep, so for that step it goes first.
    goes_first = step == "consumer.sleeping"
    if not goes_first:
        producer.do(*stream)
    victim = ring.start(Consumer, step=order(action, step), **options)
    if goes_first:
        wait_until(lambda: victim.ended or victim.frozen, step)
        producer.do(*stream)
    return producer, bystander, victim


@on_host_and_timeline
@steps_of("consumer")
def test_the_stream_outlives_a_lossless_consumer_killed_at(ring, backend, step):
    producer, bystander, victim = start_consumer_scene(ring, "kill", step, "lossless")
    assert victim.wait() == -signal.SIGKILL
    let_frames_pass(ring, 20)
    assert list(wire.stats(ring.address).held) == ["bystander"]
    check_bystander_got_everything(producer, bystander)
    assert "thrown out" not in producer.output


@on_host_and_timeline
@steps_of("consumer")
def test_the_stream_passes_a_consumer_frozen_at(ring, backend, step):
    producer, bystander, victim = start_consumer_scene(ring, "stop", step, "drop-oldest")
    wait_until(lambda: victim.frozen or victim.ended, step)
    assert victim.frozen
    let_frames_pass(ring, 40)
    assert wire.stats(ring.address).slots <= 4 + 4 + 3 + 1
    victim.thaw()
    assert victim.summary()["verified"] == 20
    check_bystander_got_everything(producer, bystander)
    assert not producer.said("warning")
