"""The release knows only frames. Where it meets packets, the refusal names the right element."""

import pytest

from compat import builds
from support import launch as gst
from support.peers.programs import Consumer, PacketConsumer, PacketProducer, Producer
from support.peers.wire import Code


@pytest.fixture
def start(address, request):
    def start(kind, **options):
        peer = kind(address=address, **options)
        request.addfinalizer(peer.kill)
        return peer

    return start


def test_a_released_consumer_is_sent_to_the_packet_source(release, start, spawn, address):
    producer = start(PacketProducer)
    bystander = start(PacketConsumer, delivery="lossless")
    producer.do("wait 1", "publish 5")

    error = start(Consumer, folder=release.folder / "tests/peers").expect("error")
    assert error["code"] == Code.INCOMPATIBLE and "cudaringpacketsrc" in error.message
    element = spawn(gst.command(f"{gst.source(address)} ! fakesink"), release.environment())
    assert "Read it with cudaringpacketsrc" in element.fails()

    producer.do("publish 5", "finish")
    assert bystander.summary()["verified"] == 10


def test_a_packet_consumer_is_sent_to_the_frame_source(release, start, spawn, address):
    producer = start(Producer, folder=release.folder / "tests/peers")
    bystander = start(Consumer, delivery="lossless")
    producer.do("wait 1", "publish 5")

    error = start(PacketConsumer).expect("error")
    assert error["code"] == Code.INCOMPATIBLE and "cudaringsrc" in error.message
    line = f"cudaringpacketsrc address={address} connection-timeout=0 ! fakesink"
    element = spawn(gst.command(line), builds.CURRENT.environment())
    assert "Read it with cudaringsrc" in element.fails()

    producer.do("publish 5", "finish")
    assert bystander.summary()["verified"] == 10
