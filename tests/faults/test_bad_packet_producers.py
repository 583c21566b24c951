"""A real consumer of packets meets mock producers: honest ones and broken ones."""

import os
import random
import socket

import pytest

from support.peers import wire
from support.peers.packet_mocks import MockPacketProducer
from support.peers.programs import PacketConsumer
from support.peers.wire import Code, Type
from support.processes import wait_until

SEGMENT_BYTES = MockPacketProducer.SEGMENT_BYTES


@pytest.fixture
def mock(address, keep):
    return keep(MockPacketProducer(address))


def serve(ring, mock, **options):
    """A consumer that has taken one honest packet."""
    consumer = ring.start(PacketConsumer, **options)
    mock.hello = mock.accept()
    mock.welcome()
    mock.add_segment(0)
    mock.publish()
    consumer.expect("checked")
    return consumer


def test_a_producer_written_from_the_specification_is_understood(packet_ring, mock):
    consumer = serve(packet_ring, mock, delivery="lossless", rewind_ms=3)
    assert [mock.hello.number(tag) for tag in (4, 6, 9)] == [2, wire.LOSSLESS, 3_000_000]
    mock.send(wire.encode(Type.FROM_THE_FUTURE, {1: 1}))
    mock.publish()
    mock.publish(kind=99)  # From a later release.
    mock.end()
    assert consumer.summary()["verified"] == 3
    assert (mock.load(wire.READ_POSITION), mock.load(wire.READ_SEQUENCE)) == (mock.position, 3)
    assert mock.receive().kind == Type.GOODBYE


def skip_to(mock, sequence):
    mock.sequence = sequence - 1
    mock.publish()


def test_after_a_gap_all_up_to_the_next_keyframe_is_counted_as_dropped(packet_ring, mock):
    consumer = serve(packet_ring, mock)
    for sequence in 4, 5, 6, 7:
        skip_to(mock, sequence)
    mock.end()
    assert consumer.summary()["dropped"] == 4
    assert consumer.sequences() == [1, 6, 7]


#: What the test consumer calls it, the consumer's options, and how the mock brings it about.
BROKEN_PROMISES = {
    "one wrong byte": ("torn", {}, lambda m: m.publish(wire.packet_pattern(1, 16)[:-1] + b"\xff")),
    "a packet cut short": ("torn", {}, lambda mock: mock.publish(data_bytes=15)),
    "a packet out of order": ("order", {}, lambda mock: mock.publish(offset=2)),
    "a lossless loss": ("loss", {"delivery": "lossless"}, lambda mock: skip_to(mock, 6)),
    "a time that goes back": ("time", {}, lambda m: m.publish(pts=5, dts=-1, present_time=5)),
    "a false keyframe": ("keyframe", {}, lambda mock: mock.publish(kind=1)),
    "a gap with no keyframe": ("keyframe", {"remove": "keyframe-gate"}, lambda m: skip_to(m, 3)),
}


@pytest.mark.parametrize("flaw", BROKEN_PROMISES)
def test_the_consumers_own_check_finds(packet_ring, mock, flaw):
    what, options, act = BROKEN_PROMISES[flaw]
    consumer = serve(packet_ring, mock, **options)
    act(mock)
    assert consumer.expect("broken").fields["what"] == what


def test_the_consumers_own_check_finds_a_change_in_a_packet_that_it_holds(packet_ring, mock):
    consumer = serve(packet_ring, mock, hold=1)
    os.pwrite(mock.segment_fd, b"\xff", wire.RECORD_HEADER_BYTES)
    mock.end()
    assert consumer.expect("broken").fields["what"] == "torn"


def test_times_of_any_size_never_go_back(packet_ring, mock):
    consumer = serve(packet_ring, mock)
    choose = random.Random(4).choice
    for _ in range(200):
        time_ns, present_ns, duration_ns = (choose([0, 10**9, 2**61, 2**63 - 1]) for _ in range(3))
        mock.publish(pts=time_ns, dts=time_ns, present_time=present_ns, duration=duration_ns)
    mock.end()
    assert consumer.summary()["verified"] == 201


BAD_WELCOMES = {
    "no first packet": (lambda mock: mock.welcome({4: 0}), "malformed"),
    "a short ring": (lambda mock: mock.welcome(ring=mock.memory(4096)), "4096 bytes"),
    "a page that could shrink": (
        lambda mock: mock.welcome(page=mock.memory(4096, sealed=False)),
        "not sealed",
    ),
}


@pytest.mark.parametrize("answer", BAD_WELCOMES)
def test_the_timeout_names_what_was_wrong_with_an_answer_of(packet_ring, mock, answer):
    act, reason = BAD_WELCOMES[answer]
    for timeout_ms in 150, 450, 5000:  # A busy machine may keep the mock from answering in time.
        consumer = packet_ring.start(PacketConsumer, timeout_ms=timeout_ms)
        mock.accept()
        act(mock)
        error = consumer.expect("error")
        assert error["code"] == Code.NO_PRODUCER
        if reason in error.message:
            return
    pytest.fail(error.message)


def segment_of(make_fd, size=SEGMENT_BYTES):
    return lambda mock: mock.add_segment(mock.position, make_fd(mock), size)


def with_descriptors(count):
    message = wire.encode(Type.ADD_SEGMENT, {1: 1000, 2: SEGMENT_BYTES})
    return lambda mock: mock.send(message, [mock.segment_fd] * count)


