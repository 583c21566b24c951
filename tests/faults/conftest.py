"""The library's promises, proved with real processes and no GStreamer."""

import contextlib

import pytest

from support.peers.programs import Consumer, Producer


class Ring:
    """Starts peers on one address and one back end."""

    def __init__(self, address, backend):
        self.address = address
        self.backend = backend
        self.peers = []

    def start(self, kind, **options):
        self.peers.append(kind(**{"address": self.address, "backend": self.backend} | options))
        return self.peers[-1]

    def producer(self, **options):
        """One that listens."""
        producer = self.start(Producer, **options)
        producer.expect("listening")
        return producer

    def consumer(self, **options):
        """One that is connected."""
        consumer = self.start(Consumer, **options)
        consumer.expect("connected")
        return consumer

    def pair(self, **consumer_options):
        """A producer and its consumer, started together, since a CUDA context takes a while."""
        producer = self.start(Producer)
        return producer, self.consumer(**consumer_options)


@pytest.fixture
def ring(request, address):
    """On the test's back end, or else on host memory. A failing test shows each peer's output."""
    values = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    ring = Ring(address, values.get("backend") or values.get("gpu_backend") or "host")
    yield ring
    for peer in ring.peers:
        peer.kill()
        print("$", *peer.command, "\n" + "\n".join(peer.lines[-40:]))
    for peer in ring.peers:
        assert "Sanitizer:" not in peer.output
        assert "runtime error:" not in peer.output


@pytest.fixture
def keep():
    """Keeps a mock or a socket open until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
