"""That ffmpeg gets a ring's real timing from `cat`."""

import itertools
import random
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import built, clips, machine
from support import launch as gst
from support.processes import Process, wait_until

cudaring = built.package()

Cat = Callable[..., Process]

GREY = "video/x-raw,format=GRAY8,width=8,height=8"


def publish(producer: Any, times: Sequence[float], field: str = "pts_ns", **info: Any) -> None:
    """Each frame is filled with its own number."""
    producer.wait_for_consumers()
    for number, time in enumerate(times):
        producer.publish(np.full((8, 8), number, np.uint8), **{field: round(time * 1e9)}, **info)


def pictures_in(path: Path) -> list[tuple[float, int]]:
    """When ffmpeg shows each picture, counted from the first, and the level of its first pixel.

    The times are those that come out of ffmpeg itself, which hides gaps in some containers.
    """
    options = "-fps_mode passthrough -enc_time_base 1/1000 -pix_fmt gray -vf crop=2:2:0:0"
    copy = path.with_name("shown.nut")
    line = f"cat {path} | ffmpeg -v error -y -i - {options} -c:v rawvideo {copy}"
    assert not subprocess.run(line, shell=True, capture_output=True, check=True).stderr
    packets = clips.probe(copy, "packet=pts_time,pos")["packets"]
    data, start = copy.read_bytes(), float(packets[0]["pts_time"])
    return [(float(each["pts_time"]) - start, data[int(each["pos"])]) for each in packets]


def first_shown(path: Path) -> dict[int, float]:
    """For the frames of publish()."""
    return {number: time for time, number in reversed(pictures_in(path))}


def rate_of(path: Path) -> str:
    return next(word for word in path.read_bytes().split() if word.startswith(b"F")).decode()


@pytest.mark.parametrize(
    ("in_caps", "period", "stated"),
    [
        ("", 1 / 5, "F5:1"),
        (",framerate=30/1", 1 / 5, "F5:1"),
        (",framerate=5/1", 1 / 60, "F60:1"),
        (",framerate=30000/1001", 1001 / 30000, "F30000:1001"),
        (",framerate=0/1", 0.08, "F25:2"),
        ("", 90, "F1:90"),
    ],
)
def test_steady_frames_come_once_each_at_their_own_rate(
    cat: Cat, producer: Any, folder: Path, in_caps: str, period: float, stated: str
) -> None:
    reader = cat()
    publish(producer, [number * period for number in range(40)], caps=GREY + in_caps)
    producer.close()
    assert reader.succeeds() == ""
    assert rate_of(folder / "out") == stated
    assert (folder / "out").read_bytes().count(b"FRAME") == 40


@pytest.mark.parametrize("field", ["pts_ns", "capture_time_ns"])
@pytest.mark.parametrize("steps", [[0.2] * 20 + [12] + [0.2] * 5, None], ids=["outage", "uneven"])
def test_each_frame_is_shown_on_time(
    cat: Cat, producer: Any, folder: Path, field: str, steps: list[float] | None
) -> None:
    chance = random.Random(3)
    steps = steps or [chance.choice([0.04, 0.04, 0.1, 0.7]) for _ in range(40)]
    times = [0, *itertools.accumulate(steps)]
    reader = cat()
    publish(producer, [time + 1 for time in times], field)
    producer.close()
    assert reader.succeeds() == ""
    assert first_shown(folder / "out") == pytest.approx(dict(enumerate(times)), abs=0.02)


def test_time_goes_on_when_the_timestamps_start_again_or_jump(
    cat: Cat, producer: Any, folder: Path
) -> None:
    reader = cat()
    publish(producer, [*range(20), 0, 1, 10**7, 10**7 + 1], duration_ns=10**9)
    producer.close()
    [message] = reader.succeeds().splitlines()
    assert "jump by 9999998 s" in message
    shown = first_shown(folder / "out")
    assert [shown[number] for number in range(22)] == list(range(22))
    assert 80 < shown[22] < 200 and shown[23] == shown[22] + 1


@pytest.mark.parametrize("lossless", [False, True])
def test_frames_that_outrun_the_stated_rate_are_reported(
    cat: Cat, producer: Any, folder: Path, lossless: bool
) -> None:
    reader = cat(lossless=lossless)
    publish(producer, [0, 1])
    wait_until(lambda: (folder / "out").stat().st_size, "the header, with no more frames")
    publish(producer, [1 + number / 4 for number in range(1, 13)])
    producer.close()
    assert ("play late" if lossless else "were left out") in reader.succeeds()
    assert (folder / "out").read_bytes().count(b"FRAME") == (14 if lossless else 6)


