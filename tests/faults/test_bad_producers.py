"""A real consumer meets mock producers: honest ones, ones from a later release, and broken ones."""

import mmap
import os
import random
import socket

import pytest

from support.peers import wire
from support.peers.mocks import MFD_HUGETLB, MockProducer
from support.peers.programs import Consumer
from support.peers.wire import Code, Type
from support.processes import wait_until


@pytest.fixture
def mock(address, keep):
    return keep(MockProducer(address))


def serve(ring, mock, **options):
    """A consumer that has taken one honest frame."""
    consumer = ring.start(Consumer, **options)
    mock.accept()
    mock.welcome()
    mock.publish()
    consumer.expect("checked")
    return consumer


def test_a_producer_written_from_the_specification_is_understood(ring, mock):
    consumer = ring.start(Consumer, name="reader", delivery="lossless")
    hello = mock.accept()
    assert [hello.number(tag) for tag in (1, 2, 4, 6, 7, 8)] == [2, 2, 0, 2, 3, 4]
    assert hello.text(5) == "reader"
    mock.welcome({99: b"from a later release"})
    mock.send(wire.encode(Type.FROM_THE_FUTURE, {1: 1}))
    for _ in range(3):
        mock.publish()
    mock.end()
    assert consumer.summary()["verified"] == 3
    assert mock.load(wire.CELLS + 8) == wire.cell_word(wire.RELEASED, 1, 1)
    assert mock.receive().kind == Type.GOODBYE


def test_the_consumers_own_check_finds_one_wrong_byte(ring, mock):
    consumer = serve(ring, mock)
    slot = mock.memory(mmap.PAGESIZE)
    pixels = wire.pattern(2, 8, 2)
    os.pwrite(slot, pixels[:-1] + bytes([pixels[-1] ^ 1]), 0)
    mock.add_slot(2, slot)
    mock.offer()
    assert consumer.expect("broken").fields["what"] == "torn"


def test_the_consumers_own_check_finds_a_lossless_loss(ring, mock):
    consumer = serve(ring, mock, delivery="lossless")
    mock.sequence += 1
    mock.publish()
    assert consumer.expect("broken").fields["what"] == "loss"


def test_a_refusal_is_an_error_with_its_text_escaped(ring, mock):
    consumer = ring.start(Consumer)
    mock.accept()
    mock.send(wire.encode(Type.REFUSAL, {1: Code.INCOMPATIBLE, 2: b"too\x1b[2J\nold"}))
    error = consumer.expect("error")
    assert error["code"] == Code.INCOMPATIBLE
    assert error.message == rf"Refused by the producer at {ring.address}: too\x1b[2J\x0aold"


BAD_WELCOMES = {
    "silence": (lambda mock: None, "does not answer"),
    "noise": (lambda mock: mock.send(b"noise, at length"), "does not speak"),
    "no descriptors": (lambda mock: mock.send(wire.encode(Type.WELCOME, {1: 1})), "malformed"),
    "four descriptors": (lambda mock: mock.welcome(extra=mock.memory(1)), "stray"),
    "too many slots": (lambda mock: mock.welcome({5: 2**31}), "malformed"),
    "a short ring": (lambda mock: mock.welcome(ring=mock.memory(4096)), "4096 bytes"),
    "an empty page": (lambda mock: mock.welcome(page=mock.memory(0)), "0 bytes"),
    "a page that could shrink": (
        lambda mock: mock.welcome(page=mock.memory(mmap.PAGESIZE, sealed=False)),
        "not sealed",
    ),
    "a file as the doorbell": (lambda mock: mock.welcome(doorbell=mock.memory(1)), "doorbell"),
}


@pytest.mark.parametrize("answer", BAD_WELCOMES)
def test_the_timeout_names_what_was_wrong_with_an_answer_of(ring, mock, answer):
    act, reason = BAD_WELCOMES[answer]
    for timeout_ms in 150, 450, 5000:  # A busy machine may keep the mock from answering in time.
        consumer = ring.start(Consumer, timeout_ms=timeout_ms)
        mock.accept()
        act(mock)
        error = consumer.expect("error")
        assert error["code"] == Code.NO_PRODUCER
        if reason in error.message:
            return
    pytest.fail(error.message)


def test_a_silent_listener_is_left_once_a_producer_has_its_address(ring, mock):
    consumer = ring.start(Consumer)
    mock.accept()
    mock.give_up_address()
    ring.producer().do("wait 1", "publish 2", "close")
    assert consumer.summary()["verified"] == 2


def in_slot(make_fd, size=mmap.PAGESIZE):
    def act(mock):
        mock.add_slot(2, make_fd(mock), size)
        mock.offer()

    return act


def send_many_slots(mock):
    for slot_id in range(100, 100 + mock.MAX_SLOTS):
        mock.add_slot(slot_id)


def flood(mock):
    for _ in range(100):
        mock.send(wire.encode(Type.FROM_THE_FUTURE))


