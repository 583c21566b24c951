"""`snapshot` and `cat`, read back by ffmpeg and OpenCV."""

import os
import pty
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import built, clips, machine
from support import launch as gst
from support.processes import Process

Start = Callable[..., Process]

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])


def through_a_pipe(path, options):
    """A pipe gives ffmpeg no name to go by, and no seeking."""
    line = f"cat {path} | ffmpeg -v error -i - {options} -"
    done = subprocess.run(line, shell=True, capture_output=True, check=True)
    assert done.stdout
    return done.stdout


@each_memory
def test_a_snapshot_is_the_last_frame_however_old(command, launch, address, folder, backend):
    cv2 = pytest.importorskip("cv2")
    launch(
        "videotestsrc is-live=true pattern=smpte75 ! "
        f"video/x-raw,format=NV12,width=322,height=242,framerate=1/1000 ! "
        f"{gst.sink(address, backend, 'sync=false')}"
    )
    for name, tolerance in ("door.png", 2), ("door.JPG", 5):
        output = command("snapshot", address, folder / name, "--timeout=60").succeeds()
        picture = cv2.imread(str(folder / name))
        assert "322x242" in output and picture.shape == (242, 322, 3)
        yellow, blue = picture[50, 69].astype(int), picture[50, 299].astype(int)
        assert abs(yellow - (0, 191, 191)).max() <= tolerance
        assert abs(blue - (191, 0, 0)).max() <= tolerance
    assert (folder / "door.JPG").read_bytes().startswith(b"\xff\xd8")


