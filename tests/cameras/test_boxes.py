"""The manual's launch line that shows a camera with its boxes, and its variants."""

import itertools
import re

import numpy as np

from support import built, machine
from support.cameras import wait_for
from support.numbered import encode, number_in, number_of
from support.processes import PATIENCE
from support.scripted_camera import Script

cudaring = built.package()

FRAMES = 26
GREEN = 0x3D, 0xDC, 0x5A  # Of track 0.


def recipe():
    text = (machine.ROOT / "docs/guide/pipelines.md").read_text()
    return re.search(r"^gst-launch-1.0 (.*cudaringregions.*) ! videoconvert ", text, re.M)[1]


def boxes_in(path, scale):
    """The number that each picture shows, and where its box starts in the camera's pixels."""
    found = []
    for picture in np.fromfile(path, np.uint8).reshape(-1, 96 * scale, 160 * scale, 3):
        is_box = abs(picture[80 * scale].astype(int) - GREEN).max(axis=1) < 12
        left = is_box.argmax() / scale if is_box.any() else None
        found.append((number_in(picture[..., 1]), left))
    return found


def test_each_box_is_on_its_own_frame_live_scaled_relayed_decoded_and_replayed(
    scripted, serve_keys, launch, folder
):
    camera = scripted(Script(encode(count=FRAMES + 4, more="-vf hue=s=0")), waits=True)
    serve_keys(door={"uri": camera.uri, "timeout": 600, "max_delay": 0})  # A GPU may start slowly.
    door = folder / "door"
    # A loaded machine may hold up the model or the pipeline, which is not what this tests.
    line = recipe().replace("/run/cameras", str(folder)).replace(".people", ".people latency=60000")
    source, drawing = line.split(" ! ", 1)
    source += f" delivery=lossless connection-timeout=0 num-buffers={FRAMES}"
    scaler = (
        "cudascale ! 'video/x-raw(memory:CUDAMemory)"
        if machine.has_gpu()
        else "videoscale ! 'video/x-raw"
    )
    relay = f"cudaringsink address={folder}/relay wait-for-consumers=1 sync=false max-delay=0"
    launch(f"{source} ! {relay}")

    def show(name, upstream):
        download = "cudadownload ! " * (machine.has_gpu() and name != "decoded")
        # Interpolated chroma would dilute the colour of so thin a line.
        to_rgb = "videoconvert chroma-mode=none ! video/x-raw,format=RGB"
        to_file = f"{to_rgb} ! filesink location={folder}/{name}.rgb"
        return launch(f"{upstream} ! {drawing} ! {download}{to_file}")

    packets = f"cudaringpacketsrc address={door}.video connection-timeout=0 num-buffers={FRAMES}"
    viewers = {
        "live": show("live", source),
        "scaled": show("scaled", f"{source} ! {scaler},width=320,height=192'"),
        "relayed": show("relayed", source.replace("/door", "/relay")),
        "decoded": show(
            "decoded",
            f"{packets} ! h264parse ! avdec_h264 output-corrupt=false ! videoflip method=automatic",
        ),
    }
    with (
        cudaring.Consumer(door, delivery="lossless", connection_timeout=PATIENCE) as frames,
        cudaring.RegionProducer("people") as found,
    ):
        for name, count in ("door", 4), ("door.video", 1), ("relay", 1):
            wait_for(folder / name, lambda ring, count=count: len(ring["consumers"]) == count)
        camera.may_play.set()
        times = []
        for frame in itertools.islice(frames, FRAMES):
            times.append(frame.capture_time_ns)
            if (number := number_of(frame)) % 5 == 0:
                found.publish(frame, [cudaring.Region("man", 4 * number, 60, 30, 30, 0.5, 0)])
        frames.close()
        viewers["replayed"] = show("replayed", f"{source} start-ns={times[0]}")

        for name, viewer in viewers.items():
            viewer.succeeds()
            boxes = boxes_in(folder / f"{name}.rgb", 2 if name == "scaled" else 1)
            assert [number for number, _ in boxes] == list(range(FRAMES)), name
            assert all(left is not None and abs(left - 4 * n) <= 2 for n, left in boxes), (
                name,
                boxes,
            )
