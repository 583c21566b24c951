"""Saves the seconds around a camera's next detection: recorder.py CAMERA FILE.mp4 SECONDS"""

import os
import sys

import cudaring

camera, path, seconds = sys.argv[1:]

ring = f"{camera}.objects"  # The model may come and go.
with cudaring.PacketConsumer(ring, connection_timeout=None, reconnect="always") as results:
    event = next(result for result in results if result.regions)
print(f"Found {event.regions[0].label}", flush=True)

# A result has its frame's time, so the model's delay does not shift the recording.
window = f"--at={event.capture_time_ns}", f"--before={seconds}", f"--after={seconds}"
os.execvp("cudaring", ["cudaring", "record", camera, *window, "--regions=objects", path])
