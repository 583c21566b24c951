"""A short, seeded run of each target. A crash, a sanitizer or a `require` fails it."""

import struct

import pytest

from fuzz.runner import BASE, fuzz
from peers import wire
from peers.mocks import hello

pytestmark = pytest.mark.toolchain


def test_no_packet_breaks_the_decoder(tmp_path):
    record = wire.encode(0, {1: "é\n".encode(), 2: 1})[8:]
    seeds = [hello(), wire.encode(wire.Type.REPORT, {4: b"NV12", 11: record, 15: record})]
    seeds += [wire.encode(kind, {1: 1, 2: 1, 3: 1, 8: 1}) for kind in wire.Type]
    sources = ["tests/fuzz/message_fuzzer.cpp", "lib/ring/messages.cpp", *BASE]
    fuzz(tmp_path, sources, seeds)


def test_no_entry_leads_its_reader_out_of_bounds(tmp_path):
    descriptor = dict.fromkeys(wire.DESCRIPTOR, 1) | {"format": b"GRAY8", "size": 2}
    entry = struct.pack(wire.DESCRIPTOR_FORMAT, *descriptor.values()).ljust(512, b"\0")
    seed = struct.pack("<QII", wire.cell_word(wire.TAKEN, 0, 1), 1, 1) + entry
    sources = ["tests/fuzz/entry_fuzzer.cpp", "lib/ring/entries.cpp", "lib/base/layout.cpp", *BASE]
    fuzz(tmp_path, sources, [seed, seed * 2])


def test_no_page_breaks_the_ledger_or_the_taker(tmp_path):
    seeds = [bytes([terms, *[4, 4, 6, 3, 7] * 4]) for terms in (0, 22, 41)]
    sources = ["tests/fuzz/page_fuzzer.cpp", "lib/ring/ledger.cpp", "lib/ring/taker.cpp"]
    fuzz(tmp_path, [*sources, "lib/base/probe.cpp", *BASE], seeds)
