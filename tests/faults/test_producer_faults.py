"""A producer dies, freezes, fails or is replaced."""

import pytest

from support.peers import wire
from support.peers.programs import Consumer, Producer
from support.peers.promises import except_event_mode, within
from support.peers.wire import Code

on_timeline = pytest.mark.parametrize("backend", ["timeline"])


def test_a_killed_producer_is_reported_within_100_ms_and_held_frames_stay(ring, backend):
    def trial():
        producer, consumer = ring.pair(hold=3)
        producer.do("publish 3")
        consumer.expect("checked", 3)
        start_ns = producer.strike()
        lost = consumer.expect("lost")
        assert f"Lost the producer at {ring.address}: it died" in lost.message
        assert lost["unfinished"] == 0
        producer.wait()
        consumer.stop()
        assert [line["torn"] for line in consumer.said("rechecked")] == [0, 0, 0]
        return lost.ms_after(start_ns)

    within(100, f"noticing a killed producer on {backend}", trial)


@except_event_mode
def test_a_consumer_resumes_in_another_format_and_gets_no_old_frame(ring, backend):
    first, consumer = ring.pair(stall=1, hold=1)
    first.do("publish 1")
    consumer.expect("stalled")
    first.do("publish 3")
    first.kill()
    second = ring.producer(format="RGBA")
    second.do("wait 1", "size 333 77", "publish 2", "close")
    consumer.resume()

    summary = consumer.summary()
    assert (summary["verified"], summary["dropped"]) == (3, 3)
    assert [(line["stream"], line.fields["format"]) for line in consumer.said("took")] == [
        (first.stream_id, "NV12"),
        (second.stream_id, "RGBA"),
        (second.stream_id, "RGBA"),
    ]


@pytest.mark.parametrize("options", [{"delivery": "lossless"}, {"reconnect": "never"}], ids=str)
def test_a_killed_producer_is_an_error_where_reconnect_is_never(ring, backend, options):
    producer, consumer = ring.pair(**options)
    producer.kill()
    error = consumer.expect("error")
    assert error["code"] == Code.PRODUCER_LOST
    assert ring.address in error.message and "reconnect=on-loss" in error.message


@pytest.mark.parametrize("backend", ["host", "stream"])
def test_a_lossless_consumer_may_drain_a_dead_producer_and_go_on(ring, backend):
    first, consumer = ring.pair(delivery="lossless", reconnect="on-loss", stall=0)
    first.do("publish 3")
    first.kill()
    consumer.expect("lost")
    consumer.resume()
    ring.producer().do("wait 1", "publish 5", "close")
    assert consumer.summary()["verified"] == 8


def start_endless_write(producer, consumer):
    producer.do("publish 1")
    consumer.expect("checked")
    producer.do("work 3000000", "publish 1")
    assert consumer.expect("took", sequence=2)["pending"]


@on_timeline
def test_a_producer_killed_with_gpu_work_pending_leaves_no_stream_waiting(ring, backend):
    def trial():
        producer, consumer = ring.pair()
        start_endless_write(producer, consumer)
        start_ns = producer.strike()
        lost = consumer.expect("lost")
        assert lost.message.endswith("Unfinished frames, which may be torn: 2")
        freed = consumer.expect("checked", sequence=2)
        assert freed["torn"]
        print(f"measured: the freed stream's kernel ended after {freed.ms_after(start_ns):.1f} ms")
        producer.wait()
        ring.producer().do("wait 1", "publish 2", "close")
        summary = consumer.summary()
        assert (summary["verified"], summary["unfinished"]) == (3, 1)
        return lost.ms_after(start_ns)

    within(100, "noticing a producer killed with GPU work pending", trial)


@on_timeline
def test_a_consumer_closes_within_1_s_while_its_stream_waits_for_a_frozen_producer(ring, backend):
    def trial():
        producer, consumer = ring.pair()
        start_endless_write(producer, consumer)
        producer.freeze()
        took_ms = consumer.stop()
        assert consumer.expect("disconnected")["unfinished"] == 1
        producer.kill()
        return took_ms

    within(1000, "closing with a stream waiting", trial)


@on_timeline
def test_a_live_producer_that_never_finishes_a_frame_is_dropped(ring, backend):
    producer, consumer = ring.pair()
    producer.do("work 40000000", "publish 1")
    lost = consumer.expect("lost")
    assert "did not finish a frame in 10 s" in lost.message and lost["unfinished"] == 1
    assert consumer.expect("checked")["torn"]


@pytest.mark.parametrize("backend", ["timeline", "stream"])
def test_a_producer_whose_context_fails_reports_it_and_frees_its_consumers(ring, backend):
    producer, consumer = ring.pair()
    producer.do("publish 1")
    consumer.expect("checked")
    producer.tell("work 500000", "trap")

    assert "CUDA_ERROR_" in producer.expect("failed").message
    lost = consumer.expect("lost")
    assert "CUDA_ERROR_" in lost.message
    assert lost["unfinished"] == (backend == "timeline")
    assert producer.popen.poll() is None
    ring.producer().do("wait 1", "publish 2", "close")
    assert consumer.summary()["verified"] == 3


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline", "event"])
def test_the_check_finds_torn_frames_once_the_wait_is_taken_out(ring, backend):
    producer, careful = ring.pair(delivery="lossless")
    careless = ring.consumer(remove="wait")
    producer.do("work 30000", "publish 20", "finish")
    assert careless.expect("broken").fields["what"] == "torn"
    assert careful.summary()["verified"] == 20


@except_event_mode
def test_a_lossless_consumer_gets_all_of_a_producer_that_was_replaced_at_once(ring, backend):
    first, consumer = ring.pair(delivery="lossless", buffer_size=40, stall=0)
    first.tell("work 1000", "publish 40", "close")
    first.succeeds()
    ring.producer().do("publish 5")
    consumer.resume()
    assert consumer.summary()["verified"] == 40
    assert consumer.said("ended") and not consumer.said("lost")
    assert not wire.stats(ring.address).held


@except_event_mode
def test_reconnect_always_follows_one_producer_after_another(ring, backend):
    consumer = ring.start(Consumer, delivery="lossless", reconnect="always", frames=15)
    for _ in range(3):
        producer = ring.start(Producer)
        producer.tell("wait 1", "publish 5", "close")
        producer.succeeds()
    assert consumer.summary()["verified"] == 15
    assert consumer.sequences() == [1, 2, 3, 4, 5] * 3


def test_a_consumer_closes_within_1_s_of_a_frozen_producer_and_keeps_its_frames(ring, backend):
    def trial():
        producer, consumer = ring.pair(delivery="lossless", hold=2, stall=2)
        producer.tell("publish 10")
        consumer.expect("stalled")
        producer.freeze()
        took_ms = consumer.stop()
        assert [line["torn"] for line in consumer.said("rechecked")] == [0, 0]
        producer.thaw()
        assert producer.expect("done")["frames"] == 10
        producer.stop()
        return took_ms

    within(1000, f"closing a consumer of a frozen producer on {backend}", trial)
