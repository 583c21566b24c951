"""Sources other than RTSP: HLS, and containers that come live over HTTP."""

import functools
import http.server
import signal
import struct
import threading
import time

import numpy as np
import pytest

from support import built, clips, numbered
from support import launch as gst
from support.cameras import wait_for, wait_for_more
from support.processes import PATIENCE

#: A beep with every 25th picture.
BEEPS = "-f lavfi -i \"aevalsrc='sin(3000*t)*lt(mod(t,1),0.2)':s=48000\""
CLIP = f"{numbered.source()} {BEEPS} -t 4 -c:v libx264 -g 25 -bf 0 -pix_fmt yuv420p"


def beeps_in(clip):
    """The time at which each begins, in seconds."""
    sound = clips.decode(clip, "-af aresample=async=1:first_pts=0 -ar 8000 -f s16le")[0]
    loud = np.flatnonzero(np.frombuffer(sound, np.int16) > 9999) / 8000
    return loud[np.diff(loud, prepend=-1) > 0.3]


class Handler(http.server.SimpleHTTPRequestHandler):
    """It wants u:pw. A path under /live/ comes in four seconds, with no length.

    Under /cut/, it then hangs up within the last picture.
    """

    def do_GET(self):
        if self.headers["Authorization"] != "Basic dTpwdw==":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            return self.end_headers()
        if not self.path.startswith(("/live/", "/cut/")):
            return super().do_GET()
        path = f"{self.directory}/{self.path.split('/')[-1]}"
        packets = clips.probe(path, "packet=pos,dts_time,codec_type")["packets"]
        pictures = [one for one in packets if one["codec_type"] == "video"]
        self.send_response(200)
        self.end_headers()
        with open(path, "rb") as file:
            start = time.monotonic()
            for picture in pictures:
                self.wfile.write(file.read(int(picture["pos"]) - file.tell()))
                due = start + float(picture["dts_time"]) - float(pictures[0]["dts_time"])
                time.sleep(max(due - time.monotonic(), 0))
            if self.path.startswith("/cut/"):
                return self.wfile.write(file.read(188))
        self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(folder):
    if not gst.has_element("souphttpsrc"):
        pytest.skip("needs souphttpsrc")
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://u:pw@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("segments", ["mpegts", "fmp4"])
def test_hls_uses_the_password_and_outlasts_empty_fragments(web, serve_keys, folder, segments):
    if not gst.has_element("hlsdemux"):
        pytest.skip("needs hlsdemux")
    options = f"{CLIP} -hls_time 1 -hls_list_size 0 -hls_segment_type {segments}"
    clips.make(folder / "list.m3u8", options)
    empty = struct.pack(">I4sI4sIII4s", 24, b"moof", 16, b"mfhd", 0, 99, 8, b"mdat")
    for segment in folder.glob("*.m4s"):
        segment.write_bytes(segment.read_bytes() + empty)
    serve_keys(door={"uri": f"{web}/list.m3u8", "max_delay": 0})
    numbers = []
    with built.package().Consumer(folder / "door", delivery="lossless") as ring:
        while 90 not in numbers:
            numbers.append(numbered.number_in(ring.receive(PATIENCE).to_numpy("RGB")[..., 1]))
    assert numbers == list(range(numbers[0], 91))
    wait_for(folder / "door", source_errors=0)


@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("live/bursts.ts", "-c:a aac -b:a 24k"),
        ("opus.ts", "-c:a libopus"),
        ("latm.ts", "-c:a aac -mpegts_flags latm"),
        ("eac3.ts", "-c:a eac3"),
        ("pcm.avi", "-c:v mjpeg -pix_fmt yuvj420p -c:a pcm_u8"),
    ],
)
def test_a_containers_sound_is_recorded_in_step(web, serve_keys, record, folder, name, coding):
    path = clips.make(folder / name.removeprefix("live/"), f"{CLIP} {coding}")
    serve_keys(door={"uri": f"{web}/{name}" if "/" in name else path, "timeout": 60, "history": 99})
    wait_for(folder / "door.video", lambda ring: ring["frames"] >= 95)
    clip = record("door", 99)["files"][0]["path"]
    times = [
        float(one["pts_time"])
        for one in clips.probe(clip, "packet=pts_time,codec_type")["packets"]
        if one["codec_type"] == "video"
    ]
    assert beeps_in(clip)[1:4] == pytest.approx(times[25:76:25], abs=0.1)


def test_a_picture_that_a_hang_up_cuts_short_is_left_out(web, serve_keys, folder):
    coding = "-frames 20 -c:v libx264 -bf 0 -qp 5 -pix_fmt yuv420p"
    clips.make(folder / "door.ts", f"{numbered.source()} {coding}")
    serve_keys(door={"uri": f"{web}/cut/door.ts", "timeout": 60, "history": 600})
    wait_for(folder / "door.video", lambda ring: ring["frames"] > 20)
    with built.package().PacketConsumer(folder / "door.video", rewind=600) as ring:
        keyframes = [ring.receive(PATIENCE).keyframe for _ in range(20)]
    assert keyframes == [True, *[False] * 18, True]  # The second is the next connection's.


