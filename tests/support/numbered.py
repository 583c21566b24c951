"""Encoded streams whose pictures show their numbers, so that a test can tell which one it has."""

import dataclasses
import re
import tempfile
from pathlib import Path

import numpy as np

from support import cache, clips

#: Each is a black or white bar in the top quarter of the picture.
BITS = 10

_ENCODERS = {
    "h264": "-c:v libx264 -preset veryfast -x264-params aud=1:scenecut=0:bframes=0:b-adapt=0:",
    "h265": "-c:v libx265 -preset ultrafast -tag:v hev1 -x265-params "
    "log-level=none:aud=1:info=0:repeat-headers=1:scenecut=0:bframes=0:b-adapt=0:open-gop=0:",
}

#: For x264: a header that allows B-frames, and so has POC type 0, though none follow.
UNUSED_B_FRAMES = "bframes=2:b-adapt=2:b-bias=-90"


@dataclasses.dataclass(frozen=True)
class Picture:
    number: int
    keyframe: bool
    units: tuple[bytes, ...]  #: With no start codes. A JPEG is one unit.


@dataclasses.dataclass(frozen=True)
class Stream:
    codec: str
    rate: int
    pictures: tuple[Picture, ...]  #: In the order of decoding.

    def type_of(self, unit):
        return unit[0] & 31 if self.codec == "h264" else unit[0] >> 1 & 63

    def is_slice(self, unit):
        return self.type_of(unit) < (6 if self.codec == "h264" else 32)

    def is_parameter_set(self, unit):
        return self.type_of(unit) in ((7, 8) if self.codec == "h264" else (32, 33, 34))

    def with_sps(self, edit):
        """Of H.264."""

        def edited(picture):
            units = (edit(unit) if self.type_of(unit) == 7 else unit for unit in picture.units)
            return dataclasses.replace(picture, units=tuple(units))

        return dataclasses.replace(self, pictures=tuple(map(edited, self.pictures)))

    def to_bytes(self):
        return b"".join(b"\0\0\0\1" + unit for picture in self.pictures for unit in picture.units)


def source(size="160x96", rate=25, background="testsrc2"):
    """ffmpeg's options for an input whose pictures show their numbers."""
    bar = f"drawbox=t=fill:y=0:h=ih/4:w=iw/{BITS}:x=iw/{BITS}"
    bars = (f"{bar}*{bit}:c=white:enable='bitand(n,{1 << bit})'" for bit in range(BITS))
    filters = f"{background}=s={size}:r={rate}", "drawbox=t=fill:c=black:h=ih/4", *bars
    return f'-f lavfi -i "{",".join(filters)}"'


@cache.on_disk
def encode(codec="h264", options="", count=100, gop=10, size="160x96", rate=25, more=""):
    """`options` are the encoder's own, and `more` are ffmpeg's."""
    with tempfile.TemporaryDirectory() as folder:
        given = f"{source(size, rate)} -frames {count} {more}"
        if codec == "jpeg":
            clips.make(Path(folder, "%04d.jpg"), f"{given} -pix_fmt yuvj420p")
            files = enumerate(sorted(Path(folder).iterdir()))
            return Stream(codec, rate, tuple(Picture(n, True, (f.read_bytes(),)) for n, f in files))
        coding = f"-pix_fmt yuv420p {_ENCODERS[codec]}keyint={gop}:{options}"
        path = clips.make(Path(folder, "clip.mp4"), f"{given} {coding.rstrip(':')}")
        packets = clips.probe(path, "packet=pts_time,flags")["packets"]
        raw = clips.decode(path, f"-c copy -f {'h264' if codec == 'h264' else 'hevc'}")[0]
    empty, delimiter = Stream(codec, rate, ()), 9 if codec == "h264" else 35
    pictures = []
    for unit in (unit.rstrip(b"\0") for unit in raw.split(b"\0\0\1")[1:]):
        if empty.type_of(unit) == delimiter:
            pictures.append([])
        elif pictures:
            pictures[-1].append(unit)
    return dataclasses.replace(
        empty,
        pictures=tuple(
            Picture(round(float(packet["pts_time"]) * rate), "K" in packet["flags"], tuple(units))
            for packet, units in zip(packets, pictures, strict=True)
        ),
    )


def without_vui(sps, level=None):
    """x264's SPS as most cameras have it: with no word on how its pictures are reordered."""
    bits = "".join(f"{byte:08b}" for byte in sps[4:].replace(b"\0\0\3", b"\0\0"))
    at = 0

    def read(count):
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    def golombs(count):
        return [read(2 * (bits.index("1", at) - at) + 1) - 1 for _ in range(count)]

    golombs(4)  # The id, the chroma format and the bit depths.
    read(2)
    golombs(1 if golombs(2)[1] else 2)  # Up to the number of references.
    read(1)
    golombs(2)
    read(2)
    golombs(4 * read(1))  # The crop.
    kept = bits[:at] + "01"
    kept += "0" * (-len(kept) % 8)
    body = re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", int(kept, 2).to_bytes(len(kept) // 8))
    return sps[:3] + bytes([level or sps[3]]) + body


def number_in(luma):
    """Of a picture of any size, whose samples are from 0 to 255."""
    height, width = luma.shape
    levels = (luma[height // 8, (2 * bit + 1) * width // (2 * BITS)] for bit in range(BITS))
    return sum(1 << bit for bit, level in enumerate(levels) if level > 128)


def number_of(frame):
    """Of a cudaring.Frame."""
    return number_in(frame.to_numpy("RGB")[..., 1])


def numbers_in(path, tolerated=None):
    """Those that ffmpeg shows. It has to decode the file with no other complaint."""
    shown = "-an -fps_mode passthrough -enc_time_base:v demux -s 80x48 -pix_fmt gray -f rawvideo"
    raw, errors = clips.decode(path, shown)
    assert all(tolerated and re.search(tolerated, line) for line in errors.splitlines()), errors
    return [number_in(luma) for luma in np.frombuffer(raw, np.uint8).reshape(-1, 48, 80)]
