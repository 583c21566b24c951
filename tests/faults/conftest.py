"""The library's promises, proved with real processes and no GStreamer."""

import contextlib

import pytest

from support.peers.programs import Consumer, PacketConsumer, PacketProducer, Producer


class Ring:
    """Starts peers on one address and one back end."""

    producer_kind, consumer_kind = Producer, Consumer

    def __init__(self, address, backend):
        self.address = address
        self.backend = backend
        self.peers = []

    def common_options(self):
        return {"address": self.address, "backend": self.backend}

    def start(self, kind, **options):
        self.peers.append(kind(**self.common_options() | options))
        return self.peers[-1]

    def producer(self, **options):
        """One that listens."""
        producer = self.start(self.producer_kind, **options)
        producer.expect("listening")
        return producer

    def consumer(self, **options):
        """One that is connected."""
        consumer = self.start(self.consumer_kind, **options)
        consumer.expect("connected")
        return consumer

    def pair(self, **consumer_options):
        """A producer and its consumer, started together, since a CUDA context takes a while."""
        producer = self.start(self.producer_kind)
        return producer, self.consumer(**consumer_options)

    def close(self):
        """Kills the peers. A failing test shows each one's output."""
        for peer in self.peers:
            peer.kill()
            print("$", *peer.command, "\n" + "\n".join(peer.lines[-40:]))
        for peer in self.peers:
            assert "Sanitizer:" not in peer.output
            assert "runtime error:" not in peer.output


class PacketRing(Ring):
    producer_kind, consumer_kind = PacketProducer, PacketConsumer

    def common_options(self):
        return {"address": self.address}


@pytest.fixture
def ring(request, address):
    """On the test's back end, or else on host memory."""
    values = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    ring = Ring(address, values.get("backend") or values.get("gpu_backend") or "host")
    yield ring
    ring.close()


@pytest.fixture
def packet_ring(address):
    ring = PacketRing(address, "host")
    yield ring
    ring.close()


@pytest.fixture
def keep():
    """Keeps a mock or a socket open until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
