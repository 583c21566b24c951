#!/usr/bin/env bash
# From a camera to a model and a recording, with each part in a process of its own.
#
#   camera --- door --> detector.py --- found --+--> cropper.py    a second stage
#      |                                        +--> viewer        GStreamer's analytics metas
#      +--- door.video, door.audio -------------+--> recorder.py   event.mp4, with no encoder
#
# A clip in which something bright shows up, 15 s in, stands in for the camera:
#
#   ffmpeg -f lavfi -i "color=size=640x360:duration=30,drawbox=160:90:80:60:white:fill:enable='gte(t,15)'" \
#       -f lavfi -i sine=duration=30 -pix_fmt yuv420p -g 25 clip.mp4
#   tools/dev run examples/events/run.sh clip.mp4 /tmp/events
set -euo pipefail

clip=${1:?Usage: run.sh CLIP.mp4 FOLDER [SECONDS_AROUND_THE_EVENT]}
folder=${2:?Name a folder for the rings and the recording}
seconds=${3:-10}
here=$(dirname "$0")

# With no GPU, everything runs in host memory.
decoder=avdec_h264
if gst-inspect-1.0 nvh264dec >/dev/null 2>&1; then decoder=nvh264dec; fi

parts=()
start() {
  "$@" &
  parts+=($!)
}
trap 'kill "${parts[@]}" 2>/dev/null || true' EXIT

start python3 "$here/detector.py" "$folder/door" "$folder/found" --consumers 3
start python3 "$here/cropper.py" "$folder/found"
start "$CUDARING_BUILD/examples/viewer" "$folder/found"
start python3 "$here/recorder.py" "$folder/found" "$folder/door" "$folder/event.mp4" "$seconds"

# The clip plays once the detector is there.
gst-launch-1.0 -q filesrc location="$clip" ! qtdemux name=demux \
  demux.video_0 ! h264parse ! tee name=video \
  video. ! queue ! "$decoder" ! cudaringsink address="$folder/door" wait-for-consumers=1 \
  video. ! queue ! cudaringpacketsink address="$folder/door.video" history=30 \
  demux.audio_0 ! queue ! aacparse ! cudaringpacketsink address="$folder/door.audio" history=30

for part in "${parts[@]}"; do wait "$part"; done
