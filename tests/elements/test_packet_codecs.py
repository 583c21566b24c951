"""Real streams through the packet elements. Whatever a consumer gets has to decode in ffmpeg."""

import array
import signal
import time
from dataclasses import dataclass, replace

import pytest

from support import clips, machine
from support import launch as gst
from support.peers import wire
from support.processes import wait_until

SECONDS = 8
PICTURE = f"-f lavfi -i testsrc2=size=96x64:rate=25:duration={SECONDS} -pix_fmt yuv420p -g 10"
SOUND = f"-f lavfi -i sine=sample_rate=48000:duration={SECONDS}"
X264 = f"{PICTURE} -c:v libx264 -preset superfast -bf 3 -x264-params b-adapt=0:scenecut=0"
X265 = f"{PICTURE} -c:v libx265 -preset ultrafast -bf 3 -x265-params log-level=none:pools=none"


@dataclass
class Codec:
    encoder: str  #: ffmpeg's options.
    to_ring: str = "identity"  #: From the demuxer to the sink.
    to_file: str = "mux.video_0 matroskamux name=mux"  #: From the source to the file.


def h26x(encoder, version, stream_format, alignment="au", parser=""):
    caps = f"video/x-h{version},stream-format={stream_format},alignment={alignment}"
    return Codec(encoder, f"h{version}parse {parser} ! {caps}", f"h{version}parse ! matroskamux")


SOUND_FILE = "mux.audio_0 matroskamux name=mux"

CODECS = {
    "h264 avc": h26x(X264, 264, "avc"),
    "h264 byte-stream": h26x(X264, 264, "byte-stream", parser="config-interval=-1"),
    "h264 sets once": h26x(X264, 264, "byte-stream"),
    # ffmpeg parses these itself. h264parse flags DISCONT within a picture, which misleads another.
    "h264 slices": replace(h26x(X264 + ":slices=3", 264, "byte-stream", "nal"), to_file="queue"),
    "h265 hvc1": h26x(X265 + ":open-gop=0", 265, "hvc1"),
    "h265 open GOP, sets once": h26x(X265 + ":open-gop=1", 265, "byte-stream"),
    "vp9": Codec(f"{PICTURE} -c:v libvpx-vp9 -deadline realtime"),
    "jpeg": Codec(f"{PICTURE} -c:v mjpeg -strict unofficial"),
    "aac": Codec(f"{SOUND} -c:a aac", "aacparse", SOUND_FILE),
    "opus": Codec(f"{SOUND} -c:a libopus", to_file=SOUND_FILE),
    "raw audio": Codec(f"{SOUND} -c:a pcm_s16le", to_file=SOUND_FILE),
    "mpeg-ts": Codec(X264, "h264parse config-interval=-1 ! mpegtsmux", "identity"),
    "matroska": Codec(X264, "h264parse ! matroskamux streamable=true", "identity"),
}

#: Keeps gst-launch-1.0, and so the ring, there after the clip's end.
STAY = "appsrc ! fakesink async=false"


class Rig:
    def __init__(self, launch, folder, codec):
        for element in "h264parse", "h265parse", "matroskademux", "aacparse", "mpegtsmux":
            if not gst.has_element(element):
                pytest.skip(f"needs {element}")
        self.launch, self.folder, self.codec = launch, folder, codec
        self.address = str(folder / "ring")
        self.clip = folder / "clip.mkv"
        self.clip.write_bytes(clips.generate(".mkv", codec.encoder))
        self.recording = folder / "recording"

    def producer(self, options, more=""):
        return self.launch(
            f"filesrc location={self.clip} ! matroskademux ! {self.codec.to_ring} ! tee name=t ! "
            f"cudaringpacketsink address={self.address} {options} {more}"
        )

    def ended_producer(self, options):
        self.producer(f"sync=false {options}", STAY)
        line = f"cudaringpacketsrc address={self.address} connection-timeout=0 ! fakesink"
        self.launch(line).succeeds()

    def recorder(self, options, **probes):
        return self.launch(
            f"cudaringpacketsrc address={self.address} connection-timeout=0 {options} ! "
            f"{self.codec.to_file} ! filesink location={self.recording}",
            **probes,
        )

    def seconds_recorded(self, whole=True):
        """Of what decodes, which all of it has to if it is `whole`."""
        assert not whole or clips.decode(self.recording)[1] == ""
        frames = clips.probe(self.recording, "frame=nb_samples")["frames"]
        return sum(frame.get("nb_samples", 48000 / 25) for frame in frames) / 48000


