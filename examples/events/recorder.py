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
rewind = float(seconds) + (time.monotonic_ns() - event.capture_time_ns) / 1e9
command = ["gst-launch-1.0", "-q", "-e", "mp4mux", "name=mux", "!", "filesink", f"location={path}"]
for kind in "video", "audio":
    command += ["cudaringpacketsrc", f"address={camera}.{kind}", f"rewind={rewind}"]
    command += [f"duration={2 * float(seconds)}", "!", "queue", "!", f"mux.{kind}_0"]
subprocess.run(command, check=True)
