"""Draws the boxes that `cudaring record --regions` has saved into a copy of the clip, or a still.

    burn_boxes.py event.mp4 boxes.mp4
    burn_boxes.py event.mp4 boxes.png --at 10.4

It turns event.jsonl into subtitles, which ffmpeg draws. So it needs only ffmpeg 6.1, with libass.
"""

import argparse
import colorsys
import json
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Result = dict[str, Any]

#: Seconds for which a result is shown, unless its model's next one comes sooner.
HOLD = 1.0

STILLS = ".png", ".jpg", ".jpeg", ".webp", ".bmp"

SUBTITLES = """[Script Info]
ScriptType: v4.00+
PlayResX: {width}
PlayResY: {height}
WrapStyle: 2
YCbCr Matrix: None
[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, BorderStyle, Outline, Alignment
Style: Box, Sans, {font_size}, &H000000, 1, 0, 7
Style: Label, Sans, {font_size}, &H000000, 3, 1, 7
[Events]
Format: Start, End, Style, Text
"""


def read_results(path: Path) -> list[Result]:
    """The results in a recording's .jsonl file, in the order of their times."""
    data = path.read_bytes()
    texts = data.decode(json.detect_encoding(data), "replace").rstrip().split("\n")
    lines = []
    for number, text in enumerate(texts, 1):
        try:
            lines += [json.loads(text)] if text.strip() else []
        except ValueError:
            if number < len(texts):  # The last is incomplete if the recording was killed.
                raise ValueError(f"Line {number} of {path} is not JSON") from None
    if not lines or (lines[0].get("format"), lines[0].get("version")) != ("cudaring-regions", 1):
        raise ValueError(f"{path} is not version 1 of cudaring's regions")
    if any("format" in line for line in lines[1:]):
        raise ValueError(f"{path} has the regions of more than one clip")
    return sorted(lines[1:], key=lambda result: result["time"])


def timestamp(seconds: float) -> str:
    """Subtitles count in hundredths. Round down, so that a box is there when its picture is."""
    minutes, hundredths = divmod(int(max(seconds - 0.002, 0) * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"


def colour_of(region: dict[str, Any]) -> str:
    key = region["label"] if region["track_id"] is None else str(region["track_id"])
    red, green, blue = colorsys.hsv_to_rgb(zlib.crc32(key.encode()) % 360 / 360, 0.7, 255)
    return f"&H{int(blue):02X}{int(green):02X}{int(red):02X}&"


def caption_of(region: dict[str, Any]) -> str:
    text = f"{region['label']}\u200e"  # After a right-to-left label, the rest goes left to right.
    text += "" if region["track_id"] is None else f" #{region['track_id']}"
    text += "" if region["confidence"] is None else f" {region['confidence']:.0%}"
    # A brace or a backslash would start a command. A word joiner after the backslash is invisible.
    return text.replace("\\", "\\\u2060").replace("{", "\\{").replace("}", "\\}")


def subtitles_for(results: list[Result]) -> Iterator[str]:
    width, height = (results[0]["width"], results[0]["height"]) if results else (640, 360)
    line, font_size = max(2, round(height / 300)), max(14, height // 30)
    yield SUBTITLES.format(width=width, height=height, font_size=font_size)

    next_time: dict[str, float] = {}
    for result in reversed(results):
        start, model = result["time"], result["model"]
        end = min(next_time.get(model, start + HOLD), start + HOLD)
        next_time[model] = start
        event = f"Dialogue: {timestamp(start)},{timestamp(end)},"
        across, down = width / result["width"], height / result["height"]
        for region in result["regions"]:
            x, y = round(region["x"] * across), round(region["y"] * down)
            w, h = round(region["width"] * across), round(region["height"] * down)
            # An outer rectangle, and an inner one that is drawn the other way round, as a hole.
            shape = f"m 0 0 l {w} 0 {w} {h} 0 {h}"
            if min(w, h) > 2 * line:
                shape += (
                    f" m {line} {line} l {line} {h - line} {w - line} {h - line} {w - line} {line}"
                )
            colour, caption, top = colour_of(region), caption_of(region), max(y - font_size, 0)
            label_at = f"\\pos({max(x, 0) + 1},{top})"
            if x > max(width - len(caption) * font_size * 0.55, 0):  # It might not fit.
                label_at = f"\\an9\\pos({width - 1},{top})"
            yield f"{event}Box,{{\\pos({x},{y})\\1c{colour}\\p1}}{shape}\n"
            yield f"{event}Label,{{{label_at}\\3c{colour}}}{caption}\n"


def burn(clip: Path, output: Path, at: float | None) -> int:
    results = read_results(clip.with_suffix(".jsonl"))
    if output.exists():
        raise FileExistsError(f"{output} exists. Choose another name")
    if (output.suffix.lower() in STILLS) != (at is not None):
        raise ValueError(
            f"--at is for a still, and a still needs it. Its name ends in one of {STILLS}"
        )
    if at is None:  # Every picture keeps its time, across gaps too.
        seek, keep = "", "-fps_mode passthrough -enc_time_base:v demux"
        keep += " -c:a copy" * (output.suffix == clip.suffix)
    else:
        seek, keep = f"-ss {max(at - 0.001, 0):f}", "-frames:v 1 -update 1"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "boxes.ass").write_text("".join(subtitles_for(results)), encoding="utf-8")
        source = ["-copyts", *seek.split(), "-i", str(clip.absolute())]
        words = ["ffmpeg", "-v", "error", *source, "-vf", "ass=boxes.ass", *keep.split()]
        status = subprocess.run([*words, str(output.absolute())], cwd=folder).returncode
    if status != 0:
        output.unlink(missing_ok=True)
    return status


def main() -> int | str:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clip", type=Path, help="the recording, with its .jsonl beside it")
    parser.add_argument("output", type=Path, help="the clip or the picture to write")
    parser.add_argument("--at", type=float, help="write only the picture at this time in the clip")
    options = parser.parse_args()
    try:
        status = burn(options.clip, options.output, options.at)
    except (OSError, ValueError) as error:
        return str(error)
    if options.at is not None and not options.output.exists():
        return f"No picture is at {options.at} s or later"
    return status


if __name__ == "__main__":
    sys.exit(main())
