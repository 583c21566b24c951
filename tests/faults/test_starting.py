"""Either side starts first, and a producer claims its address safely."""

import os
import socket
import stat
from pathlib import Path

import pytest

from support.peers import wire
from support.peers.programs import Consumer, Producer
from support.peers.promises import within
from support.peers.wire import Code
from support.processes import wait_until


@pytest.mark.alone
def test_a_newcomer_waits_for_a_last_frame_that_is_still_being_written(ring, backend):
    producer = ring.producer()
    asynchronous = backend in ("timeline", "event")
    # The write outlasts the making of the consumer's CUDA context.
    producer.do("publish 2", f"work {6_000_000 if asynchronous else 1000}", "publish 1")
    consumer = ring.consumer(join="last")
    assert consumer.expect("took", sequence=3)["pending"] == asynchronous
    producer.do("close")
    assert consumer.summary()["verified"] == 1


def test_a_consumer_that_starts_first_connects_within_100_ms(ring, backend):
    def trial():
        consumer = ring.start(Consumer)
        consumer.expect("started")
        producer = ring.producer()
        delay = consumer.expect("connected").ms_after(producer.expect("listening").time_ns)
        producer.do("publish 3", "finish")
        assert consumer.summary()["verified"] == 3
        producer.stop()
        return delay

    within(100, f"connecting on {backend}", trial)


def test_all_may_start_at_once_in_a_folder_that_is_missing(ring, backend, folder):
    ring.address = str(folder / "not/yet/ring")
    consumers = [ring.start(Consumer, delivery="lossless") for _ in range(2)]
    ring.start(Producer).tell("wait 2", "publish 20", "size 641 359", "publish 20", "finish")
    assert [consumer.summary()["verified"] for consumer in consumers] == [40, 40]


def test_no_producer_in_time_is_an_error_that_names_the_address(ring):
    consumer = ring.start(Consumer, timeout_ms=200)
    error = consumer.expect("error")
    assert error["code"] == Code.NO_PRODUCER
    assert f"No producer at {ring.address} within 200 ms" in error.message


def test_a_consumer_that_is_waiting_for_a_producer_closes_at_once(ring):
    def trial():
        consumer = ring.start(Consumer)
        consumer.expect("started")
        return consumer.stop()

    within(100, "closing while unconnected", trial)


def test_a_stale_socket_is_reclaimed_and_a_clean_exit_leaves_none(ring):
    ring.producer().kill()
    assert stat.S_ISSOCK(os.lstat(ring.address).st_mode)
    producer, consumer = ring.pair()
    producer.do("publish 1", "close")
    assert consumer.summary()["verified"] == 1
    assert not os.path.lexists(ring.address)


@pytest.mark.parametrize("step", ["producer.found-stale-socket", "producer.bound"])
def test_of_two_producers_that_race_for_a_stale_socket_one_wins(ring, step):
    ring.producer().kill()
    first = ring.start(Producer, step=f"stop:{step}:1")
    wait_until(lambda: first.frozen, "the first to be half way")
    assert ring.start(Producer).expect("error")["code"] == Code.ADDRESS
    first.thaw()
    assert ring.consumer().expect("connected")["stream"] == first.stream_id


def test_of_many_producers_that_race_for_a_stale_socket_one_wins(ring):
    ring.producer().kill()
    racers = [ring.start(Producer) for _ in range(6)]
    wait_until(lambda: all(racer.lines for racer in racers), "the race to end")
    (winner,) = (racer for racer in racers if racer.said("listening"))
    assert ring.consumer().expect("connected")["stream"] == winner.stream_id


@pytest.mark.parametrize("frozen", [False, True], ids=["running", "frozen"])
def test_a_live_producer_keeps_its_address(ring, frozen):
    producer = ring.producer()
    if frozen:
        producer.freeze()
    assert f"{ring.address}: another producer is live" in ring.start(Producer).fails()
    producer.thaw()
    assert ring.consumer().expect("connected")["stream"] == producer.stream_id
    assert not producer.said("warning")


def test_a_file_that_is_no_socket_is_left_alone(ring):
    Path(ring.address).write_text("precious")
    assert "is not a socket" in ring.start(Producer).fails()
    assert Path(ring.address).read_text() == "precious"


def test_a_producer_does_not_remove_the_socket_of_its_successor(ring):
    first = ring.producer()
    os.unlink(ring.address)
    second = ring.producer()
    first.stop()
    assert ring.consumer().expect("connected")["stream"] == second.stream_id


@pytest.mark.parametrize("kind", [Producer, Consumer])
def test_a_stream_socket_like_nvcodecs_is_named_and_left_alone(ring, keep, kind):
    listener = keep(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM))
    listener.bind(ring.address)
    listener.listen()
    message = ring.start(kind).expect("error").message
    assert "nvcodec's cudaipcsink" in message and ring.address in message
    keep(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)).connect(ring.address)


def test_observers_are_not_consumers(ring):
    producer, _ = ring.pair(name="only")
    assert wire.stats(ring.address).held == {"only": 0}
    producer.expect("connected")
    producer.stop()
    assert len(producer.said("connected")) == 1
