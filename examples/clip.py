"""Gives a video model the last seconds of a camera, at once: clip.py ADDRESS SECONDS"""

import sys

import cudaring

address, seconds, fps = sys.argv[1], int(sys.argv[2]), 2

# The server decodes its history for this consumer alone. All the frames are held together, and
# one more has to fit for the consumer to see the end.
with cudaring.Consumer(
    address, rewind=seconds, duration=seconds, max_fps=fps, max_held=seconds * fps + 2
) as replay:
    clip = cudaring.to_tensor(list(replay), (448, 448))

# Here, model(torch.from_dlpack(clip)) would run.
print(f"a clip of {clip.shape} in {clip.memory} memory")
