"""The package at one end of a ring, and the GStreamer elements at the other."""

import zlib

import numpy as np
import pytest

from python.peers import frameworks
from python.reports import report
from support import built
from support import launch as gst

cudaring = built.package()
gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    ("backend", "decode", "readers"),
    [
        ("host", "avdec_h264 ! videoconvert", ["numpy"]),
        ("timeline", "nvh264dec ! cudaconvert", ["torch", "cupy"]),
    ],
    ids=["host", "gpu"],
)
def test_decoded_video_arrives_exact_with_no_copy(
    launch, peer, h264_clip, address, folder, backend, decode, readers
):
    if backend == "host" and not gst.has_element("avdec_h264"):
        pytest.skip("needs avdec_h264")
    video = (
        f"filesrc location={h264_clip} ! h264parse ! {decode} ! {gst.caps(backend, 'format=RGBP')}"
    )
    consumers = [peer("consume", framework=name, slow_from=0) for name in readers]
    sink = gst.sink(address, backend, f"wait-for-consumers={len(readers)} sync=false")
    producer = launch(f"{video} ! {sink}")

    download = "" if backend == "host" else "cudadownload ! video/x-raw !"
    launch(f"{video} ! {download} filesink location={folder}/frames").succeeds()
    expected = [zlib.crc32(frame) for frame in np.memmap(folder / "frames").reshape(120, -1)]
    assert len(set(expected)) == 120

    for seen in map(report, consumers):
        assert (seen["shape"], seen["copied"]) == ([3, 720, 1280], 0)
        assert seen["checksums"] == expected
    assert gst.published(producer.succeeds()) == (120, 0)


@pytest.mark.parametrize(
    ("framework", "download"),
    [
        ("numpy", ""),
        pytest.param("torch", f"'{gst.CUDA}' ! cudadownload ! video/x-raw !", marks=gpu),
    ],
    ids=["numpy", "torch"],
)
def test_a_python_producer_plays_in_gst_launch(launch, peer, address, folder, framework, download):
    source = gst.source(address, "delivery=lossless")
    player = launch(f"{source} ! {download} filesink location={folder}/frames")
    assert report(peer("produce", framework=framework, frames=30, slow_frames=30))["copies"] == 0
    player.succeeds()
    expected = np.array([frameworks.first_picture() + number for number in range(30)])
    assert np.array_equal(np.fromfile(folder / "frames", np.uint8), expected.ravel())


def test_a_frame_from_the_sink_has_the_pipelines_caps_and_times(launch, address):
    launch(
        f"videotestsrc num-buffers=2 ! {gst.caps('host', 'format=NV12,width=65,height=33')},"
        f"framerate=25/1 ! {gst.sink(address, 'host', 'wait-for-consumers=1')}"
    )
    with cudaring.Consumer(address, delivery="lossless", connection_timeout=None) as ring:
        _, frame = ring
    assert (frame.pts_ns, frame.duration_ns, frame.offset) == (40_000_000, 40_000_000, 1)
    assert "framerate=(fraction)25/1" in frame.caps
    assert [plane.shape for plane in frame.planes] == [(33, 65), (17, 33, 2)]


def test_the_source_takes_a_python_producers_caps_and_metadata(launch, address):
    player = launch(f"-v {gst.source(address, 'delivery=lossless')} ! fakesink silent=false")
    with cudaring.Producer(address, memory="host") as producer:
        assert producer.wait_for_consumers(timeout=60)
        caps = "video/x-raw,format=GRAY8,width=8,height=4,framerate=50/1"
        producer.publish(np.zeros((4, 8), np.uint8), caps=caps, metadata=b'{"label": "cat"}')
        player.wait_for("last-message = chain")
    assert "framerate=(fraction)50/1" in player.succeeds()


@pytest.mark.parametrize(
    ("given", "rate"), [("framerate=25/1", "25/1"), ("format=GRAY8,width=8,height=4", "0/1")]
)
def test_the_source_completes_caps_that_have_only_some_fields(
    launch: gst.Launch, address: str, given: str, rate: str
) -> None:
    relay = f"{address}-relay"
    sink = gst.sink(relay, "host", "wait-for-consumers=1")
    launch(f"{gst.source(address, 'delivery=lossless')} ! {sink}")
    with cudaring.Producer(address, memory="host") as producer:
        assert producer.wait_for_consumers(timeout=60)
        producer.publish(np.zeros((4, 8), np.uint8), caps=f"video/x-raw,{given}")
        with cudaring.Consumer(relay, delivery="lossless") as ring:
            frame = ring.receive(60)
    assert (frame.format, frame.width, frame.height) == ("GRAY8", 8, 4)
    assert f"framerate=(fraction){rate}" in frame.caps
