"""What a recording with regions holds, as ffmpeg and a JSON parser see it."""

import json
from pathlib import Path

from support import clips, numbered


def lines_of(clip):
    """The header and the results in the .jsonl beside a clip."""
    header, *results = map(json.loads, Path(clip).with_suffix(".jsonl").read_bytes().splitlines())
    return header, results


def times_in(clip):
    """Of each picture that ffmpeg shows, in seconds."""
    frames = clips.probe(clip, "frame=pts_time", "-select_streams", "v")["frames"]
    return [float(frame["pts_time"]) for frame in frames]


def numbers_at_results(clip):
    """Each result, with the number of the picture that the clip shows at that very time."""
    pictures = list(zip(times_in(clip), numbered.numbers_in(clip), strict=True))
    pairs = []
    for result in lines_of(clip)[1]:
        time, number = min(pictures, key=lambda picture: abs(picture[0] - result["time"]))
        assert abs(time - result["time"]) < 0.002, f"the nearest picture to {result} is at {time}"
        pairs.append((result, number))
    return pairs
