"""The launch lines of the manual, and those written for nvcodec's elements."""

import re
import socket

import pytest

from support import launch as gst
from support import machine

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


@each_memory
def test_the_recipes_work_together(launch, folder, backend, h264_clip):
    for element in ["x264enc", "avdec_h264" if backend == "host" else "nvh264dec"]:
        if not gst.has_element(element):
            pytest.skip(f"needs {element}")
    text = (machine.ROOT / "docs/recipes.md").read_text()
    for written, used in {
        "/tmp/": f"{folder}/",
        "clip.h264": str(h264_clip),
        "recording.mp4": f"{folder}/recording.mp4",
        "port=5004": f"port={free_port()}",
        "autovideosink": "fakesink sync=true",
        "cudaringsrc": "cudaringsrc connection-timeout=0",
    }.items():
        text = text.replace(written, used)
    lines = re.findall(r"^gst-launch-1.0 (.*)$", text, re.MULTILINE)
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
