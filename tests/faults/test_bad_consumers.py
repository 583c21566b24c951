"""A real producer meets mock consumers: honest ones, ones from a later release, and broken ones."""

import mmap
import os
import random
import socket
import struct

import pytest

from faults.scenes import SOCKET_MISDEEDS, Scene
from support.peers import wire
from support.peers.mocks import MockConsumer, hello
from support.peers.promises import on_host_and_timeline
from support.peers.wire import Code, Type
from support.processes import wait_until


@pytest.fixture
def scene(ring):
    return Scene(ring)


def test_a_consumer_written_from_the_specification_reads_a_frame(ring, keep):
    producer = ring.producer(format="GRAY8")
    mock = keep(MockConsumer(ring.address))
    welcome = mock.join()
    assert [welcome.number(tag) for tag in (3, 4, 5, 6)] == [producer.stream_id, 1, 320, 0]
    producer.do("size 16 4", "publish 1")
    assert mock.load(wire.LAST_OFFERED) == 1
    frame = mock.take(0)
    assert (frame["width"], frame["height"], frame["stride"], frame["rows"]) == (16, 4, 16, 4)
    assert mock.pixels(frame) == wire.pattern(frame["offset"], 16, 4)
    assert wire.stats(ring.address).held == {"mock": 1}
    mock.store(wire.CELLS, mock.load(wire.CELLS) | wire.RELEASED)
    assert wire.stats(ring.address).held == {"mock": 0}


def test_a_later_releases_tags_and_messages_are_skipped(ring, keep):
    producer = ring.producer()
    mock = keep(MockConsumer(ring.address))
    mock.join({99: b"new"})
    mock.send(wire.encode(Type.FROM_THE_FUTURE, {1: 1}))
    mock.send(wire.encode(Type.GOODBYE, {99: 1}))
    assert "it left" in producer.expect("disconnected").message
    assert not producer.said("warning")


def test_a_name_is_escaped_wherever_it_is_printed(ring, keep):
    producer = ring.producer()
    mock = keep(MockConsumer(ring.address))
    mock.join({5: b"a\x1b[2J\nb\xff", 6: wire.LOSSLESS})
    escaped = r"a\x1b[2J\x0ab\xff"
    assert list(wire.stats(ring.address).held) == [escaped]
    mock.close()
    for kind in "connected", "warning", "disconnected":
        assert escaped in producer.expect(kind).message
    assert "\x1b" not in producer.output


BAD_HELLOS = {
    "noise": (random.Random(1).randbytes(100), "does not speak"),
    "empty": (b"", "empty message"),
    "cut short": (hello()[:-3], "truncated"),
    "oversized": (hello({99: bytes(5000)}), "oversized"),
    "field past the end": (hello() + struct.pack("<II", 5, 2**32 - 1), "truncated"),
    "not a hello": (wire.encode(Type.GOODBYE), "did not start with a hello"),
    "long name": (hello({5: b"n" * 1000}), "name is too long"),
    "holds nothing": (hello({8: 0}), "impossible number"),
    "holds 2^32 - 1": (hello({8: 2**32 - 1}), "impossible number"),
    "queues 2^32": (hello({7: 2**32}), "out of range"),
    "unknown delivery": (hello({6: 9}), "hello is malformed"),
    "unknown role": (hello({4: 9}), "hello is malformed"),
}


def test_each_bad_hello_is_refused_with_its_reason(scene):
    for name, (message, reason) in BAD_HELLOS.items():
        with MockConsumer(scene.address) as mock:
            mock.send(message)
            assert reason in mock.refusal()[1], name
    scene.check_unharmed()


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("admitted", [False, True], ids=["stranger", "admitted"])
def test_stray_descriptors_are_closed(scene, keep, admitted, count):
    mock = keep(MockConsumer(scene.address))
    if admitted:
        mock.join()
    stray = keep(socket.socket(socket.AF_UNIX))
    mock.send(wire.encode(Type.GOODBYE) if admitted else hello(), [stray.fileno()] * count)
    assert "stray file descriptors" in mock.refusal()[1]
    scene.check_unharmed()


def scribble(mock):
    mock.page[:] = random.Random(2).randbytes(len(mock.page))


def hold_too_many(mock):
    for cell in range(3):
        mock.take(cell)


