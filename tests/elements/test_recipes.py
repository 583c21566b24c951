"""The launch lines of the manual, and those written for nvcodec's elements."""

import re
import socket

import pytest

from support import clips, machine
from support import launch as gst
from support.peers import wire
from support.processes import wait_until

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])


def for_backend(line, backend):
    if backend != "host":
        return line
    line = re.sub(r"cuda(up|down)load ! ", "", line).replace("(memory:CUDAMemory)", "")
    line = re.sub(r"cuda(ring|ipc)sink", r"\g<0> memory=host", line)
    return line.replace("nvh264dec", "avdec_h264").replace("cudaconvertscale", "videoconvertscale")


def free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def needs(*elements):
    for element in elements:
        if not gst.has_element(element):
            pytest.skip(f"needs {element}")


TOGETHER = ["Decode once for many consumers", "Record every frame", "Send frames to another host"]
EVENT = "Save the seconds around an event"
MOSAIC = "Show several rings as a mosaic"
BRIDGE = "Bridge from nvcodec's sink"
RELAY = "Relay a camera to another host"  # In tests/cameras/test_relay.py.
BOXES = "Show a camera with its boxes"  # In tests/cameras/test_boxes.py.
# In tests/compat/test_region_files.py.
SAVED_BOXES = ["Save the boxes too", "Burn the boxes into a clip or a still"]


def recipes():
    """The text under each heading."""
    pages = (machine.ROOT / "docs/guide" / name for name in ("pipelines.md", "recording.md"))
    sections = (section for page in pages for section in page.read_text().split("\n## ")[1:])
    return dict(section.split("\n", 1) for section in sections)


def lines_of(headings, folder, changes):
    text = "".join(recipes()[heading] for heading in headings)
    patient = {"cudaringsrc": "cudaringsrc connection-timeout=0"}
    for written, used in ({"/tmp/": f"{folder}/"} | patient | changes).items():
        text = text.replace(written, used)
    return re.findall(r"^(?:GST_TRACERS= )?gst-launch-1.0 (.*)$", text, re.MULTILINE)


def test_each_recipe_has_a_test():
    assert set(recipes()) == {*TOGETHER, EVENT, MOSAIC, BRIDGE, RELAY, BOXES, *SAVED_BOXES}


@each_memory
def test_the_recipes_work_together(launch, folder, backend, h264_clip):
    needs("x264enc", "avdec_h264" if backend == "host" else "nvh264dec")
    changes = {
        "clip.h264": str(h264_clip),
        "recording.mp4": f"{folder}/recording.mp4",
        "port=5004": f"port={free_port()}",
        "autovideosink": "fakesink sync=true",
    }
    lines = lines_of(TOGETHER, folder, changes)
    producer, *consumers, receiver = (for_backend(line, backend) for line in lines)

    launch(receiver).wait_for("Setting pipeline to PLAYING")
    remote = launch(f"-v {gst.source(f'{folder}/remote', 'num-buffers=10')} ! fakesink")
    processes = [launch(line) for line in [*consumers, producer]]
    for process in processes:
        process.succeeds()
    assert gst.published(processes[-1].output) == (120, 0)
    assert "width=(int)1280" in remote.succeeds()
    recorded = launch(
        f"-v filesrc location={folder}/recording.mp4 ! qtdemux ! fakesink silent=false"
    )
    assert recorded.succeeds().count("last-message = chain") == 120


def test_an_event_is_saved_with_its_past_and_its_sound(launch, folder):
    needs("qtdemux", "mp4mux", "h264parse", "aacparse")
    clip = clips.make(
        folder / "clip.mp4",
        "-f lavfi -i testsrc2=size=96x64:rate=25:duration=90 -f lavfi -i sine=duration=90 "
        "-pix_fmt yuv420p -c:v libx264 -preset superfast -g 25 -c:a aac",
    )
    event = folder / "event.mp4"
    changes = {
        "clip.mp4": str(clip),
        "event.mp4": str(event),
        "rewind=10 duration=20": "rewind=2 duration=4",
    }
    producer, recorder = lines_of([EVENT], folder, changes)
    launch(producer).wait_for("Setting pipeline to PLAYING")
    wait_until(lambda: wire.stats(f"{folder}/door.video").frames > 4 * 25, "a history")
    launch(recorder).succeeds()

    assert clips.decode(event)[1] == ""
    streams = clips.probe(event, "stream=codec_type,duration")["streams"]
    seconds = {stream["codec_type"]: float(stream["duration"]) for stream in streams}
    assert 3.9 < seconds["audio"] < 4.2
    assert 3.9 < seconds["video"] < 5.3  # From the keyframe before.