@pytest.mark.parametrize(("ratio", "width"), [("2/1", 96), ("2/3", 32), ("1024/1", 16384)])
def test_a_snapshot_has_square_pixels(command, producer, address, folder, ratio, width):
    halves = np.zeros((48, 48), np.uint8)
    halves[:, 24:] = 200
    producer.publish(halves, caps=f"video/x-raw,format=GRAY8,pixel-aspect-ratio={ratio}")
    command("snapshot", address, folder / "door.png").succeeds()
    grey, _ = clips.decode(folder / "door.png", "-f rawvideo -pix_fmt gray")
    picture = np.frombuffer(grey, np.uint8).reshape(16 if width == 16384 else 48, width)
    assert (picture[:, : width * 2 // 5] == 0).all() and (picture[:, width * 3 // 5 :] == 200).all()


#: GStreamer's colorimetry, a luma that a snapshot has to show, and as which level.
LEVELS = [("1:0:0:0", 32, 32), ("bt2100-hlg", 180, 230), ("bt2100-pq", 143, 198)]


def test_a_snapshot_follows_the_range_and_the_transfer(command, producer, address, folder):
    for colorimetry, luma, level in LEVELS:
        planes = [np.full((8, 8), luma, np.uint8), np.full((4, 4, 2), 128, np.uint8)]
        producer.publish(planes, "NV12", caps=f"video/x-raw,colorimetry={colorimetry}")
        command("snapshot", address, folder / "door.png").succeeds()
        rgb, _ = clips.decode(folder / "door.png", "-f rawvideo -pix_fmt rgb24")
        assert set(rgb) <= {level - 1, level, level + 1}


def test_a_snapshot_that_fails_names_the_cause_and_leaves_the_old(
    command, producer, address, folder
):
    (path := folder / "door.png").write_text("old")
    producer.report_source("refused", "Wrong password")
    assert "refused: Wrong password" in command("snapshot", address, path, "--timeout=1").fails()
    assert "has to end in .png" in command("snapshot", address, folder / "door.gif").fails()
    producer.publish(np.zeros((6, 8, 3), np.uint8))
    assert "Cannot write" in command("snapshot", address, folder / "no/door.png").fails()
    producer.publish_tensor(np.zeros(3))
    assert "tensor" in command("snapshot", address, path).fails()
    assert path.read_text() == "old" and not list(folder.glob(".cudaring*"))


@pytest.mark.parametrize("mode", [0o600, 0o664], ids=oct)
def test_a_snapshot_keeps_the_permissions_of_the_file_that_it_replaces(
    command: Start, producer: Any, address: str, folder: Path, mode: int
) -> None:
    (path := folder / "door.png").touch()
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    old = path.stat()
    producer.publish(np.zeros((6, 8), np.uint8))
    command("snapshot", address, path).succeeds()
    new = path.stat()
    assert new.st_size > 0
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)


#: GStreamer's name, and ffmpeg's for that and for what the stream holds.
FORMATS = [
    ("NV12", "nv12", "yuv420p"),
    ("P010_10LE", "p010le", "yuv420p10le"),
    ("UYVY", "uyvy422", "yuv422p"),
    ("Y444", "yuv444p", "yuv444p"),
    ("GRAY16_LE", "gray16le", "gray16le"),
    ("BGRx", "bgr0", "rgb24"),
    ("RGBA64_LE", "rgba64le", "rgb48le"),
    ("GBR_10LE", "gbrp10le", "gbrp10le"),
]


each_format = pytest.mark.parametrize("form", ["auto", "matroska"])


@each_format
@pytest.mark.parametrize(
    ("name", "theirs", "held", "backend"),
    [*((*names, "host") for names in FORMATS), (*FORMATS[0], "timeline")],
)
def test_cat_gives_ffmpeg_every_sample(
    cat, launch, address, folder, name, theirs, held, backend, form
):
    frames = f"videotestsrc num-buffers=3 ! video/x-raw,format={name},width=72,height=50"
    reader = cat(f"--format={form}")
    launch(
        f"{frames} ! tee name=t ! queue ! {gst.sink(address, backend, 'wait-for-consumers=1')} "
        f"t. ! queue ! filesink location={folder}/raw"
    ).succeeds()
    assert reader.succeeds() == ""
    wanted = folder / "wanted"
    clips.make(
        wanted,
        f"-f rawvideo -pix_fmt {theirs} -s 72x50 -i {folder}/raw -f rawvideo -pix_fmt {held}",
    )
    raw = f"-fps_mode passthrough -f rawvideo -pix_fmt {held}"
    assert through_a_pipe(folder / "out", raw) == wanted.read_bytes()


@each_format
@pytest.mark.parametrize(
    ("encoder", "demuxer"),
    [
        ("-c:v libx264 -f mov", "qtdemux"),
        ("-c:v libx264 -f mov", "qtdemux ! h264parse ! video/x-h264,stream-format=byte-stream"),
        (
            "-c:v libx264 -slices 3 -f mov",
            "qtdemux ! h264parse ! video/x-h264,stream-format=byte-stream,alignment=nal",
        ),
        ("-c:v libx265 -x265-params log-level=none:pools=none -f mov", "qtdemux"),
        ("-c:v mjpeg -pix_fmt yuvj420p -f mov", "qtdemux"),
        ("-c:v mpeg4 -bf 2 -f mp4", "qtdemux"),
        ("-c:v libvpx-vp9 -f matroska", "matroskademux"),
        ("-c:a aac -f adts", "aacparse ! audio/mpeg,stream-format=raw"),
        ("-c:a aac -af aformat=cl=quad -f mp4 -use_editlist 0", "qtdemux"),
        ("-c:a pcm_mulaw -f mov", "qtdemux"),
        ("-c:a pcm_s16le -ac 2 -f mov", "qtdemux"),
    ],
)
def test_cat_gives_ffmpeg_every_packet(cat, launch, address, folder, encoder, demuxer, form):
    is_sound = "-c:a" in encoder
    source = "sine" if is_sound else "testsrc2=size=96x64"
    clip = clips.make(folder / "clip", f"-f lavfi -i {source} -t 1 -g 10 {encoder}")
    reader = cat(f"--format={form}")
    sink = f"cudaringpacketsink address={address} wait-for-consumers=1 sync=false"
    launch(f"filesrc location={clip} ! {demuxer} ! {sink}").succeeds()
    assert reader.succeeds() == ""
    raw = "-f s16le" if is_sound else "-fps_mode passthrough -f rawvideo"
    assert through_a_pipe(folder / "out", raw) == clips.decode(clip, raw)[0]


def test_cat_rewinds_into_a_container_behind_its_header(spawn, address, folder):
    caps = "video/x-matroska, streamheader=(buffer)< 1a45, dfa3 >"
    with built.package().PacketProducer(address, caps=caps, history=2.5) as ring:
        for second in range(9):
            ring.publish(b"%d" % second, pts_ns=second * 10**9)
        program = built.program("command/cudaring")
        reader = spawn(["sh", "-c", f"exec {program} cat {address} --rewind=60 >{folder}/out"])
        ring.wait_for_consumers()
    reader.succeeds()
    assert (folder / "out").read_bytes() == b"\x1a\x45\xdf\xa35678"


@pytest.mark.parametrize(
    ("fields", "order"),
    [
        ("interlace-mode=interleaved,field-order=top-field-first", "tt"),
        ("interlace-mode=interleaved,field-order=bottom-field-first", "bb"),
        ("interlace-mode=mixed", "progressive"),
    ],
)
def test_cat_passes_on_the_field_order_the_range_and_the_shape(
    cat, producer, folder, fields, order
):
    reader = cat()
    producer.wait_for_consumers()
    caps = f"video/x-raw,{fields},colorimetry=1:0:0:0,pixel-aspect-ratio=16/15"
    producer.publish(producer.acquire("NV12", 16, 16), caps=caps)
    producer.close()
    reader.succeeds()
    entries = "stream=field_order,color_range,sample_aspect_ratio"
    assert clips.probe(folder / "out", entries)["streams"] == [
        {"field_order": order, "color_range": "pc", "sample_aspect_ratio": "16:15"}
    ]


@pytest.mark.parametrize("scan", ["tff", "bff"])
@pytest.mark.parametrize(
    ("form", "encoder", "decoder"),
    [
        ("auto", "libx264", "h264parse ! avdec_h264"),
        ("matroska", "mpeg2video", "mpegvideoparse ! avdec_mpeg2video"),
    ],
)
def test_cat_finds_the_field_order_of_a_decoders_frames(
    cat, launch, address, folder, scan, form, encoder, decoder
):
    options = f"-vf setfield={scan} -c:v {encoder} -flags +ildct -f mov"
    clip = clips.make(folder / "clip", f"-f lavfi -i testsrc2=size=96x64:d=0.2 {options}")
    reader = cat(f"--format={form}")
    sink = gst.sink(address, "host", "wait-for-consumers=1 sync=false")
    launch(f"filesrc location={clip} ! qtdemux ! {decoder} ! {sink}").succeeds()
    reader.succeeds()
    [stream] = clips.probe(folder / "out", "stream=field_order")["streams"]
    assert stream["field_order"] in {"tff": ("tt", "tb"), "bff": ("bb", "bt")}[scan]


@pytest.mark.parametrize(
    ("name", "colorimetry", "tags"),
    [
        ("NV12", "1:0:0:0", {"color_range": "pc"}),
        ("NV12", "bt709", {"color_range": "tv", "color_space": "bt709"}),
        ("P010_10LE", "bt2100-pq", {"color_space": "bt2020nc", "color_transfer": "smpte2084"}),
    ],
)
def test_matroska_names_the_colours_and_the_shape(cat, producer, folder, name, colorimetry, tags):
    reader = cat("--format=matroska")
    producer.wait_for_consumers()
    caps = (
        f"video/x-raw,colorimetry={colorimetry},pixel-aspect-ratio=2/1,interlace-mode=interleaved"
    )
    producer.publish(producer.acquire(name, 16, 16), caps=f"{caps},field-order=top-field-first")
    producer.close()
    reader.succeeds()
    [stream] = clips.probe(folder / "out", "stream")["streams"]
    assert stream.items() >= (tags | {"sample_aspect_ratio": "2:1"}).items()
    assert stream["field_order"].startswith("t")


@pytest.mark.parametrize(
    ("form", "name", "height", "fields", "samples"),
    [
        ("matroska", "NV12", 720, "", (100, 190)),
        ("matroska", "GRAY8", 16, ",colorimetry=2:4:0:0", (30,)),
        ("auto", "GRAY8", 16, ",colorimetry=2:4:0:0", (30,)),
    ],
)
def test_ffmpeg_shows_the_colours_of_to_numpy(
    cat: Start,
    producer: Any,
    address: str,
    folder: Path,
    form: str,
    name: str,
    height: int,
    fields: str,
    samples: tuple[int, ...],
) -> None:
    reader = cat(f"--format={form}")
    with built.package().Consumer(address) as ring:
        producer.wait_for_consumers(2)
        slot = producer.acquire(name, 16, height)
        for plane, sample in zip(slot.planes, samples, strict=True):
            np.from_dlpack(plane)[:] = sample
        producer.publish(slot, caps=f"video/x-raw{fields}")
        wanted = ring.receive(60).to_numpy()[0, 0].tolist()
    producer.close()
    assert reader.succeeds() == ""
    shown = through_a_pipe(folder / "out", "-f rawvideo -pix_fmt rgb24")
    assert list(shown[:3]) == pytest.approx(wanted, abs=3)


@pytest.mark.parametrize(
    "change", ["colorimetry=1:4:0:0", "colorimetry=bt709", "pixel-aspect-ratio=2/1"]
)
def test_matroska_stops_at_a_change_of_colours_or_shape(
    cat: Start, producer: Any, folder: Path, change: str
) -> None:
    reader = cat("--format=matroska")
    producer.wait_for_consumers()
    # The second only names the default.
    for second, fields in enumerate(["framerate=1/1", "colorimetry=bt601", change]):
        slot = producer.acquire("NV12", 16, 16)
        producer.publish(slot, pts_ns=second * 10**9, caps=f"video/x-raw,{fields}")
    producer.close()
    assert "have changed" in reader.fails()
    assert len(clips.probe(folder / "out", "packet=pts")["packets"]) == 2


@pytest.mark.parametrize(("name", "transfer"), [("P010_10LE", "pq"), ("GBR_10LE", "hlg")])
def test_cat_says_that_only_matroska_keeps_hdr(
    cat: Start, producer: Any, name: str, transfer: str
) -> None:
    reader = cat()
    producer.wait_for_consumers()
    caps = f"video/x-raw,colorimetry=bt2100-{transfer}"
    for second in range(2):
        producer.publish(producer.acquire(name, 16, 16), pts_ns=second * 10**9, caps=caps)
    producer.close()
    [message] = reader.succeeds().splitlines()
    assert transfer.upper() in message and "--format matroska" in message


@pytest.mark.parametrize(
    ("form", "encoder"), [("matroska", "mjpeg -pix_fmt yuvj420p"), ("auto", "libvpx-vp9")]
)
def test_cat_passes_on_the_pixel_shape_of_packets(
    cat: Start, launch: gst.Launch, address: str, folder: Path, form: str, encoder: str
) -> None:
    """Only the clip's container has the shape, and the codec's own headers do not."""
    source = "-f lavfi -i testsrc2=size=96x64 -frames 3"
    square = clips.make(folder / "square.mkv", f"{source} -c:v {encoder}")
    clip = clips.make(folder / "clip.mkv", f"-i {square} -c copy -aspect 3:1")
    reader = cat(f"--format={form}")
    sink = f"cudaringpacketsink address={address} wait-for-consumers=1 sync=false"
    launch(f"filesrc location={clip} ! matroskademux ! {sink}").succeeds()
    assert reader.succeeds() == ""
    [stream] = clips.probe(folder / "out", "stream", "-count_frames")["streams"]
    assert (stream.get("sample_aspect_ratio"), stream["nb_read_frames"]) == ("2:1", "3")


def test_cat_refuses_packets_that_cannot_be_decoded_without_their_caps(
    cat: Start, address: str
) -> None:
    reader = cat()
    caps = "video/x-wmv,wmvversion=3,codec_data=(buffer)4e291a11"
    with built.package().PacketProducer(address, caps=caps) as ring:
        ring.wait_for_consumers()
        ring.publish(b"picture")
    assert "video/x-wmv needs a container" in reader.fails()


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize(
    ("kind", "item"),
    [("Producer", np.zeros((8, 8), np.uint8)), ("PacketProducer", b"packet")],
    ids=["frames", "packets"],
)
def test_cat_reports_its_producers_error(
    cat: Start, address: str, kind: str, item: object, lossless: bool
) -> None:
    reader = cat(lossless=lossless)
    with getattr(built.package(), kind)(address) as ring:
        ring.wait_for_consumers()
        ring.publish(item)
        ring.abort("The lens fell off")
    if lossless:
        reader.fails()
    else:
        reader.wait_for("waiting for the next producer")
    assert reader.output.count("The lens fell off") == 1 and "reconnect" not in reader.output


def test_matroska_refuses_frames_that_it_would_have_to_round(cat, producer):
    reader = cat("--format=matroska")
    producer.wait_for_consumers()
    producer.publish(producer.acquire("P016_LE", 16, 16))
    assert "cannot hold P016_LE. Use --format auto" in reader.fails()


def test_cat_stops_at_a_change_of_size(cat, producer, folder):
    reader = cat()
    producer.wait_for_consumers()
    for width in 8, 10:
        producer.publish(np.zeros((6, width), np.uint8))
    assert "have changed to GRAY8 10x6" in reader.fails()
    assert (folder / "out").read_bytes().count(b"FRAME") == 1


@pytest.mark.parametrize(
    ("form", "start"), [("auto", b"YUV4MPEG2 W64 H48 C420"), ("matroska", b"\x1a\x45\xdf\xa3")]
)
def test_cat_ends_quietly_with_its_reader_and_spares_a_terminal(ticking, address, form, start):
    words = [built.program("command/cudaring"), "cat", address, f"--format={form}"]
    pipes = {"stderr": subprocess.PIPE, "env": machine.environment(foreign=form == "matroska")}
    with subprocess.Popen(words, stdout=subprocess.PIPE, **pipes) as reader:
        assert reader.stdout.read(len(start)) == start
        reader.stdout.close()
        assert reader.wait() == 0

    screen, terminal = pty.openpty()
    assert b"not for a terminal" in subprocess.run(words, stdout=terminal, **pipes).stderr
    os.close(screen)
    os.close(terminal)
