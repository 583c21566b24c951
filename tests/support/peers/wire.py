"""Protocol version 2, written from docs/internals/protocol.md with none of the library's code."""

import enum
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from support.processes import PATIENCE

VERSION = 2


class Type(enum.IntEnum):
    HELLO = 1
    WELCOME = 2
    REFUSAL = 3
    ADD_SLOT = 4
    REMOVE_SLOT = 5
    GOODBYE = 6
    REPORT = 7
    ADD_SEGMENT = 9
    FROM_THE_FUTURE = 1000


class Code(enum.IntEnum):
    LIMIT = 2
    ADDRESS = 3
    NO_PRODUCER = 4
    REFUSED = 5
    INCOMPATIBLE = 6
    PROTOCOL = 7
    PRODUCER_LOST = 8
    OUT_OF_RESOURCES = 9
    NO_GPU = 10
    CUDA = 11


DROP_OLDEST, LATEST, LOSSLESS = range(3)
EMPTY, OFFERED, TAKEN, RELEASED = range(4)

# Offsets on a consumer's page.
LAST_OFFERED, CONSUMER_ASLEEP, PRODUCER_ASLEEP, CELLS = 64, 128, 192, 512

# A frame's verdict, and its offset in the entry.
PENDING, WHOLE, TORN = 1, 2, 3
VERDICT = 528

#: The descriptor's members, in order, with their `struct` codes. It has room for four planes.
DESCRIPTOR = dict(
    sequence="Q", slot_id="Q", pts="q", dts="q", duration="q", capture_time="q", present_time="q",
    publish_time="q", offset="Q", offset_end="Q", flags="I", metadata_bytes="I", generation="Q",
    caps_bytes="I", stream_data_bytes="I", width="I", height="I", size="Q", plane_count="Q",
    format="32s", plane_offset="Q", stride="Q", row_bytes="Q", rows="Q",
)  # fmt: skip
DESCRIPTOR_FORMAT = "<" + "".join(DESCRIPTOR.values())

# Rings of packets: the consumer's role, and offsets in the ring and on a consumer's page.
PACKET_CONSUMER = 2
LOG_END = 256
READ_POSITION, READ_SEQUENCE = 512, 520

#: The members of a record's header, likewise.
RECORD = dict(
    size="I", kind="I", sequence="Q", pts="q", dts="q", duration="q", capture_time="q",
    present_time="q", publish_time="q", offset="Q", offset_end="Q", flags="I", sets_go_at="I",
    data_at="I", data_bytes="I", metadata_at="I", metadata_bytes="I", caps_at="I", caps_bytes="I",
    stream_data_at="I", stream_data_bytes="I", sets_at="I", sets_bytes="I",
    origin_stream_id="Q", origin_sequence="Q",
)  # fmt: skip
RECORD_FORMAT = "<" + "".join(RECORD.values())
RECORD_HEADER_BYTES = struct.calcsize(RECORD_FORMAT)

type Values = dict[int, int | bytes]


def entry_at(entry: int) -> int:
    return 4096 + 2**20 + entry * (2 * 4096 + 2**16 + 2 * 2**20)


def cell_word(state: int, entry: int, sequence: int) -> int:
    return sequence << 16 | entry << 2 | state


def encode(kind: int, values: Values | None = None) -> bytes:
    message = b"CRNG" + struct.pack("<I", kind)
    for tag, value in (values or {}).items():
        data = struct.pack("<Q", value) if isinstance(value, int) else value
        message += struct.pack("<II", tag, len(data)) + data
    return message


class Fields:
    def __init__(self, body: bytes) -> None:
        self.values: dict[int, list[bytes]] = {}
        while body:
            tag, size = struct.unpack_from("<II", body)
            self.values.setdefault(tag, []).append(body[8 : 8 + size])
            body = body[8 + size :]

    def number(self, tag: int) -> int:
        return int.from_bytes(self.values[tag][-1], "little")

    def text(self, tag: int) -> str:
        return self.values[tag][-1].decode()


@dataclass
class Message:
    kind: int
    fields: Fields
    fds: list[int]


def open_socket() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(PATIENCE)
    return connection


def connect(address: str) -> socket.socket:
    connection = open_socket()
    connection.settimeout(None)  # With a timeout, a full backlog is an error and not a wait.
    connection.connect(address)
    connection.settimeout(PATIENCE)
    return connection


def send(connection: socket.socket, data: bytes, fds: Sequence[int] = ()) -> None:
    if fds:
        socket.send_fds(connection, [data], fds)
    else:
        connection.send(data)


def receive(connection: socket.socket) -> Message | None:
    """Gives nothing after a hang-up."""
    try:
        data, fds, _, _ = socket.recv_fds(connection, 2**17, 8)
    except ConnectionResetError:  # It comes once, ahead of what is still to be read.
        return receive(connection)
    if not data:
        return None
    assert data[:4] == b"CRNG"
    return Message(struct.unpack_from("<I", data, 4)[0], Fields(data[8:]), fds)


@dataclass
class Stats:
    frames: int
    dropped: int
    slots: int
    held: dict[str, int]  #: By each consumer's name.


@dataclass
class PeerStats:
    delivered: int
    dropped: int
    lag: int


def report(address: str) -> Fields:
    with connect(address) as connection:
        send(connection, encode(Type.HELLO, {1: VERSION, 2: VERSION, 4: 1}))
        answer = receive(connection)
    assert answer and answer.kind == Type.REPORT
    return answer.fields


def stats(address: str) -> Stats:
    fields = report(address)
    held = {peer.text(1): peer.number(5) for peer in map(Fields, fields.values.get(15, ()))}
    return Stats(fields.number(7), fields.number(9), fields.number(12), held)


def consumers(address: str) -> dict[str, PeerStats]:
    """By name."""
    peers = map(Fields, report(address).values.get(15, ()))
    return {peer.text(1): PeerStats(*map(peer.number, (3, 4, 6))) for peer in peers}


def pattern(frame: int, row_bytes: int, rows: int) -> bytes:
    """The test pattern's first plane, for rows of whole words. See pattern_word.hpp."""
    data = b""
    for row in range(rows):
        for column in range(row_bytes // 4):
            place = (row * 0x85EBCA6B + column * 0xC2B2AE35) % 2**32
            data += struct.pack("<I", ((place ^ place >> 15) + frame * 0x9E3779B1) % 2**32)
    return data


KEYFRAME_DISTANCE = 5


def packet_pattern(number: int, size: int) -> bytes:
    """See packet_pattern.hpp."""
    return bytes((number + size + i) % 251 for i in range(size))
