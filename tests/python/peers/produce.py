"""Publishes numbered pictures from a framework, on a stream of its own."""

import argparse
import dataclasses
import json
import time

import frameworks

import cudaring

parser = argparse.ArgumentParser()
parser.add_argument("address")
parser.add_argument("--framework", choices=frameworks.BY_NAME)
parser.add_argument("--way", choices=["slot", "tensor"], default="slot")
parser.add_argument("--sync-mode", default="timeline")
parser.add_argument("--frames", type=int, default=10**9)
parser.add_argument("--slow-frames", type=int, default=0, help="the first, written late")
parser.add_argument("--consumers", type=int, default=1)
parser.add_argument("--pause", type=float, default=0)
options = parser.parse_args()

framework = frameworks.BY_NAME[options.framework]()
first = framework.upload(frameworks.first_picture())
reused = framework.copy(first)

with (
    cudaring.Producer(
        options.address, memory=framework.memory, sync_mode=options.sync_mode
    ) as ring,
    framework.new_stream(),
):
    ring.wait_for_consumers(options.consumers)
    for number in range(options.frames):
        pixels = reused
        if options.way == "slot":
            pixels = ring.acquire("RGB", frameworks.WIDTH, frameworks.HEIGHT)
        target = framework.from_dlpack(pixels) if options.way == "slot" else reused
        if number < options.slow_frames:
            framework.keep_busy(15)  # Longer than a time slice, or nothing could ever tear.
        target[...] = first + number % 256
        assert ring.publish(pixels, offset=number)
        reused[...] = 0  # The copy has to come before this.
        time.sleep(options.pause)
    ring.finish()
    print(json.dumps(dataclasses.asdict(ring.stats())))
