"""The processes of a chaos run, what they have counted, and whether they are well."""

import signal
import time
from dataclasses import dataclass, field

from support.peers.programs import Consumer, PacketConsumer, PacketProducer, Peer, Producer

#: Seconds without a frame. No fault lasts a tenth as long.
HANG_SECONDS = 30

#: Queues are deep because processes take turns on a GPU, and each turn should pass many frames.
ROLES: list[dict[str, object]] = [
    {"delivery": "lossless", "buffer_size": 48, "max_held": 32},
    {"delivery": "drop-oldest", "buffer_size": 48, "max_held": 32, "hold": 2},
    {"delivery": "lossless", "buffer_size": 48, "max_held": 32, "hold": 3},
    {"delivery": "lossless", "buffer_size": 32, "max_held": 32},
    {"delivery": "drop-oldest", "buffer_size": 48, "max_held": 32},
    {"delivery": "drop-oldest", "buffer_size": 3, "max_held": 4, "hold": 3},
    {"delivery": "latest", "max_held": 2, "hold": 1},
    {"delivery": "latest", "max_held": 1},
]

#: The same for a ring of packets.
PACKET_ROLES: list[dict[str, object]] = [
    {"delivery": "lossless"},
    {"delivery": "drop-oldest", "hold": 2},
    {"delivery": "lossless", "hold": 3, "rewind_ms": 1000},
    {"delivery": "drop-oldest"},
    {"delivery": "drop-oldest", "hold": 3, "rewind_ms": 1000},
]

#: So many of the first roles are never killed, since a leak shows only in a process that lasts.
SURVIVORS = 2


class Broken(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def last_count(peer: Peer, key: str) -> int:
    """A killed peer's count is a lower bound: it prints one ten times a second."""
    lines = peer.said("progress")[-1:] + peer.said("summary") + peer.said("closed")
    return max((line[key] for line in lines if key in line.fields), default=0)


def story(peer: Peer) -> str:
    return "\n".join([" ".join(peer.command[1:]), *peer.lines[-12:]])


@dataclass
class Member:
    peer: Peer
    leaving: bool = False
    count: int = 0
    moved_at: float = field(default_factory=time.monotonic)


class Cast:
    def __init__(self, address: str, backend: str, remove: str, packets: bool = False) -> None:
        self.packets = packets
        self.roles = PACKET_ROLES if packets else ROLES
        self.usual_size = "size 1001" if packets else "size 162 122"  #: A command.
        self.address = address
        self.backend = backend
        self.remove = remove
        self.producers: list[Producer] = []
        self.consumers: dict[int, Consumer] = {}  #: The present one in each role.
        self._all_consumers: list[Consumer] = []
        self._watched: list[Member] = []

    @property
    def producer(self) -> Producer:
        return self.producers[-1]

    @property
    def published(self) -> int:
        return sum(last_count(producer, "frames") for producer in self.producers)

    @property
    def verified(self) -> int:
        return sum(last_count(consumer, "verified") for consumer in self._all_consumers)

    @property
    def unfinished(self) -> int:
        return sum(last_count(consumer, "unfinished") for consumer in self._all_consumers)

    def start(self) -> None:
        for role in range(len(self.roles)):
            self.start_consumer(role)
        self.start_producer()

    def start_producer(self) -> None:
        if self.packets:
            self.producers.append(PacketProducer(address=self.address, history_ms=400))
            self.producer.tell("period 100")  # Or it would keep a core busy filling memory.
        else:
            self.producers.append(Producer(address=self.address, backend=self.backend))
        self._watched.append(Member(self.producer))
        self.producer.tell("stream")

    def start_consumer(self, role: int) -> None:
        options = {} if self.packets else {"backend": self.backend, "let_go": 1, "depth": 60}
        self.consumers[role] = (PacketConsumer if self.packets else Consumer)(
            address=self.address,
            remove=self.remove,
            name=f"role-{role}",
            reconnect="always",
            quiet=1,
            **options,
            **self.roles[role],
        )
        self._all_consumers.append(self.consumers[role])
        self._watched.append(Member(self.consumers[role]))

    def dismiss(self, peer: Peer, ending: signal.Signals) -> None:
        next(member for member in self._watched if member.peer is peer).leaving = True
        peer.send(ending)

    def wait_for_exits(self) -> None:
        while any(member.leaving for member in self._watched):
            self.watch(0.005)

    def wait_for_frames(self) -> None:
        """Until each consumer has had a frame of the present producer."""
        while not self.producer.said("listening"):
            self.watch(0.005)
        stream = self.producer.stream_id
        for consumer in self.consumers.values():
            while not any(line["stream"] == stream for line in consumer.said("joined")):
                self.watch(0.005)

    def watch(self, seconds: float) -> None:
        """Lets that time pass, and raises if a promise has been broken."""
        time.sleep(seconds)
        for member in list(self._watched):
            self._check(member)

    def _check(self, member: Member) -> None:
        peer = member.peer
        ended = peer.ended
        if broken := peer.said("broken"):
            raise Broken(broken[0].fields["what"], story(peer))
        if peer.said("error") or any("thrown out" in line.message for line in peer.said("warning")):
            raise Broken("error", story(peer))
        if ended:
            if not member.leaving or peer.wait() not in (0, -signal.SIGKILL):
                raise Broken("crash", story(peer))
            peer.kill()
            self._watched.remove(member)
            return
        count = last_count(peer, "frames" if isinstance(peer, Producer) else "verified")
        if count != member.count:
            member.count, member.moved_at = count, time.monotonic()
        elif time.monotonic() - member.moved_at > HANG_SECONDS:
            raise Broken("hang", story(peer))

    def finish(self) -> None:
        """Ends the stream, and checks that lossless consumers saw the end of every clean one."""
        frames = self.producer.do("pause", "finish")["frames"]
        for role, consumer in self.consumers.items():
            if self.roles[role]["delivery"] == "lossless":
                consumer.expect("progress", last=frames)
        for peer in [*self.consumers.values(), self.producer]:
            self.dismiss(peer, signal.SIGTERM)
        self.wait_for_exits()

        totals = {p.stream_id: last_count(p, "frames") for p in self.producers if p.said("closed")}
        for consumer in self._all_consumers:
            for line in consumer.said("joined") if "delivery=lossless" in consumer.command else ():
                if line["after"] != totals.get(line["left"], line["after"]):
                    raise Broken("loss", f"{line} of {totals[line['left']]} frames")

    def kill_all(self) -> None:
        for member in self._watched:
            member.peer.kill()
