"""A short, seeded run of each target. A crash, a sanitizer or a `require` fails it."""

import glob
import itertools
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

RESULTS = ["lib/base/envelope.cpp", "lib/base/results.cpp"]


def test_no_packet_breaks_the_decoder(tmp_path):
    record = wire.encode(0, {1: "é\n".encode(), 2: 1})[8:]
    seeds = [hello(), wire.encode(wire.Type.REPORT, {4: b"NV12", 11: record, 15: record})]
    seeds += [wire.encode(kind, {1: 1, 2: 1, 3: 1, 8: 1}) for kind in wire.Type]
    sources = ["tests/faults/fuzz/message_fuzzer.cpp", "lib/link/messages.cpp", *BASE]
    fuzz(tmp_path, sources, seeds)


def test_no_entry_leads_its_reader_out_of_bounds(tmp_path):
    descriptor = dict.fromkeys(wire.DESCRIPTOR, 1) | {"format": b"GRAY8", "size": 2}
    entry = struct.pack(wire.DESCRIPTOR_FORMAT, *descriptor.values()).ljust(512, b"\0")
    seed = struct.pack("<QII", wire.cell_word(wire.TAKEN, 0, 1), 1, 1) + entry
    sources = [
        "tests/faults/fuzz/entry_fuzzer.cpp",
        "lib/frames/entries.cpp",
        "lib/base/envelope.cpp",
        "lib/base/layout.cpp",
        "lib/base/tensor.cpp",
        *BASE,
    ]
    fuzz(tmp_path, [*sources, "lib/os/fd.cpp", "lib/os/shared_memory.cpp"], [seed, seed * 2])


def test_no_page_breaks_the_ledger_or_the_taker(tmp_path):
    seeds = [bytes([terms, *[4, 4, 6, 3, 7] * 4]) for terms in (0, 22, 41)]
    sources = [
        "tests/faults/fuzz/page_fuzzer.cpp",
        "lib/frames/ledger.cpp",
        "lib/frames/offer_queue.cpp",
    ]
    fuzz(tmp_path, [*sources, "lib/base/probe.cpp", *BASE], seeds)


def tagged(*parts):
    return b"".join(struct.pack("<II", tag, len(body)) + body for tag, body in parts)


def records(*parts, own=b""):
    return b"\x89CRGM\xff\0\2" + struct.pack("<I", len(own)) + own + tagged(*parts)


def serialized_meta(name, body):
    return struct.pack("<II", 9 + len(name + body), len(name)) + name + b"\0" + body


REGION = 2, struct.pack("<5dQ2i2I", 1.5, 2, 3, 4, 0.5, 7, 5, 6, 1, 1) + b"face"
TIME_CODE = 4, struct.pack("<8Iq2i", 30, 1, 0, 1, 2, 3, 4, 0, 10**9, 5, 3600)
CAPTION = 5, struct.pack("<I", 1) + b"abc"
DETECTION = 3, b"detection, label_id=(int)3;"


def nal_unit_seeds():
    """A delimiter, parameter sets and a slice, and then a keyframe that lacks the sets."""
    h264 = [b"\x09\xf0", b"\x67\x42\0\x1e\x80", b"\x68\x80", b"\x65\x88"]
    h265 = [b"\x46\1\x50", b"\x40\1\x0c", b"\x42\1\3" + b"\xff" * 30, b"\x44\1\x80", b"\x26\1\x80"]
    for codec, units in (b"h264", h264), (b"h265", h265):
        for field, framed in (
            (b"stream-format=byte-stream", [b"\0\0\0\1" + unit for unit in units]),
            (b"codec_data=(buffer)0142001eff", [struct.pack(">I", len(u)) + u for u in units]),
        ):
            caps = b"video/x-" + codec + b", " + field
            yield b"n" + tagged((0, caps), (1, b"".join(framed)), (1, framed[0] + framed[-1]))


