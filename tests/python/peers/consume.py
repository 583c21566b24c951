"""Reads frames into a framework on a stream of its own, and prints what it saw as JSON.

Nothing waits for the GPU before the end, so only the ring keeps the reads in order.
"""

import argparse
import json
import zlib

import frameworks

import cudaring

parser = argparse.ArgumentParser()
parser.add_argument("address")
parser.add_argument("--framework", choices=frameworks.BY_NAME)
parser.add_argument("--io-mode", default="import")
parser.add_argument("--slow-from", type=int, default=10**9, help="read these frames late")
options = parser.parse_args()

framework = frameworks.BY_NAME[options.framework]()
first = frameworks.first_picture()
seen, report = [], {}

with (
    cudaring.Consumer(
        options.address,
        delivery="lossless",
        io_mode=options.io_mode,
        connection_timeout=None,
        require_gpu=framework.memory == "cuda",
    ) as ring,
    framework.new_stream(),
):
    for index, frame in enumerate(ring):
        with frame:
            tensor = framework.from_dlpack(frame)
        if index >= options.slow_from:
            framework.keep_busy(10)
        seen.append(framework.copy(tensor))
        if frame.writable:
            tensor[...] = 0
        del tensor
    report["copied"] = ring.stats().copied
    pictures = [framework.download(tensor) for tensor in seen]

report["shape"] = pictures[0].shape
report["checksums"] = [zlib.crc32(picture.tobytes()) for picture in pictures]
if pictures[0].shape == first.shape:
    report["torn"] = [n for n, picture in enumerate(pictures) if (picture != first + n % 256).any()]
print(json.dumps(report))