@pytest.fixture
def rig(launch, folder, request):
    return Rig(launch, folder, CODECS[request.param])


def codecs(*names):
    """A sanitizer finds as much in two of them."""
    chosen = names or (["h264 sets once", "mpeg-ts"] if machine.sanitizer() else CODECS)
    return pytest.mark.parametrize("rig", chosen, indirect=True)


@codecs()
def test_a_stream_crosses_byte_for_byte(rig, request):
    copy = f"t. ! filesink async=false location={rig.folder / 'sent'}"
    producer = rig.producer("sync=false wait-for-consumers=1", copy)
    rig.codec = Codec("", to_file="identity")
    assert "WARNING" not in rig.recorder("delivery=lossless").succeeds() + producer.succeeds()
    sent = (rig.folder / "sent").read_bytes()
    assert len(sent) > 10_000 and rig.recording.read_bytes() == sent
    if "sets once" in request.node.name:
        assert sent.count(b"\0\0\1\x67") + sent.count(b"\0\0\1\x42\1") == 1


@codecs()
def test_a_late_join_and_a_rewind_decode(rig):
    rig.ended_producer("history=6")
    ended = time.monotonic()
    rig.recorder("rewind=5").succeeds()
    assert 4 - (time.monotonic() - ended) < rig.seconds_recorded() < 5.9
    rig.recorder("rewind=100").succeeds()
    assert 5.8 < rig.seconds_recorded() < 6.5
    if rig.codec.to_file != SOUND_FILE:  # matroskamux garbles a file whose length is 0.
        rig.recorder("").succeeds()
        assert 0 < rig.seconds_recorded() < 0.9  # A cluster of Matroska has two GOPs.


@codecs()
def test_an_overrun_and_a_restart_decode(rig):
    def peer():
        return wire.consumers(rig.address).get("recorder")

    first = rig.producer("wait-for-consumers=1", STAY)
    recorder = rig.recorder("consumer-name=recorder")
    recorder.wait_for("Connected to the producer")
    wait_until(lambda: peer().delivered > 5, "the first packets")
    recorder.send(signal.SIGSTOP)
    time.sleep(3.2)  # What is kept reaches back two GOPs and up to two seconds.
    recorder.send(signal.SIGCONT)
    wait_until(lambda: peer().dropped > 0 and peer().lag == 0, "the overrun")
    if rig.codec.to_file == "identity":  # A container has times of its own, which a restart resets.
        recorder.succeeds()
        # A muxer spreads a picture over several buffers, and the gap may start between two of them.
        assert 1 < rig.seconds_recorded(whole=False) < SECONDS - 1
        return
    first.kill()
    rig.producer("sync=false wait-for-consumers=1 history=100").succeeds()
    recorder.succeeds()
    assert SECONDS < rig.seconds_recorded() < 2 * SECONDS - 1


@pytest.mark.parametrize("protection", ["parameter-sets", "keyframe-gate"])
@codecs("h265 open GOP, sets once")
def test_a_late_join_does_not_decode_once_its_protection_is_taken_out(rig, protection):
    rig.codec = Codec("", rig.codec.to_ring, "identity")
    rig.ended_producer("history=3")

    def is_whole(**probes):
        output = rig.launch(
            f"-v cudaringpacketsrc address={rig.address} rewind=100 ! identity silent=false ! "
            f"filesink location={rig.recording}",
            **probes,
        ).succeeds()
        frames = clips.probe(rig.recording, "frame=pts", "-f", "hevc").get("frames", [])
        return len(frames) == output.count("last-message = chain")

    assert is_whole() and not is_whole(remove=protection)


