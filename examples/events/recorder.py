"""Waits for the first frame that has a region, and saves the seconds before and after it."""

import subprocess
import sys
import time

import cudaring

found, camera, path, seconds = sys.argv[1:]

with cudaring.Consumer(found, connection_timeout=None) as frames:
    event = next((frame for frame in frames if frame.regions), None)
if event is None:
    sys.exit("recorder: nothing was found")

# The frame keeps the camera's time, so the detector's delay does not shift the recording.
delay = min((time.monotonic_ns() - event.capture_time_ns) / 1e9, float(seconds))
times = f"--before={float(seconds) + delay}", f"--after={float(seconds) - delay}"
subprocess.run(["cudaring", "record", camera, *times, "--force", path], check=True)
