"""What the tests do alike to a real producer, of frames or of packets, and to its bystander."""

import os
import socket

from support.peers import wire
from support.peers.mocks import hello
from support.peers.wire import Type
from support.processes import wait_until


def let_frames_pass(ring, count):
    goal = wire.stats(ring.address).frames + count
    wait_until(lambda: wire.stats(ring.address).frames >= goal, "the stream to go on")


def check_bystander_got_everything(producer, bystander):
    frames = producer.do("pause", "finish")["frames"]
    assert bystander.summary()["verified"] == frames
    producer.stop()


class Scene:
    """A producer with a lossless bystander, which has to get every frame."""

    def __init__(self, ring):
        self.address = ring.address
        self.producer, self.bystander = ring.pair(name="bystander", delivery="lossless", quiet=1)
        self.producer.do("publish 1")
        self.sockets = self.count_sockets()

    def count_sockets(self):
        """Its sockets and pipes. The other descriptors are memory, which comes and goes."""
        try:
            targets = [os.readlink(path) for path in (self.producer.proc / "fd").iterdir()]
        except FileNotFoundError:
            return self.count_sockets()
        return sum(target.startswith(("socket:", "pipe:")) for target in targets)

    def check_unharmed(self):
        wait_until(lambda: self.count_sockets() <= self.sockets, "its descriptors to be closed")
        assert list(wire.stats(self.address).held) == ["bystander"]
        frames = self.producer.do("pause", "publish 10", "finish")["frames"]
        assert self.bystander.summary()["verified"] == frames
        self.producer.stop()


def flood(mock):
    for _ in range(100):
        mock.send(wire.encode(Type.FROM_THE_FUTURE))


#: What a mock consumer does, and the reason for which it is then thrown out.
SOCKET_MISDEEDS = {
    "sends noise": (lambda mock: mock.send(b"noise, at length"), "does not speak"),
    "says hello again": (lambda mock: mock.send(hello()), "unexpected message"),
    "floods": (flood, "floods"),
    "half closes": (lambda mock: mock.socket.shutdown(socket.SHUT_WR), "empty message"),
}