def test_a_reader_that_stays_too_slow_gets_no_more_repeats(producer: Any, address: str) -> None:
    """It stalls three times, for 100 frames each. Only the first stall is filled in."""
    words = [built.program("command/cudaring"), "cat", address]
    picture = np.zeros((512, 512), np.uint8)  # More than a pipe holds.
    times = (number * 10**8 for number in itertools.count())
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=machine.environment()) as reader:
        assert reader.stdout
        producer.wait_for_consumers()
        for _ in range(16):
            producer.publish(picture, pts_ns=next(times))
        assert b" F10:1 " in reader.stdout.readline()

        count = 0
        for level in 1, 2, 3:
            for _ in range(99):
                producer.publish(picture, pts_ns=next(times))
            producer.publish(picture + level, pts_ns=next(times))
            last = 0
            while last != level:
                last = reader.stdout.read(len(b"FRAME\n") + picture.size)[-1]
                count += 1
            assert level > 1 or count == 116
        producer.close()
    assert count < 116 + 100  # Each level that is filled in has 100.


UNEVEN = [0, 0.04, 0.045, 0.3, 0.34, 75, 75.04]


@pytest.mark.parametrize(("form", "channels"), [("auto", 3), ("matroska", 3), ("matroska", 1)])
def test_a_container_keeps_each_frames_timestamp(
    cat: Cat, producer: Any, folder: Path, form: str, channels: int
) -> None:
    reader = cat(f"--format={form}")
    producer.wait_for_consumers()
    for number, time in enumerate(UNEVEN):
        pixels = np.full((8, 8, channels), number, np.uint8).squeeze()
        producer.publish(pixels, pts_ns=round((time + 500) * 1e9))
    producer.close()
    assert reader.succeeds() == ""
    times, numbers = zip(*pictures_in(folder / "out"), strict=True)
    assert times == pytest.approx(UNEVEN, abs=0.001) and numbers == tuple(range(len(UNEVEN)))


def jpeg_picture(folder: Path) -> bytes:
    source = "-f lavfi -i testsrc2=size=16x16 -frames 1"
    return bytes(clips.make(folder / "picture.jpg", source).read_bytes())


@pytest.mark.parametrize("form", ["auto", "matroska"])
@pytest.mark.parametrize(
    ("kind", "in_caps", "stated"),
    [("frames", "25/1", "25/1"), ("frames", "0/1", "30/1"), ("packets", "25/1", "25/1")],
)
def test_a_container_states_a_frame_rate_for_timestamps_with_jitter(
    cat: Cat, address: str, folder: Path, form: str, kind: str, in_caps: str, stated: str
) -> None:
    """Otherwise ffmpeg takes the timestamps' unit for the rate, and repeats frames to fill it."""
    has_frames = kind == "frames"
    item = np.zeros((8, 8, 3), np.uint8) if has_frames else jpeg_picture(folder)
    caps = f"{'video/x-raw' if has_frames else 'image/jpeg'},framerate={in_caps}"
    chance = random.Random(1)
    reader = cat(f"--format={form}")
    with (cudaring.Producer if has_frames else cudaring.PacketProducer)(address) as ring:
        ring.wait_for_consumers()
        for number in range(50):
            ring.publish(item, pts_ns=number * 40_000_000 + chance.randrange(30_000_000), caps=caps)
    assert reader.succeeds() == ""
    assert clips.probe(folder / "out", "stream")["streams"][0]["r_frame_rate"] == stated


@pytest.mark.parametrize("form", ["auto", "matroska"])
def test_pictures_with_no_timestamp_follow_those_that_have_one(
    cat: Cat, address: str, folder: Path, form: str
) -> None:
    picture = jpeg_picture(folder)
    reader = cat(f"--format={form}")
    with cudaring.PacketProducer(address, caps="image/jpeg,framerate=25/1") as ring:
        ring.wait_for_consumers()
        for number in range(30):
            ring.publish(picture, pts_ns=None if number % 10 else number * 40_000_000)
    assert reader.succeeds() == ""
    times = [float(each["pts_time"]) for each in clips.probe(folder / "out", "packet")["packets"]]
    assert times == pytest.approx([number / 25 for number in range(30)], abs=0.001)


@pytest.mark.parametrize("form", ["auto", "matroska"])
def test_the_hidden_frames_of_av1_take_no_time(
    cat: Cat, launch: gst.Launch, address: str, folder: Path, form: str
) -> None:
    """The parser splits them off, and gives only the stream's first frame a PTS."""
    if not gst.has_element("av1parse") or "AV1" not in clips.help_on("encoder=libaom-av1"):
        pytest.skip("needs av1parse and libaom")
    source = "-f lavfi -i testsrc2=size=64x64:rate=25 -frames 20"
    clip = clips.make(folder / "clip.mkv", f"{source} -c:v libaom-av1 -cpu-used 8")
    reader = cat(f"--format={form}")
    frames = "matroskademux ! av1parse ! video/x-av1,alignment=frame"
    sink = f"cudaringpacketsink address={address} wait-for-consumers=1 sync=false"
    launch(f"filesrc location={clip} ! {frames} ! {sink}").succeeds()
    assert reader.succeeds() == ""
    times = [time for time, _ in pictures_in(folder / "out")]
    assert times == pytest.approx([number / 25 for number in range(20)], abs=0.001)


