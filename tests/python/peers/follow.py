"""Checks the newest frames of one producer after another, and says how that goes."""

import argparse
import collections

import frameworks

import cudaring

parser = argparse.ArgumentParser()
parser.add_argument("address")
parser.add_argument("--framework", choices=frameworks.BY_NAME)
options = parser.parse_args()

framework = frameworks.BY_NAME[options.framework]()
first = framework.upload(frameworks.first_picture())
whole = collections.Counter()

with (
    cudaring.Consumer(options.address, delivery="latest", connection_timeout=None) as ring,
    framework.new_stream(),
):
    for frame in ring:
        if bool((framework.from_dlpack(frame) == first + frame.offset % 256).all()):
            whole[frame.stream_id] += 1
            if whole[frame.stream_id] == 10:
                print("ten whole frames from producer", len(whole))
        elif frame.progress != "unfinished":
            raise SystemExit(f"frame {frame.sequence} is torn")
