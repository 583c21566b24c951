"""A real producer of packets meets mock consumers: honest ones and broken ones."""

import mmap
import os
import random
import socket
import struct

import pytest

from faults.scenes import SOCKET_MISDEEDS, Scene
from support.peers import wire
from support.peers.mocks import hello
from support.peers.packet_mocks import MockPacketConsumer
from support.peers.wire import Code, Type


@pytest.fixture
def scene(packet_ring):
    return Scene(packet_ring)


def test_a_consumer_written_from_the_specification_reads_a_packet(packet_ring, keep):
    producer = packet_ring.producer()
    mock = keep(MockPacketConsumer(packet_ring.address))
    welcome = mock.join()
    assert [welcome.number(tag) for tag in (3, 4, 13)] == [producer.stream_id, 1, 0]
    producer.do("size 20", "publish 1")
    log = os.pread(mock.next_segment(), 4096, 0)
    record = dict(zip(wire.RECORD, struct.unpack_from(wire.RECORD_FORMAT, log), strict=True))
    assert (record["sequence"], record["kind"], record["size"]) == (1, 1, mock.log_end())
    data = log[record["data_at"] :][: record["data_bytes"]]
    assert data == wire.packet_pattern(record["offset"], 20)
    assert wire.consumers(packet_ring.address)["mock"].lag == 1
    mock.store(wire.READ_SEQUENCE, 1)
    assert wire.consumers(packet_ring.address)["mock"].lag == 0


def packet_hello(changes):
    return hello({4: wire.PACKET_CONSUMER} | changes)


BAD_HELLOS = {
    "noise": (random.Random(1).randbytes(100), "does not speak"),
    "long name": (packet_hello({5: b"n" * 1000}), "name is too long"),
    "unknown delivery": (packet_hello({6: 9}), "hello is malformed"),
    "unknown role": (hello({4: 9}), "hello is malformed"),
    "wants frames": (hello(), "cudaringpacketsrc"),
}


def test_each_bad_hello_is_refused_with_its_reason(scene):
    for name, (message, reason) in BAD_HELLOS.items():
        with MockPacketConsumer(scene.address) as mock:
            mock.send(message)
            assert reason in mock.refusal()[1], name
    scene.check_unharmed()


def test_any_rewind_starts_at_a_keyframe_that_is_kept(packet_ring):
    packet_ring.producer(history_ms=60_000).do("publish 12")
    for rewind_ns, first in (0, 11), (2**63 - 1, 1), (2**63, 11), (2**64 - 1, 11):
        with MockPacketConsumer(packet_ring.address) as mock:
            assert mock.join({9: rewind_ns}).number(4) == first


def scribble(_scene, mock):
    mock.page[:] = random.Random(2).randbytes(len(mock.page))


def go_back(scene, mock):
    mock.store(wire.READ_POSITION, mock.log_end())
    scene.producer.do("publish 1")
    mock.store(wire.READ_POSITION, 0)


def send_descriptors(_scene, mock):
    with socket.socket(socket.AF_UNIX) as stray:
        mock.send(wire.encode(Type.GOODBYE), [stray.fileno()] * 200)


MISDEEDS = {
    **{
        name: (lambda _scene, mock, act=act: act(mock), reason)
        for name, (act, reason) in SOCKET_MISDEEDS.items()
    },
    "sends descriptors": (send_descriptors, "stray file descriptors"),
    "scribbles": (scribble, "scribbled"),
    "goes back": (go_back, "scribbled"),
    "passes the end": (lambda _scene, mock: mock.store(wire.READ_POSITION, 2**40), "scribbled"),
}


@pytest.mark.parametrize(
    ("misdeed", "delivery"),
    [*((name, wire.LOSSLESS) for name in MISDEEDS), ("scribbles", wire.DROP_OLDEST)],
)
def test_a_consumer_is_thrown_out_if_it(scene, keep, misdeed, delivery):
    act, reason = MISDEEDS[misdeed]
    mock = keep(MockPacketConsumer(scene.address))
    mock.join({6: delivery})
    act(scene, mock)
    scene.producer.do("size 262144", "publish 14")  # Past max-bytes, and into a new segment.
    code, told = mock.refusal()
    assert code == Code.PROTOCOL and reason in told
    assert reason in scene.producer.expect("warning").message
    scene.check_unharmed()


def test_a_consumer_that_shuts_its_socket_for_reading_is_thrown_out(scene, keep):
    mock = keep(MockPacketConsumer(scene.address))
    mock.join()
    mock.next_segment()
    mock.socket.shutdown(socket.SHUT_RD)
    scene.producer.do("size 262144", "publish 14")  # So that there is a segment to send it.
    assert "stopped reading" in scene.producer.expect("warning").message
    scene.check_unharmed()


def test_what_is_shared_cannot_be_resized_and_only_the_page_written(scene, keep):
    mock = keep(MockPacketConsumer(scene.address))
    mock.join()
    # It comes read-only, but whoever has a memfd can open it anew.
    segment_fd = keep(open(f"/proc/self/fd/{mock.next_segment()}", "r+b")).fileno()  # noqa: SIM115
    for fd in mock.ring_fd, mock.page_fd, segment_fd:
        for size in 0, 2**40:
            with pytest.raises(PermissionError):
                os.ftruncate(fd, size)
    for fd in mock.ring_fd, segment_fd:
        with pytest.raises(PermissionError):
            os.pwrite(fd, b"x", 0)
        with pytest.raises(PermissionError):
            mmap.mmap(fd, mmap.PAGESIZE)
    mock.close()
    scene.check_unharmed()
