"""A short, seeded run of each target. A crash, a sanitizer or a `require` fails it."""

import json
import re
import struct
import subprocess

import pytest

from faults.fuzz.runner import BASE, fuzz
from support import machine
from support.peers import wire
from support.peers.mocks import hello

pytestmark = pytest.mark.toolchain


def test_no_packet_breaks_the_decoder(tmp_path):
    record = wire.encode(0, {1: "é\n".encode(), 2: 1})[8:]
    seeds = [hello(), wire.encode(wire.Type.REPORT, {4: b"NV12", 11: record, 15: record})]
    seeds += [wire.encode(kind, {1: 1, 2: 1, 3: 1, 8: 1}) for kind in wire.Type]
    sources = ["tests/faults/fuzz/message_fuzzer.cpp", "lib/ring/messages.cpp", *BASE]
    fuzz(tmp_path, sources, seeds)


def test_no_entry_leads_its_reader_out_of_bounds(tmp_path):
    descriptor = dict.fromkeys(wire.DESCRIPTOR, 1) | {"format": b"GRAY8", "size": 2}
    entry = struct.pack(wire.DESCRIPTOR_FORMAT, *descriptor.values()).ljust(512, b"\0")
    seed = struct.pack("<QII", wire.cell_word(wire.TAKEN, 0, 1), 1, 1) + entry
    sources = [
        "tests/faults/fuzz/entry_fuzzer.cpp",
        "lib/ring/entries.cpp",
        "lib/base/layout.cpp",
        *BASE,
    ]
    fuzz(tmp_path, [*sources, "lib/os/fd.cpp", "lib/os/shared_memory.cpp"], [seed, seed * 2])


def test_no_page_breaks_the_ledger_or_the_taker(tmp_path):
    seeds = [bytes([terms, *[4, 4, 6, 3, 7] * 4]) for terms in (0, 22, 41)]
    sources = [
        "tests/faults/fuzz/page_fuzzer.cpp",
        "lib/ring/ledger.cpp",
        "lib/ring/offer_queue.cpp",
    ]
    fuzz(tmp_path, [*sources, "lib/base/probe.cpp", *BASE], seeds)


def records(*parts):
    return b"CRGS" + b"".join(struct.pack("<II", tag, len(body)) + body for tag, body in parts)


@pytest.mark.skipif(not machine.has_plugin(), reason="the plugin is not built")
def test_no_caps_meta_or_event_breaks_the_source(tmp_path):
    name, fields = b"CudaRingMeta\0", b"CudaRingMeta, n=(int)1;\0"
    custom = struct.pack("<II", 8 + len(name + fields), len(name) - 1) + name + fields
    metas = records(
        (1, custom),
        (2, struct.pack("<4I2i", 1, 2, 3, 4, 5, 6) + b"face"),
        (3, b"score, value=(double)0.5;"),
        (4, struct.pack("<8Iq2i", 30, 1, 0, 1, 2, 3, 4, 0, 10**9, 5, 3600)),
        (5, struct.pack("<I", 1) + b"abc"),
        (6, struct.pack("<4I", 1, 2, 3, 4)),
    )
    stream = records(
        (1, struct.pack("<Q2d5Q", 0, 1.0, 1.0, 0, 0, 5, 10**10, 0)),
        (2, struct.pack("<2Q2I", 1, 0, 1, 0) + b"taglist, title=(string)a;"),
        (2, struct.pack("<2Q2I", 2, 0, 4, 0) + b"note, a=(Acme)b, c=(int)<1,2>;"),
    )
    caps = b"video/x-raw, format=NV12, width=64, height=48, framerate=30/1, colorimetry=bt709"
    seeds = [b"c" + caps, b"m" + metas, b"s" + struct.pack("<3q", 7, 20, 9) + stream]

    parts = ["caps", "event_log", "metas", "peer_text", "records"]
    sources = [f"gst/metadata/{part}.cpp" for part in parts]
    sources += ["gst/memory/video_layout.cpp", "gst/source/restamper.cpp"]
    commands = json.loads((machine.BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in commands if entry["file"].endswith("caps.cpp"))
    libraries = subprocess.check_output(["pkg-config", "--libs", "gstreamer-video-1.0"], text=True)
    flags = [*re.findall(r"-isystem\S+|-DGST_\S+", command), *libraries.split()]
    flags += [f"-Wl,-rpath,{folder}" for folder in re.findall(r"-L(\S+)", libraries)]
    sources += ["tests/faults/fuzz/element_fuzzer.cpp", "lib/base/layout.cpp", *BASE]
    # GStreamer's own parser leaks a list that a syntax error cuts short.
    fuzz(tmp_path, sources, seeds, flags, runs=30_000, find_leaks=False)