MISDEEDS = {
    **SOCKET_MISDEEDS,
    "scribbles": (scribble, "scribbled"),
    "clears an offer": (lambda mock: mock.store(wire.CELLS, 0), "scribbled"),
    "releases another frame": (
        lambda mock: mock.store(wire.CELLS, wire.cell_word(wire.RELEASED, 0x3FFF, 2)),
        "scribbled",
    ),
    "holds too many": (hold_too_many, "more frames than it asked for"),
}


@on_host_and_timeline
@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_a_lossless_consumer_is_thrown_out_if_it(scene, keep, backend, misdeed):
    act, reason = MISDEEDS[misdeed]
    mock = keep(MockConsumer(scene.address))
    mock.join({6: wire.LOSSLESS})
    scene.producer.do("publish 3")
    act(mock)
    scene.producer.do("publish 10")
    code, told = mock.refusal()
    assert code == Code.PROTOCOL and reason in told
    assert reason in scene.producer.expect("warning").message
    scene.check_unharmed()


def test_the_slots_of_a_consumer_that_is_thrown_out_are_never_written_again(scene, keep):
    mock = keep(MockConsumer(scene.address))
    mock.join()
    scene.producer.do("publish 1")
    frame = mock.take(0)
    before = mock.pixels(frame)
    mock.send(b"noise, at length")
    mock.refusal()
    scene.producer.do("publish 50")
    assert mock.pixels(frame) == before
    scene.check_unharmed()


def test_a_consumer_that_shuts_its_socket_for_reading_is_thrown_out(scene, keep):
    mock = keep(MockConsumer(scene.address))
    mock.join({7: 1})
    scene.producer.do("publish 1")
    mock.take(0)
    mock.store(wire.CELLS, mock.load(wire.CELLS) | wire.RELEASED)
    mock.socket.shutdown(socket.SHUT_RD)
    scene.producer.do("size 640 480", "publish 10")  # So that there is a removal to tell it of.
    assert "stopped reading" in scene.producer.expect("warning").message
    scene.check_unharmed()


def test_what_is_shared_cannot_be_resized_and_only_the_page_written(scene, keep):
    mock = keep(MockConsumer(scene.address))
    mock.join()
    scene.producer.do("publish 1")
    slot_fd = mock.slots[mock.take(0)["slot_id"]]
    for fd in mock.ring_fd, mock.page_fd, slot_fd:
        for size in 0, 2**40:
            with pytest.raises(PermissionError):
                os.ftruncate(fd, size)
    for fd in mock.ring_fd, slot_fd:
        with pytest.raises(PermissionError):
            os.pwrite(fd, b"x", 0)
        with pytest.raises(PermissionError):
            mmap.mmap(fd, mmap.PAGESIZE)
    mock.close()
    scene.check_unharmed()


def test_a_consumer_that_never_answers_its_doorbell_blocks_nothing(scene, keep):
    mock = keep(MockConsumer(scene.address))
    mock.join()
    scene.producer.do("size 8 8", "stream")
    goal = wire.stats(scene.address).frames + 2000

    def ask_for_rings():
        for _ in range(2000):
            mock.store(wire.CONSUMER_ASLEEP, 1)
        return wire.stats(scene.address).frames > goal

    wait_until(ask_for_rings, "frames to pass")
    mock.close()
    scene.check_unharmed()


def test_silent_connections_are_bounded_and_dropped_and_keep_nobody_out(ring, scene, keep):
    scene.producer.do("period 1000", "stream")
    silent = [keep(wire.connect(scene.address)) for _ in range(300)]
    newcomer = ring.consumer(frames=5)
    assert scene.count_sockets() <= scene.sockets + 32 + 4
    assert newcomer.summary()["verified"] == 5
    assert [wire.receive(connection) for connection in silent] == [None] * 300
    scene.check_unharmed()


def test_a_flood_of_short_connections_leaks_nothing_and_does_not_fill_the_log(scene):
    start = scene.producer.do("period 1000", "stream")
    for number in range(600):
        with MockConsumer(scene.address) as mock:
            if number % 3:
                mock.send(hello() if number % 3 == 1 else b"noise, at length")
    scene.check_unharmed()
    elapsed_ms = scene.producer.expect("closed").ms_after(start.time_ns)
    assert 1 <= len(scene.producer.said("warning")) <= 1 + elapsed_ms / 100