def test_plain_bytes_need_no_caps(launch, folder, address):
    sent = folder / "sent"
    sent.write_bytes(bytes(range(251)) * 40_000)
    launch(f"filesrc location={sent} ! cudaringpacketsink address={address} wait-for-consumers=1")
    launch(
        f"cudaringpacketsrc address={address} delivery=lossless connection-timeout=0 ! "
        f"filesink location={folder / 'got'}"
    ).succeeds()
    assert (folder / "got").read_bytes() == sent.read_bytes()


@codecs("h264 sets once")
def test_caps_may_change_inside_the_history(rig):
    larger = clips.make(rig.folder / "larger.mkv", X264.replace("96x64", "128x96"))
    inputs = [
        f"filesrc location={clip} ! matroskademux ! identity ! c.sink_{number}"
        for number, clip in enumerate([rig.clip, larger])
    ]
    rig.launch(
        f"concat name=c ! {rig.codec.to_ring} ! cudaringpacketsink address={rig.address} "
        f"sync=false history=12 {' '.join(inputs)} {STAY}"
    )
    rig.codec = Codec("", to_file="mpegtsmux")
    rig.recorder("").succeeds()
    rig.recorder("rewind=100").succeeds()
    assert 12 <= rig.seconds_recorded() <= 12.5
    widths = [frame["width"] for frame in clips.probe(rig.recording, "frame=width")["frames"]]
    assert widths == [96] * (len(widths) - 200) + [128] * 200


def onsets(values, rate, start):
    """The times at which they turn from low to high."""
    times = [start + n / rate for n, high in enumerate(values) if high]
    return [now for last, now in zip(times, times[1:], strict=False) if now - last > 0.5]


@codecs("aac")
def test_picture_and_sound_from_two_rings_stay_within_20_ms(rig):
    clip = clips.make(
        rig.folder / "flashes.mp4",
        "-f lavfi -i \"color=size=64x48:rate=25:duration=12,geq=lum='255*lt(mod(N,25),2)':cb=128\" "
        "-f lavfi -i \"aevalsrc='sin(3000*t)*lt(mod(t,1),0.1)':sample_rate=48000:duration=12\" "
        "-c:v libx264 -g 70 -bf 2 -x264-params scenecut=0:b-adapt=0 -c:a aac",
    )
    video, audio = (f"address={rig.address}.{kind}" for kind in ("video", "audio"))
    rig.launch(
        f"filesrc location={clip} ! qtdemux name=d "
        f"d.video_0 ! queue ! cudaringpacketsink {video} sync=false history=30 "
        f"d.audio_0 ! queue ! cudaringpacketsink {audio} sync=false history=30 {STAY}"
    )
    for ring in video, audio:
        rig.launch(f"cudaringpacketsrc {ring} connection-timeout=0 ! fakesink").succeeds()
    rig.launch(
        f"mp4mux name=m ! filesink location={rig.recording} "
        f"cudaringpacketsrc {video} rewind=8 ! m.video_0 "
        f"cudaringpacketsrc {audio} rewind=8 ! m.audio_0"
    ).succeeds()

    def flashes_and_beeps(path):
        streams = clips.probe(path, "stream=codec_type,start_time")["streams"]
        start = {stream["codec_type"]: float(stream["start_time"]) for stream in streams}
        levels, errors = clips.decode(
            path, "-an -s 1x1 -pix_fmt gray -fps_mode passthrough -f rawvideo"
        )
        samples = array.array("h", clips.decode(path, "-vn -f s16le")[0])
        assert errors == ""
        return (
            onsets([level > 128 for level in levels], 25, start["video"]),
            onsets([abs(sample) > 10_000 for sample in samples], 48000, start["audio"]),
        )

    for path in clip, rig.recording:
        flashes, beeps = flashes_and_beeps(path)
        gaps = [beep - flash for flash, beep in zip(flashes[-3:], beeps[-3:], strict=True)]
        print(f"measured: sound after picture in {path.name}: {gaps}")
        assert len(gaps) == 3 and max(map(abs, gaps)) < 0.02