def scribble(mock):
    mock.page[wire.CELLS :] = random.Random(3).randbytes(len(mock.page) - wire.CELLS)
    mock.store(wire.CELLS, 2**63 | 2**15 | wire.OFFERED)
    mock.store(wire.LAST_OFFERED, 2**64 - 1)
    mock.wake()


MISDEEDS = {
    "sends noise": (lambda mock: mock.send(b"noise, at length"), "does not speak"),
    "floods": (flood, "unexpected message"),
    "half closes": (lambda mock: mock.socket.shutdown(socket.SHUT_WR), "empty message"),
    "sends stray descriptors": (
        lambda mock: mock.send(wire.encode(Type.FROM_THE_FUTURE), [mock.ring_fd] * 200),
        "stray",
    ),
    "sends a slot twice": (lambda mock: mock.add_slot(1), "twice"),
    "sends too many slots": (send_many_slots, "too many slots"),
    "removes an unknown slot": (
        lambda mock: mock.send(wire.encode(Type.REMOVE_SLOT, {1: 77})),
        "has not sent",
    ),
    "offers an unknown slot": (lambda mock: mock.offer(), "has not sent"),
    "sends a slot that could shrink": (
        in_slot(lambda mock: mock.memory(mmap.PAGESIZE, sealed=False)),
        "not sealed",
    ),
    "sends a short slot": (in_slot(lambda mock: mock.memory(8)), "8 bytes"),
    "sends a socket as a slot": (in_slot(lambda mock: mock.doorbell.fileno()), "not sealed"),
    "sends a vast slot": (in_slot(lambda mock: mock.memory(2**46), 2**46), "far larger"),
    "describes a frame past its slot": (lambda mock: mock.publish(size=2**20), "outside the slot"),
    "describes a plane past its frame": (lambda mock: mock.publish(rows=3), "lies outside"),
    "describes an offset that wraps": (
        lambda mock: mock.publish(plane_offset=2**64 - 8),
        "lies outside",
    ),
    "describes a picture past its planes": (lambda mock: mock.publish(width=9000), "do not hold"),
    "describes too few planes": (lambda mock: mock.publish(format=b"NV12"), "do not hold"),
    "describes five planes": (lambda mock: mock.publish(plane_count=5), "5 planes"),
    "sends bare metadata": (lambda mock: mock.publish(metadata_bytes=20), "is malformed"),
    "describes vast metadata": (lambda mock: mock.publish(metadata_bytes=2**31), "of metadata"),
    "describes vast caps": (lambda mock: mock.publish(caps_bytes=2**31), "of caps"),
    "describes another frame": (lambda mock: mock.publish(sequence=9), "another frame"),
    "offers an entry past the ring": (
        lambda mock: mock.offer(wire.cell_word(wire.OFFERED, mock.MAX_SLOTS, 2)),
        "outside the ring",
    ),
    "offers an old frame": (
        lambda mock: mock.offer(wire.cell_word(wire.OFFERED, 1, 1)),
        "old frame",
    ),
    "scribbles on the page": (scribble, "outside the ring"),
    "rings unasked": (lambda mock: mock.doorbell.send(bytes(1000)), "rings its doorbell"),
    "ends with vast stream data": (lambda mock: mock.end(2**31), "of stream data"),
}


@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_a_producer_is_dropped_and_its_frames_stay_if_it(ring, mock, misdeed):
    act, reason = MISDEEDS[misdeed]
    consumer = serve(ring, mock, hold=1, reconnect="never")
    act(mock)
    error = consumer.expect("error")
    assert error["code"] == Code.PRODUCER_LOST and reason in error.message
    assert consumer.expect("rechecked")["torn"] == 0
    assert consumer.expect("summary")["verified"] == 1
    assert consumer.wait() == 1


def test_a_slot_of_huge_pages_is_not_mapped(ring, mock):
    try:
        slot = mock.memory(2**21, flags=MFD_HUGETLB)
    except OSError:
        pytest.skip("this kernel has no huge pages")
    consumer = serve(ring, mock, reconnect="never")
    mock.add_slot(2, slot)
    mock.offer()
    assert "huge pages" in consumer.expect("error").message


def test_a_consumer_goes_on_to_an_honest_producer_and_keeps_nothing_of_the_last(ring, mock):
    consumer = serve(ring, mock, stall=1)
    consumer.expect("stalled")
    connected = consumer.descriptors()
    mock.give_up_address()
    send_many_slots(mock)
    consumer.expect("lost")
    wait_until(lambda: consumer.descriptors() <= connected + 1, "the slots to be closed")
    consumer.resume()
    while mock.receive():  # Until the consumer hangs up.
        pass
    ring.producer().do("wait 1", "publish 2", "close")
    assert consumer.summary()["verified"] == 3


def test_garbage_found_after_a_clean_end_is_a_loss_like_any_other(ring, mock):
    consumer = serve(ring, mock, stall=1)
    mock.publish(rows=3)
    mock.end()
    mock.give_up_address()
    mock.close()
    consumer.expect("disconnected")
    consumer.resume()
    assert "lies outside" in consumer.expect("lost").message
    ring.producer().do("wait 1", "publish 2", "close")
    assert consumer.summary()["verified"] == 3