def test_cat_says_that_ivf_cannot_state_the_rate_of_timestamps_with_jitter(
    cat: Cat, address: str
) -> None:
    reader = cat()
    with cudaring.PacketProducer(address, caps="video/x-vp9") as ring:
        ring.wait_for_consumers()
        for number in range(20):
            ring.publish(b"frame", pts_ns=(number * 40 + number % 3 * 11) * 10**6)
    [message] = reader.succeeds().splitlines()
    assert "IVF has no frame rate" in message


def test_matroska_keeps_pictures_that_share_a_timestamp(
    cat: Cat, address: str, folder: Path
) -> None:
    picture = jpeg_picture(folder)
    reader = cat("--format=matroska")
    with cudaring.PacketProducer(address, caps="image/jpeg") as ring:
        ring.wait_for_consumers()
        for number in range(6):
            ring.publish(picture, pts_ns=number // 2 * 10**9)
    assert reader.succeeds() == ""
    assert len(clips.probe(folder / "out", "packet=pts")["packets"]) == 6


ANNEX_B = "stream-format=byte-stream,alignment"


@pytest.mark.parametrize("form", ["auto", "matroska"])
@pytest.mark.parametrize(
    ("encoder", "parser"),
    [
        ("libx264 -x264-params b-adapt=0", f"h264parse ! video/x-h264,{ANNEX_B}=au"),
        ("libx264 -x264-params b-adapt=0 -slices 2", f"h264parse ! video/x-h264,{ANNEX_B}=nal"),
        (
            "libx265 -x265-params open-gop=0:log-level=none:pools=none",
            f"h265parse ! video/x-h265,{ANNEX_B}=au",
        ),
        ("mjpeg -pix_fmt yuvj420p", "identity"),
    ],
    ids=["h264", "h264 in units", "h265", "jpeg"],
)
def test_pictures_keep_their_order_their_rate_and_an_outage(
    cat: Cat, launch: gst.Launch, address: str, folder: Path, form: str, encoder: str, parser: str
) -> None:
    """The stream's headers say 30 a second. The pictures come at 5, with 40 s missing."""
    source = "-f lavfi -i testsrc2=size=96x64:rate=30 -frames 60 -g 10 -fps_mode passthrough"
    even = clips.make(folder / "even.mov", f"{source} -c:v {encoder}")
    stretch = "setts=pts='PTS*6+gte(PTS*TB,0.33)*40/TB':dts='DTS*6+gte(DTS*TB,0.33)*40/TB'"
    clip = clips.make(folder / "clip.mov", f'-i {even} -c copy -bsf "{stretch}"')
    reader = cat(f"--format={form}")
    sink = f"cudaringpacketsink address={address} wait-for-consumers=1 sync=false"
    launch(f"filesrc location={clip} ! qtdemux ! {parser} ! {sink}").succeeds()
    assert reader.succeeds() == ""

    wanted = pytest.approx([number / 5 + 40 * (number >= 10) for number in range(60)], abs=0.002)
    assert [time for time, _ in pictures_in(folder / "out")] == wanted
    if "b-adapt" in encoder:  # A copy into a file has no decoder to put B-frames in order.
        copy = clips.make(folder / "copy.mp4", f"-i {folder}/out -c copy -movflags +faststart")
        assert [time for time, _ in pictures_in(copy)] == wanted


def publish_pictures(address: str, folder: Path, sizes: Sequence[str], timed: bool = True) -> bytes:
    """One H.264 keyframe of each size, a second apart, with caps that say next to nothing."""
    pictures = [
        clips.make(
            folder / f"{size}.h264", f"-f lavfi -i testsrc2=size={size} -frames 1"
        ).read_bytes()
        for size in sizes
    ]
    with cudaring.PacketProducer(address, caps=f"video/x-h264,{ANNEX_B}=au") as ring:
        ring.wait_for_consumers()
        for second, picture in enumerate(pictures):
            ring.publish(picture, pts_ns=second * 10**9 if timed else None)
        ring.finish()
    return b"".join(pictures)


@pytest.mark.parametrize("form", ["auto", "matroska"])
def test_h264_may_change_its_size(cat: Cat, address: str, folder: Path, form: str) -> None:
    reader = cat(f"--format={form}")
    publish_pictures(address, folder, ["96x64", "128x96"])
    assert reader.succeeds() == ""
    frames = clips.probe(folder / "out", "frame=width,pts_time")["frames"]
    assert [(each["width"], float(each["pts_time"])) for each in frames] == [(96, 0), (128, 1)]


@pytest.mark.parametrize(
    ("options", "name", "timed"),
    [(["--format=raw"], "out", True), ([], "out.h264", True), ([], "out", False)],
    ids=["asked for", "by the file's name", "with no timestamps"],
)
def test_h264_can_come_with_no_container(
    cat: Cat, address: str, folder: Path, options: list[str], name: str, timed: bool
) -> None:
    reader = cat(*options, to=name)
    stream = publish_pictures(address, folder, ["96x64", "128x96"], timed)
    reader.succeeds()
    assert (folder / name).read_bytes() == stream


@pytest.mark.parametrize(
    ("shape", "marker"), [((8, 8), b"FRAME\n"), ((8, 8, 3), b"P6\n8 8\n255\n")]
)
def test_the_raw_format_has_each_frame_once(
    cat: Cat, producer: Any, folder: Path, shape: tuple[int, ...], marker: bytes
) -> None:
    reader = cat("--format=raw")
    producer.wait_for_consumers()
    for time in UNEVEN:
        producer.publish(np.zeros(shape, np.uint8), pts_ns=round(time * 1e9))
    producer.close()
    reader.succeeds()
    assert (folder / "out").read_bytes().count(marker) == len(UNEVEN)


@pytest.mark.parametrize(
    ("encoder", "channels"),
    [
        ("aac", 1),
        ("aac -af aformat=cl=quad", 4),
        ("aac -ac 6", 6),
        ("pcm_alaw", 1),
        ("pcm_mulaw", 1),
        ("pcm_u8 -ac 2", 2),
    ],
)
def test_an_outage_of_audio_is_silence_of_its_length(
    cat: Cat,
    launch: gst.Launch,
    address: str,
    folder: Path,
    encoder: str,
    channels: int,
) -> None:
    """A tone of 2 s has 12 s missing after its first second."""
    tone = "-f lavfi -i sine=r=32000:d=2:samples_per_frame=1600"
    gap = "-bsf \"setts=ts='TS+gte(TS*TB,1)*12/TB'\""
    clip = clips.make(folder / "clip.mka", f"{tone} -c:a {encoder} {gap}")
    reader = cat()
    sink = f"cudaringpacketsink address={address} wait-for-consumers=1 sync=false"
    launch(f"filesrc location={clip} ! matroskademux ! {sink}").succeeds()
    assert reader.succeeds() == ""
    check_tone_with_outage(folder / "out", channels)


def test_an_outage_of_adts_is_silence_too(cat: Cat, address: str, folder: Path) -> None:
    clip = clips.make(folder / "clip.aac", "-f lavfi -i sine=r=32000:d=2 -ac 2")
    reader = cat()
    with cudaring.PacketProducer(address, caps="audio/mpeg,stream-format=adts") as ring:
        ring.wait_for_consumers()
        for number, packet in enumerate(clips.probe(clip, "packet=pos,size")["packets"]):
            frame = clip.read_bytes()[int(packet["pos"]) :][: int(packet["size"])]
            ring.publish(frame, pts_ns=number * 32_000_000 + (number >= 32) * 12 * 10**9)
        ring.finish()
    assert reader.succeeds() == ""
    check_tone_with_outage(folder / "out", 2)


def check_tone_with_outage(path: Path, channels: int) -> None:
    samples, errors = clips.decode(path, "-f s16le")
    levels = abs(np.frombuffer(samples, np.int16).reshape(-1, channels)).max(1)
    assert errors == "" and len(levels) / 32000 == pytest.approx(14, abs=0.3)
    assert levels[16000:20000].max() > 1000 < levels[-20000:-16000].max()
    assert levels[48000:-48000].max() <= 8


def test_aac_that_adts_cannot_describe_is_refused(cat: Cat, address: str) -> None:
    reader = cat()
    low_delay = "audio/mpeg,mpegversion=4,stream-format=raw,codec_data=(buffer)b98800"
    with cudaring.PacketProducer(address, caps=low_delay) as ring:
        ring.publish(b"frame")
        assert "ADTS cannot hold AAC with this profile. Use --format matroska" in reader.fails()


@pytest.mark.parametrize("caps", [None, "application/x-unheard-of", "image/png"])
def test_packets_that_matroska_cannot_hold_are_refused(
    cat: Cat, address: str, caps: str | None
) -> None:
    reader = cat("--format=matroska")
    with cudaring.PacketProducer(address, caps=caps) as ring:
        ring.wait_for_consumers()
        ring.publish(b"packet")
    assert "cannot hold" in reader.fails()
