"""A consumer and a producer in Python. Each is honest until a test makes it do something else."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import random
import socket
import struct
from collections.abc import Sequence

from support.peers import wire
from support.peers.wire import Type

# A Python that was built for an old C library has neither these nor os.memfd_create.
MFD_ALLOW_SEALING, MFD_HUGETLB, F_ADD_SEALS, F_SEAL_SHRINK = 2, 4, 1033, 2


def hello(changes: wire.Values | None = None) -> bytes:
    values: wire.Values = {1: wire.VERSION, 2: wire.VERSION}
    values |= {5: b"mock", 6: wire.DROP_OLDEST, 7: 3, 8: 2}
    return wire.encode(Type.HELLO, values | (changes or {}))


class Mock(contextlib.ExitStack):
    """Owns descriptors and mappings, and has a page."""

    socket: socket.socket
    page: mmap.mmap

    def own(self, fd: int) -> int:
        self.callback(os.close, fd)
        return fd

    def send(self, data: bytes, fds: Sequence[int] = ()) -> None:
        """A peer that has already hung up is no error."""
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            wire.send(self.socket, data, fds)

    def receive(self) -> wire.Message | None:
        message = wire.receive(self.socket)
        for fd in message.fds if message else ():
            self.own(fd)
        return message

    def load(self, offset: int) -> int:
        with memoryview(self.page) as view, view.cast("Q") as words:
            return words[offset // 8]

    def store(self, offset: int, word: int) -> None:
        with memoryview(self.page) as view, view.cast("Q") as words:
            words[offset // 8] = word


class MockConsumer(Mock):
    def __init__(self, address: str) -> None:
        super().__init__()
        self.socket = self.enter_context(wire.connect(address))
        self.slots: dict[int, int] = {}

    def join(self, changes: wire.Values | None = None) -> wire.Fields:
        self.send(hello(changes))
        welcome = self.receive()
        assert welcome and welcome.kind == Type.WELCOME
        self.ring_fd, self.page_fd, self.doorbell_fd = welcome.fds
        self.page = self.enter_context(mmap.mmap(self.page_fd, 0))
        return welcome.fields

    def take(self, cell: int) -> dict[str, int]:
        """Takes that cell's offer, and gives its descriptor. The producer has to be at rest."""
        word = self.load(wire.CELLS + 8 * cell)
        assert word & 3 == wire.OFFERED
        self.store(wire.CELLS + 8 * cell, word & ~3 | wire.TAKEN)
        data = os.pread(self.ring_fd, 512, wire.entry_at(word >> 2 & 0x3FFF))
        values = struct.unpack_from(wire.DESCRIPTOR_FORMAT, data)
        descriptor = dict(zip(wire.DESCRIPTOR, values, strict=True))
        assert descriptor["sequence"] == word >> 16
        while descriptor["slot_id"] not in self.slots:
            message = self.receive()
            assert message and message.kind == Type.ADD_SLOT
            self.slots[message.fields.number(1)] = message.fds[0]
        return descriptor

    def pixels(self, descriptor: dict[str, int]) -> bytes:
        return os.pread(self.slots[descriptor["slot_id"]], descriptor["size"], 0)

    def refusal(self) -> tuple[int, str]:
        """The code and the reason with which the producer hangs up."""
        while (message := self.receive()) and message.kind != Type.REFUSAL:
            pass
        assert message and self.receive() is None
        return message.fields.number(1), message.fields.text(2)


class MockProducer(Mock):
    """It serves one consumer that has the default terms, with frames of 8x2 in GRAY8."""

    MAX_SLOTS = 10

    def __init__(self, address: str) -> None:
        super().__init__()
        self.address = address
        self.listener = self.enter_context(wire.open_socket())
        self.listener.bind(address)
        self.listener.listen()
        self.sequence = 0

    def memory(self, size: int, sealed: bool = True, flags: int = 0) -> int:
        fd: int = ctypes.CDLL(None).memfd_create(b"mock", MFD_ALLOW_SEALING | flags)
        os.ftruncate(fd, size)  # Which raises if that failed.
        self.own(fd)
        if sealed:
            fcntl.fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK)
        return fd

    def accept(self) -> wire.Fields:
        self.socket = self.enter_context(self.listener.accept()[0])
        self.socket.settimeout(self.listener.gettimeout())
        message = self.receive()
        assert message and message.kind == Type.HELLO
        return message.fields

    def welcome(self, changes: wire.Values | None = None, **other_fds: int) -> None:
        self.ring_fd = self.memory(wire.entry_at(self.MAX_SLOTS))
        page_fd = self.memory(mmap.PAGESIZE)
        self.page = self.enter_context(mmap.mmap(page_fd, 0))
        self.doorbell, theirs = map(self.enter_context, socket.socketpair())
        fds = dict(ring=self.ring_fd, page=page_fd, doorbell=theirs.fileno()) | other_fds
        values: wire.Values = {3: random.getrandbits(62), 4: 1, 5: self.MAX_SLOTS}
        self.send(wire.encode(Type.WELCOME, values | (changes or {})), list(fds.values()))

    def add_slot(self, slot_id: int, fd: int | None = None, size: int = mmap.PAGESIZE) -> None:
        """By default the slot holds the pattern of the frame whose number is its id."""
        if fd is None:
            fd = self.memory(mmap.PAGESIZE)
            os.pwrite(fd, wire.pattern(slot_id, 8, 2), 0)
        self.send(wire.encode(Type.ADD_SLOT, {1: slot_id, 2: size}), [fd])

    def offer(self, word: int | None = None, **changes: int | bytes) -> None:
        """Offers the next frame, in the slot and the entry that have its number."""
        number = self.sequence = self.sequence + 1
        descriptor = dict.fromkeys(wire.DESCRIPTOR, 0) | dict(
            sequence=number, slot_id=number, offset=number, generation=number, width=8, height=2,
            size=16, plane_count=1, format=b"GRAY8", stride=8, row_bytes=8, rows=2,
        )  # fmt: skip
        data = struct.pack(wire.DESCRIPTOR_FORMAT, *(descriptor | changes).values())
        os.pwrite(self.ring_fd, data, wire.entry_at(number))
        self.store(wire.CELLS + 8 * number, word or wire.cell_word(wire.OFFERED, number, number))
        self.store(wire.LAST_OFFERED, number)
        self.wake()

    def judge(self, sequence: int, verdict: int) -> None:
        """Says what has become of the frames that this frame was made from."""
        word = struct.pack("<Q", sequence << 2 | verdict)
        os.pwrite(self.ring_fd, word, wire.entry_at(sequence) + wire.VERDICT)

    def publish(self, **changes: int | bytes) -> None:
        self.add_slot(self.sequence + 1)
        self.offer(**changes)

    def end(self, final_stream_data_bytes: int = 0) -> None:
        os.pwrite(self.ring_fd, struct.pack("<I", final_stream_data_bytes), 4)
        os.pwrite(self.ring_fd, struct.pack("<I", 1), 0)
        self.wake()

    def wake(self) -> None:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self.doorbell.send(b"")  # A system call, as the fence that Python lacks.
            if self.load(wire.CONSUMER_ASLEEP):
                self.store(wire.CONSUMER_ASLEEP, 0)
                self.doorbell.send(b"\0")

    def give_up_address(self) -> None:
        """Its connection stays open."""
        os.unlink(self.address)
        self.listener.close()
