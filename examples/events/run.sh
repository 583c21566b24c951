#!/usr/bin/env bash
# From a camera to a model, and to a recording of the first thing that it finds. Each part is a
# process of its own:
#
#   cudaring serve --- door --> detect_torch.py or detect_onnx.py --- door.objects
#         |                                                                |
#         +--- door.video, door.audio --> recorder.py <--------------------+
#                                              +--> event.mp4, event.jsonl --> boxes.mp4
#
# CAMERA is a URI or a file. With no MODEL, a stand-in in PyTorch finds what is red, as in this clip:
#
#   ffmpeg -f lavfi -i "color=size=640x360:duration=30,drawbox=160:90:80:60:red:fill:enable='gte(t,15)'" \
#       -pix_fmt yuv420p -g 25 clip.mp4
#   tools/dev run examples/events/run.sh clip.mp4 /tmp/events
#
# It needs PyTorch, or ONNX Runtime for a MODEL.onnx. Meanwhile, `cudaring view /tmp/events` shows the camera with its boxes.
set -euo pipefail

usage="Usage: run.sh CAMERA FOLDER [SECONDS_AROUND_THE_EVENT [MODEL LABELS]]"
camera=${1:?$usage}
folder=${2:?$usage}
seconds=${3:-10}
here=$(dirname "$0")
detector=detect_torch.py
if [[ ${4:-} == *.onnx ]]; then detector=detect_onnx.py; fi
if (($# == 4)); then echo "$usage" >&2 && exit 2; fi
for file in "$folder"/{event.mp4,event.jsonl,boxes.mp4}; do
  if [[ -e $file ]]; then echo "$file exists. Choose another folder" >&2 && exit 1; fi
done

trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
cudaring serve --dir "$folder" --history 30 door="$camera" &
python3 "$here/$detector" "$folder" "${@:4}" &
python3 "$here/recorder.py" "$folder/door" "$folder/event.mp4" "$seconds" &
wait -n # For the recorder, unless another part fails first.
python3 "$here/../burn_boxes.py" "$folder/event.mp4" "$folder/boxes.mp4"