def test_sound_that_needs_earlier_packets_is_there_from_a_clips_start(serve_keys, record, folder):
    coding = "-t 9 -c:v libx264 -g 25 -bf 0 -pix_fmt yuv420p -c:a aac -mpegts_flags latm"
    path = clips.make(folder / "latm.ts", f"{numbered.source()} {BEEPS} {coding}")
    serve_keys(door={"uri": path})
    wait_for(folder / "door.video", lambda ring: ring["frames"] >= 55)
    clip = record("door", 1)["files"][0]["path"]
    assert beeps_in(clip)[0] < 0.06


def test_a_looping_files_sound_plays_to_its_end(serve_keys, folder):
    coding = "-t 2 -c:v libx264 -bf 2 -b_strategy 0 -pix_fmt yuv420p -c:a aac"
    path = clips.make(folder / "slow.mp4", f"{numbered.source(rate=2)} {BEEPS} {coding}")
    serve_keys(door={"uri": path, "history": 600})
    with built.package().PacketConsumer(folder / "door.audio", rewind=600) as ring:
        times = [ring.receive(PATIENCE).capture_time_ns for _ in range(100)]
    first_pass = times[: np.argmax(np.diff(times, append=2**62) > 1e8) + 1]
    assert first_pass[-1] - first_pass[0] > 1.8e9


@pytest.mark.parametrize("container", ["mkv", "mp4"])
def test_a_looping_files_flac_has_no_hole_at_the_seam(serve_keys, record, folder, container):
    coding = "-t 1 -c:v libx264 -bf 0 -pix_fmt yuv420p -c:a flac"
    path = clips.make(folder / f"flac.{container}", f"{numbered.source()} {BEEPS} {coding}")
    serve_keys(door={"uri": path, "history": 600})
    with built.package().PacketConsumer(folder / "door.audio", rewind=600) as ring:
        starts = {bytes(ring.receive(PATIENCE).data[:2]) for _ in range(30)}
    assert starts == {b"\xff\xf8"}  # A frame's sync code. A header would take a frame's place.
    assert len(beeps_in(record("door", 600)["files"][0]["path"])) >= 3


def test_an_flv_files_first_picture_is_evenly_spaced(serve_keys, folder):
    """The encoder's delay puts its sound before that picture, but it is stored after it."""
    coding = "-t 1 -c:v libx264 -bf 3 -b_strategy 0 -pix_fmt yuv420p -c:a aac -ar 16000"
    path = clips.make(folder / "file.flv", f"{numbered.source()} {BEEPS} {coding}")
    serve_keys(door={"uri": path, "history": 600})
    with built.package().PacketConsumer(folder / "door.video", rewind=600) as ring:
        times = sorted(ring.receive(PATIENCE).capture_time_ns for _ in range(9))
    assert np.diff(times) == pytest.approx([40e6] * 8, abs=5e6)


def test_a_file_whose_sound_begins_first_is_in_step(serve_keys, record, folder):
    coding = "-t 4 -pix_fmt yuv420p -c:v libx264 -fps_mode passthrough -c:a aac"
    path = clips.make(
        folder / "late.mp4", f"{numbered.source()} {BEEPS} -vf setpts=PTS+35 {coding}"
    )
    serve_keys(door={"uri": path, "history": 600})
    wait_for(folder / "door.video", lambda ring: ring["frames"] >= 40)
    clip = record("door", 600)["files"][0]["path"]
    assert beeps_in(clip)[0] == pytest.approx(2 - 35 / 25, abs=0.1)


def test_a_file_whose_sound_is_stored_far_ahead_plays(serve_keys, folder):
    path = clips.make(folder / "ahead.mkv", f"{CLIP} -c:a aac -audio_preload 3000000")
    serve_keys(door={"uri": path})
    for ring in "video", "audio":
        wait_for(folder / f"door.{ring}", lambda ring: ring["frames"] > 10)


def test_a_file_with_b_frames_is_in_step_after_the_server_stood_still(serve_keys, record, folder):
    coding = "-t 20 -g 25 -bf 3 -b_strategy 0 -pix_fmt yuv420p -c:v libx264 -c:a aac"
    path = clips.make(folder / "file.mp4", f"{numbered.source()} {BEEPS} {coding}")
    server = serve_keys(door={"uri": path, "history": 600, "timeout": 600})
    wait_for(folder / "door.video", lambda ring: ring["frames"] > 5)
    server.send(signal.SIGSTOP)
    time.sleep(1.5)
    server.send(signal.SIGCONT)
    wait_for_more(folder / "door.video", 75)
    clip = record("door", 1)["files"][0]["path"]
    # The clip starts at a keyframe, and each keyframe has a beep.
    assert abs((beeps_in(clip)[-1] + 0.5) % 1 - 0.5) < 0.1


def test_video_that_begins_after_the_audio_is_waited_for(serve_keys, folder):
    late = f"-itsoffset 3 {numbered.source()} {BEEPS} -t 5 -pix_fmt yuv420p -c:a aac"
    path = clips.make(folder / "late.flv", f"{late} -c:v libx264 -fps_mode passthrough")
    serve_keys(door={"uri": path, "timeout": 10})
    wait_for(folder / "door", source_state="live", source_errors=0)