def record_with(**changes):
    return lambda mock: mock.publish(**changes)


def send_many_segments(mock):
    for number in range(1, 65):
        mock.add_segment(number * SEGMENT_BYTES, mock.segment_fd)


def flood(mock):
    for _ in range(100):
        mock.send(wire.encode(Type.FROM_THE_FUTURE))


def scribble_on_the_log(mock):
    os.pwrite(mock.segment_fd, random.Random(3).randbytes(4096), mock.position)
    mock.move_end(4096)


def close_owing_a_segment(mock):
    mock.move_end(2 * SEGMENT_BYTES)
    mock.end()
    mock.socket.close()


MISDEEDS = {
    "sends noise": (lambda mock: mock.send(b"noise, at length"), "does not speak"),
    "floods": (flood, "unexpected message"),
    "half closes": (lambda mock: mock.socket.shutdown(socket.SHUT_WR), "empty message"),
    "sends a slot": (lambda mock: mock.add_slot(1), "unexpected message"),
    "sends a segment with no descriptor": (with_descriptors(0), "wrong number"),
    "sends a segment with two descriptors": (with_descriptors(2), "stray"),
    "sends a segment twice": (lambda mock: mock.add_segment(0), "old segment"),
    "sends too many segments": (send_many_segments, "too many segments"),
    "sends a segment that could shrink": (
        segment_of(lambda mock: mock.memory(SEGMENT_BYTES, sealed=False)),
        "not sealed",
    ),
    "sends a short segment": (segment_of(lambda mock: mock.memory(8)), "has 8 bytes"),
    "sends a tiny segment": (segment_of(lambda mock: mock.memory(8), 8), "segment of 8 bytes"),
    "sends a vast segment": (segment_of(lambda mock: mock.memory(2**46), 2**46), "segment of"),
    "sends a socket as a segment": (segment_of(lambda mock: mock.doorbell.fileno()), "not sealed"),
    "describes a record shorter than its header": (record_with(size=16), "impossible packet"),
    "describes a record past its segment": (record_with(size=SEGMENT_BYTES), "impossible packet"),
    "describes data past its segment": (record_with(data_bytes=SEGMENT_BYTES), "outside its"),
    "describes an offset that wraps": (record_with(data_at=2**32 - 8), "outside its"),
    "describes a vast packet": (record_with(data_bytes=2**31), "of a packet"),
    "describes vast metadata": (record_with(metadata_bytes=2**31), "of metadata"),
    "describes vast caps": (record_with(caps_bytes=2**31), "of caps"),
    "describes vast stream data": (record_with(stream_data_bytes=2**31), "of stream data"),
    "describes vast parameter sets": (record_with(sets_bytes=2**31), "of parameter sets"),
    "puts parameter sets past the data": (record_with(sets_go_at=17), "impossible packet"),
    "sends an old packet": (record_with(sequence=1), "old packet"),
    "scribbles on the log": (scribble_on_the_log, "impossible packet"),
    "rings unasked": (lambda mock: mock.doorbell.send(bytes(1000)), "rings its doorbell"),
    "ends with vast stream data": (lambda mock: mock.end(2**31), "of stream data"),
    "closes owing a segment": (close_owing_a_segment, "before it could send"),
}


@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_a_producer_is_dropped_and_its_packets_stay_if_it(packet_ring, mock, misdeed):
    act, reason = MISDEEDS[misdeed]
    consumer = serve(packet_ring, mock, hold=1, reconnect="never")
    act(mock)
    error = consumer.expect("error")
    assert error["code"] == Code.PRODUCER_LOST and reason in error.message
    consumer.expect("rechecked")
    assert consumer.expect("summary")["verified"] == 1
    assert consumer.wait() == 1


def test_a_consumer_does_not_trust_the_position_on_its_page(packet_ring, mock):
    consumer = serve(packet_ring, mock)
    mock.page[wire.READ_POSITION :] = random.Random(5).randbytes(
        len(mock.page) - wire.READ_POSITION
    )
    mock.publish()
    mock.end()
    assert consumer.summary()["verified"] == 2


def test_a_consumer_goes_on_to_an_honest_producer_and_keeps_nothing_of_the_last(packet_ring, mock):
    consumer = serve(packet_ring, mock, stall=1)
    consumer.expect("stalled")
    mock.give_up_address()
    send_many_segments(mock)
    consumer.expect("lost")
    maps = consumer.proc / "maps"
    wait_until(lambda: maps.read_text().count("memfd:mock") == 2, "only the ring and the page")
    consumer.resume()
    while mock.receive():  # Until the consumer hangs up.
        pass
    packet_ring.producer().do("wait 1", "publish 2", "close")
    assert consumer.summary()["verified"] == 3


@pytest.mark.parametrize(("first", "expected"), [(1, [1, 2]), (6, [1, 6])], ids=["overlap", "gap"])
def test_joining_the_same_producer_again_repeats_nothing_and_tells_of_a_gap(
    packet_ring, mock, first, expected
):
    """The consumer's own check finds a gap that the next packet does not own up to."""
    consumer = serve(packet_ring, mock)
    mock.send(b"noise, at length")
    mock.accept()
    mock.welcome({3: consumer.expect("connected")["stream"], 4: first})
    mock.position = 0
    mock.add_segment(0)
    for sequence in range(first, expected[-1] + 1):
        skip_to(mock, sequence)
    mock.end()
    consumer.succeeds()
    assert consumer.sequences() == expected
