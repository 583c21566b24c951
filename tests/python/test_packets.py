"""PacketProducer and PacketConsumer."""

import asyncio

import numpy as np
import pytest

from support import built

cudaring = built.package()
SECOND = 10**9


@pytest.fixture
def ten_seconds(address):
    """A packet each half second, and a keyframe every two."""
    with cudaring.PacketProducer(address, caps="video/x-vp9", history=6) as producer:
        for number in range(20):
            producer.publish(b"%d" % number, number % 4 == 0, pts_ns=number * SECOND // 2)
        yield producer


@pytest.mark.parametrize(("rewind", "first"), [(0, 16), (3.4, 12), (100, 4)])
def test_a_consumer_starts_at_the_keyframe_rewound_to(ten_seconds, address, rewind, first):
    ten_seconds.finish()
    with cudaring.PacketConsumer(address, rewind=rewind) as consumer:
        packets = list(consumer)
    assert [int(packet.data) for packet in packets] == list(range(first, 20))
    assert packets[0].keyframe and packets[0].pts_ns == first * SECOND // 2
    assert {packet.caps for packet in packets} == {"video/x-vp9"}


def test_a_packet_has_its_fields_and_comes_to_an_event_loop(address):
    async def first(consumer):
        return await anext(aiter(consumer))

    region = cudaring.Region("cat", 1, 2, 3, 4)
    with cudaring.PacketProducer(address) as producer, cudaring.PacketConsumer(address) as consumer:
        assert producer.wait_for_consumers(timeout=60) and consumer.receive(0) is None
        data = np.arange(3, dtype="<u2")
        producer.publish(data, pts_ns=9, dts_ns=8, offset=7, metadata=b"mine", regions=[region])
        packet = asyncio.run(first(consumer))
    assert (packet.data, packet.metadata, packet.regions) == (data.tobytes(), b"mine", [region])
    assert (packet.pts_ns, packet.dts_ns, packet.duration_ns, packet.offset) == (9, 8, None, 7)


def test_bad_input_is_named_and_costs_nothing(ten_seconds, address):
    with pytest.raises(cudaring.LimitError, match="16777216"):
        ten_seconds.publish(bytes(2**24 + 1))
    with pytest.raises(TypeError):
        ten_seconds.publish("text")
    with pytest.raises(cudaring.InvalidArgumentError, match="rewind"):
        cudaring.PacketConsumer(address, rewind=-1)
    assert cudaring.query_stats(address).frames == 20


def test_an_end_of_the_wrong_kind_is_told_the_right_one(ten_seconds, address, folder):
    with pytest.raises(cudaring.IncompatibleError, match="cudaringpacketsrc or a PacketConsumer"):
        cudaring.Consumer(address).receive(60)
    with (
        cudaring.Producer(folder / "frames", memory="host"),
        pytest.raises(cudaring.IncompatibleError, match="cudaringsrc or a Consumer"),
    ):
        cudaring.PacketConsumer(folder / "frames").receive(60)


def test_top_shows_the_history(ten_seconds, spawn, address):
    command = [
        built.program("command/cudaring"),
        "top",
        "--once",
        "--interval=0.01",
        address,
    ]
    output = spawn(command).succeeds()
    assert "video/x-vp9, 0.0 packets/s" in output and "4 keyframes" in output
