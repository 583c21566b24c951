"""The mocks of mocks.py, for rings of packets."""

import os
import struct

from support.peers import wire
from support.peers.mocks import MockConsumer, MockProducer
from support.peers.wire import Type


class MockPacketConsumer(MockConsumer):
    def join(self, changes: wire.Values | None = None) -> wire.Fields:
        return super().join({4: wire.PACKET_CONSUMER} | (changes or {}))

    def log_end(self) -> int:
        return int.from_bytes(os.pread(self.ring_fd, 8, wire.LOG_END), "little")

    def next_segment(self) -> int:
        """Its descriptor."""
        message = self.receive()
        assert message and message.kind == Type.ADD_SEGMENT
        return message.fds[0]

    def count_unread_segments(self) -> int:
        """Reads them. The producer has to be stopped, or it would send more."""
        self.socket.setblocking(False)
        count = 0
        try:
            while True:
                self.next_segment()
                count += 1
        except BlockingIOError:
            return count


class MockPacketProducer(MockProducer):
    """Its log has one segment, and packets of 16 bytes that are numbered from 0."""

    SEGMENT_BYTES = 2**16
    RECORD_BYTES = wire.RECORD_HEADER_BYTES + 16

    position = 0

    def add_segment(self, start: int, fd: int | None = None, size: int = SEGMENT_BYTES) -> None:
        self.segment_fd = self.memory(self.SEGMENT_BYTES) if fd is None else fd
        self.send(wire.encode(Type.ADD_SEGMENT, {1: start, 2: size}), [self.segment_fd])

    def publish(self, data: bytes = b"", **changes: int) -> None:  # type: ignore[override]
        """Appends the next packet to the first segment."""
        number, self.sequence = self.sequence, self.sequence + 1
        time_ns = 10**9 + number * 10**7
        record = dict.fromkeys(wire.RECORD, 0) | dict(
            size=self.RECORD_BYTES, kind=int(number % wire.KEYFRAME_DISTANCE == 0),
            sequence=self.sequence, pts=time_ns, dts=time_ns, present_time=time_ns, offset=number,
            data_at=self.position + wire.RECORD_HEADER_BYTES, data_bytes=16,
        ) | changes  # fmt: skip
        header = struct.pack(wire.RECORD_FORMAT, *record.values())
        data = data or wire.packet_pattern(record["offset"], 16)
        os.pwrite(self.segment_fd, header + data, self.position)
        self.move_end(self.position + self.RECORD_BYTES)

    def move_end(self, position: int) -> None:
        self.position = position
        os.pwrite(self.ring_fd, struct.pack("<2Q", position, self.sequence), wire.LOG_END)
        self.wake()