def test_no_log_nal_unit_time_or_result_breaks_a_ring_of_packets(tmp_path):
    record = dict.fromkeys(wire.RECORD, 1) | {"size": 144, "data_at": 128, "data_bytes": 16}
    seeds = [b"l" + 2 * (struct.pack(wire.RECORD_FORMAT, *record.values()) + bytes(16))]
    seeds += nal_unit_seeds()
    for pts, dts, present in itertools.product([-1, 0, 10**9, 2**61], repeat=3):
        times = struct.pack("<5q", pts, dts, 10**7, present, 1), struct.pack("<5q", 9, 5, -1, 9, 2)
        seeds += [b"t" + b"".join(times), b"t" + b"".join(times[::-1])]
    reference = struct.pack("<2Q", 5, 0) + b"timestamp/x-ntp\0"
    seeds += [
        b"r" + records(REGION, DETECTION, own=b"own"),
        b"r" + records((1, serialized_meta(b"GstReferenceTimestampMeta", reference))),
    ]
    parts = ["classifier", "log_reader", "nal_units", "rising_times"]
    sources = [f"lib/packets/{part}.cpp" for part in parts]
    sources += ["tests/faults/fuzz/packet_fuzzer.cpp", "lib/os/fd.cpp", "lib/os/shared_memory.cpp"]
    fuzz(tmp_path, [*sources, *RESULTS, *BASE], seeds, runs=30_000)


def textless_metas():
    """Each alone, so that the target allows GStreamer no complaint. Some values are impossible."""
    analytics = [
        (1, struct.pack("<4i2f", 1, 2, 3, 4, 0, 0.5) + b"face"),
        (2, struct.pack("<fI", 0.5, 3) + b"cat"),
        (3, struct.pack("<4Q", 7, 1, 2, 1)),
    ]
    yield 9, b""
    for start, end, types in itertools.product([0, 3], [0, 2], [0, 8, 254, 255]):
        yield 9, tagged(*analytics, (4, struct.pack("<3I", start, end, types)))
    for data in b"", b"abc":
        yield 10, bytes(range(16)) + data
    for values in itertools.product(range(3), range(4), range(17)):
        yield 11, struct.pack("<3I", *values)
    for field, number in itertools.product(range(3), [0, 2**32 - 1]):
        yield 12, struct.pack("<4I", field, number, number, number)
    for count in 0, 2:
        yield 13, struct.pack("<8H", 1, 1, 9, 0, 0x61, 1, count, 0) + bytes(2 * count)
    for unit in range(5):
        yield 14, struct.pack("<3Q", unit, 1, 2)
    yield from (REGION, TIME_CODE, CAPTION)


@pytest.mark.skipif(not machine.has_plugin(), reason="the plugin is not built")
def test_no_caps_meta_or_event_breaks_the_source(tmp_path):
    metas = records(
        (1, serialized_meta(b"CudaRingMeta", b"CudaRingMeta, n=(int)1;\0")),
        REGION,
        (3, b"score, value=(double)0.5;"),
        DETECTION,
        TIME_CODE,
        CAPTION,
        (6, struct.pack("<4I", 1, 2, 3, 4)),
        (8, tagged((1, b"CudaRingMeta, n=(int)1;"), (2, b"a"), (3, b"xy"), (2, b"b"), (4, b"z"))),
        own=b"own",
    )
    stream = b"CRGS" + tagged(
        (1, struct.pack("<Q2d5Q", 0, 1.0, 1.0, 0, 0, 5, 10**10, 0)),
        (2, struct.pack("<2Q2I", 1, 0, 1, 0) + b"taglist, title=(string)a;"),
        (2, struct.pack("<2Q2I", 2, 0, 4, 0) + b"note, a=(Acme)b, c=(int)<1,2>;"),
    )
    caps = b"video/x-raw, format=NV12, width=64, height=48, framerate=30/1, colorimetry=bt709"
    seeds = [b"c" + caps, b"m" + metas, b"s" + struct.pack("<3q", 7, 20, 9) + stream]
    seeds += [b"m" + records(meta) for meta in textless_metas()]

    sources = sorted(glob.glob("gst/metadata/*.cpp", root_dir=machine.ROOT))
    sources += ["gst/memory/video_layout.cpp", "gst/source/restamper.cpp"]
    commands = json.loads((machine.BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in commands if "gstcudaring-core" in entry["output"])
    packages = [f"gstreamer-{name}-1.0" for name in ("analytics", "audio", "video")]
    libraries = subprocess.check_output(["pkg-config", "--libs", *packages], text=True)
    flags = [*re.findall(r"-isystem\S+|-DGST_\S+", command), *libraries.split()]
    flags += [f"-Wl,-rpath,{folder}" for folder in re.findall(r"-L(\S+)", libraries)]
    sources += ["tests/faults/fuzz/element_fuzzer.cpp", "lib/base/layout.cpp", *RESULTS, *BASE]
    # GStreamer's own parser leaks a list that a syntax error cuts short.
    fuzz(tmp_path, sources, seeds, flags, runs=30_000, find_leaks=False)
