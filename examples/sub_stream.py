"""Detects on cameras' small streams, and crops from their main ones: sub_stream.py FOLDER COUNT

Serve each camera twice, as NAME and NAME-small. A main stream is decoded only for a detection.
"""

import itertools
import sys

import cudaring


def detect(frame: cudaring.Frame) -> list[cudaring.Region]:
    """In place of a model, which would run on the whole batch."""
    width, height = frame.width, frame.height
    return [cudaring.Region("middle", width / 4, height / 4, width / 2, height / 2)]


def main_frame(address: str, small: cudaring.Frame) -> cudaring.Frame | None:
    """None while the main stream is down, when its nearest frame is from another moment."""
    try:
        main = cudaring.frame_at(address.removesuffix("-small"), small.capture_time_ns)
    except cudaring.Error as error:
        print(error)
        return None
    return main if abs(main.capture_time_ns - small.capture_time_ns) < 0.5e9 else None


def scaled(region: cudaring.Region, small: cudaring.Frame, main: cudaring.Frame) -> cudaring.Region:
    x, y = main.width / small.width, main.height / small.height
    return region._replace(
        x=region.x * x, y=region.y * y, width=region.width * x, height=region.height * y
    )


folder, count = sys.argv[1], int(sys.argv[2])

with cudaring.Batcher(f"{folder}/*-small", size=(640, 640), max_fps=5) as cameras:
    for batch in itertools.islice(cameras, count):
        for address, small in zip(batch.addresses, batch.frames, strict=True):
            if not (found := detect(small)):
                continue
            if not (main := main_frame(address, small)):
                print(f"No main frame for {address}")
                continue
            regions = [scaled(region, small, main) for region in found]
            crops = cudaring.to_tensor([main], (224, 224), fit="stretch", regions=[regions])
            # Here, classifier(torch.from_dlpack(crops)) would run.
            apart_ms = (main.capture_time_ns - small.capture_time_ns) / 1e6
            print(f"{crops.shape} of a {main.width}x{main.height} frame, {apart_ms:.0f} ms apart")
