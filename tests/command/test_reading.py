"""`snapshot` and `cat`, read back by ffmpeg and OpenCV."""

import os
import pty
import shlex
import subprocess

import numpy as np
import pytest

from support import built, clips, machine
from support import launch as gst

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])


@pytest.fixture
def cat(spawn, address, folder):
    """Starts `cudaring cat`, which writes to the file `out`."""
    words = built.program("tools/cudaring/cudaring"), "cat", address, "--lossless", "--timeout=60"
    return lambda: spawn(["sh", "-c", f"exec {shlex.join(map(str, words))} >{folder}/out"])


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


#: GStreamer's name, and ffmpeg's for that and for what the stream holds.
FORMATS = [
    ("NV12", "nv12", "yuv420p"),
    ("P010_10LE", "p010le", "yuv420p10le"),
    ("UYVY", "uyvy422", "yuv422p"),
    ("Y444", "yuv444p", "yuv444p"),
    ("GRAY16_LE", "gray16le", "gray16le"),
    ("BGRx", "bgr0", "rgb24"),
    ("RGBA64_LE", "rgba64le", "rgb48le"),
]


@pytest.mark.parametrize(
    ("name", "theirs", "held", "backend"),
    [*((*names, "host") for names in FORMATS), (*FORMATS[0], "timeline")],
)
def test_cat_gives_ffmpeg_every_sample(cat, launch, address, folder, name, theirs, held, backend):
    frames = f"videotestsrc num-buffers=3 ! video/x-raw,format={name},width=72,height=50"
    reader = cat()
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
    assert through_a_pipe(folder / "out", f"-f rawvideo -pix_fmt {held}") == wanted.read_bytes()


@pytest.mark.parametrize(
    ("encoder", "demuxer"),
    [
        ("-c:v libx264 -f mov", "qtdemux"),
        ("-c:v libx264 -f mov", "qtdemux ! h264parse ! video/x-h264,stream-format=byte-stream"),
        ("-c:v libx265 -x265-params log-level=none -f mov", "qtdemux"),
        ("-c:v mjpeg -pix_fmt yuvj420p -f mov", "qtdemux"),
        ("-c:v libvpx-vp9 -f matroska", "matroskademux"),
        ("-c:a aac -f adts", "aacparse ! audio/mpeg,stream-format=raw"),
        ("-c:a pcm_mulaw -f mov", "qtdemux"),
        ("-c:a pcm_s16le -ac 2 -f mov", "qtdemux"),
    ],
)
def test_cat_gives_ffmpeg_every_packet(cat, launch, address, folder, encoder, demuxer):
    is_sound = "-c:a" in encoder
    source = "sine" if is_sound else "testsrc2=size=96x64"
    clip = clips.make(folder / "clip", f"-f lavfi -i {source} -t 1 -g 10 {encoder}")
    reader = cat()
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
        program = built.program("tools/cudaring/cudaring")
        reader = spawn(["sh", "-c", f"exec {program} cat {address} --rewind=60 >{folder}/out"])
        ring.wait_for_consumers()
    reader.succeeds()
    assert (folder / "out").read_bytes() == b"\x1a\x45\xdf\xa35678"


def test_cat_stops_at_a_change_of_size(cat, producer):
    reader = cat()
    producer.wait_for_consumers()
    for width in 8, 10:
        producer.publish(np.zeros((6, width), np.uint8))
    assert "have changed to GRAY8 10x6" in reader.fails()


def test_cat_ends_quietly_with_its_reader_and_spares_a_terminal(ticking, address):
    words = [built.program("tools/cudaring/cudaring"), "cat", address]
    pipes = {"stderr": subprocess.PIPE, "env": machine.environment()}
    with subprocess.Popen(words, stdout=subprocess.PIPE, **pipes) as reader:
        assert reader.stdout.read(22) == b"YUV4MPEG2 W64 H48 C420"
        reader.stdout.close()
        assert reader.wait() == 0

    screen, terminal = pty.openpty()
    assert b"not for a terminal" in subprocess.run(words, stdout=terminal, **pipes).stderr
    os.close(screen)
    os.close(terminal)