@each_memory
def test_the_mosaic_shows_each_ring(launch, folder, backend):
    needs("compositor")
    for name, colour in ("door", "red"), ("yard", "blue"):
        camera = (
            f"videotestsrc is-live=true pattern={colour} ! "
            "video/x-raw,format=NV12,width=320,height=180 ! "
            f"cudaupload ! cudaringsink address={folder}/{name}"
        )
        launch(for_backend(camera, backend)).wait_for("Setting pipeline to PLAYING")
    shown = folder / "shown"
    screen = (
        "video/x-raw,width=1280,height=360 ! videoscale method=nearest-neighbour ! "
        "video/x-raw,format=RGB,width=4,height=1 ! "
        f"filesink buffer-mode=unbuffered location={shown}"
    )
    (line,) = lines_of([MOSAIC], folder, {"autovideosink": screen})
    mosaic = launch(for_backend(line, backend))

    def shows_both():
        assert not mosaic.ended, mosaic.output
        row = shown.read_bytes()[-12:] if shown.exists() else b""
        return [level > 128 for level in row] == 2 * [1, 0, 0] + 2 * [0, 0, 1]

    wait_until(shows_both, "red beside blue")


NVCODEC_SINK = (
    "videotestsrc is-live=true ! video/x-raw,format=NV12,width=320,height=240 ! cudaupload ! "
    "cudaipcsink address={address} cuda-device-id=0 ipc-mode={ipc_mode}"
)
NVCODEC_SOURCE = (
    "cudaipcsrc address={address} cuda-device-id=0 io-mode={io_mode} buffer-size=5 num-buffers=5 "
    "connection-timeout=60 processing-deadline=30000000 ! cudadownload ! video/x-raw ! "
    "videocrop bottom=120 ! checksumsink sync=false"
)


def run_pair(spawn, env, address, backend, **modes):
    line = for_backend(NVCODEC_SINK, backend).format(address=address, **modes)
    producer = spawn(gst.command(line), env)
    producer.wait_for("Setting pipeline to PLAYING")
    line = for_backend(NVCODEC_SOURCE, backend).format(address=address, **modes)
    frames = gst.checksums(spawn(gst.command(line), env).succeeds())
    producer.kill()
    assert len(frames) == 5
    return frames


@each_memory
@pytest.mark.parametrize(("ipc_mode", "io_mode"), [("legacy", "import"), ("mmap", "copy")])
def test_launch_lines_for_nvcodecs_elements_run_unchanged(
    launch, spawn, address, backend, ipc_mode, io_mode
):
    modes = {"ipc_mode": ipc_mode, "io_mode": io_mode}
    ours = run_pair(spawn, gst.environment(), address, backend, **modes)
    # The upper half of videotestsrc's picture never changes.
    direct = NVCODEC_SINK.split(" ! cudaupload")[0].replace("is-live=true", "num-buffers=5")
    assert ours == gst.checksums(
        launch(f"{direct} ! videocrop bottom=120 ! checksumsink").succeeds()
    )
    if backend != "host":
        theirs = gst.environment() | {"GST_TRACERS": ""}
        assert ours == run_pair(spawn, theirs, address + "2", backend, **modes)


@pytest.mark.gpu
def test_nvcodecs_sink_at_the_other_end_is_named(launch, spawn, address):
    line = NVCODEC_SINK.format(address=address, ipc_mode="legacy")
    spawn(gst.command(line), gst.environment() | {"GST_TRACERS": ""})
    assert "such as nvcodec's cudaipcsink" in launch(f"{gst.source(address)} ! fakesink").fails()


@pytest.mark.gpu
def test_the_bridge_makes_a_ring_of_nvcodecs_frames(launch, spawn, folder):
    theirs = gst.environment() | {"GST_TRACERS": ""}
    line = NVCODEC_SINK.format(address=f"{folder}/nvcodec", ipc_mode="legacy")
    spawn(gst.command(line), theirs).wait_for("Setting pipeline to PLAYING")
    (bridge,) = lines_of([BRIDGE], folder, {})
    spawn(gst.command(bridge), theirs)
    reader = f"{gst.source(f'{folder}/camera', 'num-buffers=5')} ! video/x-raw ! checksumsink"
    assert len(gst.checksums(launch(reader).succeeds())) == 5
