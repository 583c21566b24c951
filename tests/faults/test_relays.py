"""A frame that is passed on while it is pending never tears unreported."""

import sys

import numpy as np
import pytest

from support import built, machine
from support import launch as gst
from support.peers import wire
from support.peers.mocks import MockProducer
from support.peers.programs import Consumer, Producer, Relay

PYTHON_RELAY = """
import sys, cudaring
source, address, way = sys.argv[1:]
options = dict(delivery="lossless", reconnect="on-loss", connection_timeout=None)
with cudaring.Producer(address) as out, cudaring.Consumer(source, **options) as ring:
    out.wait_for_consumers()
    for frame in ring:
        if way == "python":
            out.publish(frame)
        else:
            out.publish(frame.planes, frame.format, offset=frame.offset)
"""

CHAINS = [
    ["c++"],
    ["element"],
    ["element that copies"],
    ["python"],
    ["python by planes"],
    ["c++ with events", "element", "python"],
]

#: The first frames make the slots, so that nothing but the ring waits for the last.
LAST = 5


@pytest.fixture
def start_relay(ring, spawn):
    def start(kind, source, address, remove):
        if kind.startswith("c++"):
            backend = "event" if kind.endswith("events") else "timeline"
            options = {"backend": backend, "clone": int(kind.endswith("clones")), "remove": remove}
            return ring.start(Relay, source=source, address=address, **options)
        if kind.startswith("python"):
            command = [sys.executable, "-c", PYTHON_RELAY, source, address, kind]
            return spawn(command, built.python_environment(remove=remove))
        if not machine.has_plugin():
            pytest.skip("the plugin is not built")
        copies = "io-mode=copy" if kind.endswith("copies") else ""
        reader = gst.source(source, f"delivery=lossless reconnect=on-loss {copies}")
        sink = gst.sink(address, "timeline", "sync=false wait-for-consumers=1")
        return spawn(gst.command(f"{reader} ! {sink}"), gst.environment(remove=remove))

    return start


@pytest.fixture
def start_chain(ring, start_relay):
    """Gives the producer, the relays and the consumer, once the last frame's write has begun."""

    def start(kinds, remove=""):
        addresses = [f"{ring.address}{number}" for number in range(len(kinds) + 1)]
        producer = ring.start(Producer, address=addresses[0])
        relays = [start_relay(kind, *addresses[n : n + 2], remove) for n, kind in enumerate(kinds)]
        consumer = ring.consumer(address=addresses[-1], delivery="lossless")
        producer.do("wait 1", f"publish {LAST - 1}")
        consumer.expect("checked", sequence=LAST - 1)
        # Far longer than a time slice of the GPU, and shorter than a consumer waits for a write.
        producer.do("work 8000000", "publish 1")
        return producer, relays, consumer

    return start


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline"])
@pytest.mark.parametrize("kinds", CHAINS, ids=", ".join)
def test_a_frame_that_tears_is_reported_at_the_end_of_a_chain(start_chain, backend, kinds):
    producer, _, consumer = start_chain(kinds)
    assert consumer.expect("took", sequence=LAST)["pending"]  # So no relay has waited for it.
    producer.kill()
    assert consumer.expect("checked", sequence=LAST)["torn"]
    assert consumer.expect("unfinished").message.endswith(f"which may be torn: {LAST}")
    assert not consumer.said("lost")


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline"])
@pytest.mark.parametrize("kinds", [["c++"], ["element"], ["python"]], ids=", ".join)
def test_it_tears_unreported_with_the_protection_taken_out(start_chain, backend, kinds):
    producer, _, consumer = start_chain(kinds, remove="relay")
    assert consumer.expect("took", sequence=LAST)["pending"]
    producer.kill()
    assert consumer.expect("broken", sequence=LAST).fields["what"] == "torn"


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline"])
def test_a_clone_that_tears_while_the_relay_waits_for_it_is_left_out(start_chain, backend):
    producer, [relay], consumer = start_chain(["c++ that clones"])
    relay.expect("took", LAST)
    producer.kill()
    assert relay.expect("passed", LAST)["dropped"]
    assert consumer.sequences() == list(range(1, LAST))


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline"])
def test_pending_frames_reach_the_end_of_a_chain_whole(ring, start_relay, backend):
    first, second, third, last = (f"{ring.address}{number}" for number in range(4))
    producer = ring.start(Producer, address=first)
    start_relay("element", first, second, "")
    start_relay("python", second, third, "")
    start_relay("c++", third, last, "")
    consumer = ring.consumer(address=last, delivery="lossless")
    producer.do("wait 1", "work 6000", "publish 200", "finish")
    summary = consumer.summary()
    assert (summary["verified"], summary["unfinished"]) == (200, 0)
    assert any(line["pending"] for line in consumer.said("took"))


# The rest needs no GPU: a mock says what a relay would.


@pytest.fixture
def mock(address, keep):
    return keep(MockProducer(address))


def offer(mock, verdict):
    mock.judge(mock.sequence + 1, verdict)
    mock.publish()


def test_a_frame_known_to_be_torn_is_dropped_and_one_found_so_later_is_reported(ring, mock):
    consumer = ring.start(Consumer, hold=1)
    mock.accept()
    mock.welcome()
    offer(mock, wire.TORN)
    offer(mock, wire.PENDING)
    consumer.expect("took", sequence=2)
    mock.judge(2, wire.TORN)
    offer(mock, wire.WHOLE)
    assert consumer.expect("unfinished").message.endswith("which may be torn: 2")
    mock.end()
    assert consumer.summary()["dropped"] == 1
    assert consumer.sequences() == [2, 3] and len(consumer.said("unfinished")) == 1


def test_nothing_that_is_made_from_a_torn_frame_is_published(mock, address, folder):
    cudaring = built.package()
    with (
        cudaring.Consumer(address) as ring,
        cudaring.Producer(folder / "out", memory="host") as out,
    ):
        mock.accept()
        mock.welcome()
        offer(mock, wire.PENDING)
        torn = ring.receive(60)
        mock.judge(1, wire.TORN)
        offer(mock, wire.WHOLE)
        whole = ring.receive(60)
        for frame, is_published in (torn, False), (whole, True):
            assert frame.progress == ("finished" if is_published else "unfinished")
            darker = np.asarray(frame) // 2
            results = [
                out.publish(frame),
                out.publish(frame.planes[0]),
                out.publish_tensor(frame),
                out.publish_tensor(cudaring.to_tensor(frame, (4, 4))),
            ]
            frame.release()
            results += [
                out.publish(darker, origin=frame.origin),
                out.publish(out.acquire("GRAY8", 8, 2), origin=frame.origin),
            ]
            assert results == [is_published] * 6
        assert (out.stats().frames, out.stats().dropped) == (6, 6)
