"""The first version of a recording's .jsonl stays readable. Never change the sample."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from support import clips, machine
from support.recorded import times_in

SAMPLE = Path(__file__).with_name("regions-version-1.jsonl")

#: The left edge of the box in each picture of the clip that has one. The last is held for 1 s.
BOXES = {5: 40, 6: 120} | dict.fromkeys([*range(10, 15), *range(25, 35)], 200)


@pytest.fixture
def burn(spawn, folder):
    """Burns the sample into a black clip, which has a gap from picture 15 to 24."""
    if "libass" not in clips.help_on("filter=ass"):
        pytest.skip("needs an ffmpeg with libass")
    source = "color=size=320x192:rate=25:duration=1.6,select='not(between(n,15,24))'"
    options = f'-f lavfi -i "{source}" -fps_mode passthrough -pix_fmt yuv420p'
    clip = clips.make(folder / "event.mp4", options)
    shutil.copy(SAMPLE, folder / "event.jsonl")
    program = machine.ROOT / "examples/burn_boxes.py"
    return lambda name, *options: spawn([sys.executable, program, clip, folder / name, *options])


def drawn_in(path):
    raw = clips.decode(path, "-fps_mode passthrough -pix_fmt gray -f rawvideo")[0]
    return np.frombuffer(raw, np.uint8).reshape(-1, 192, 320) > 60


def box_in(picture):
    """Its left edge, from a row that crosses only its two sides."""
    [columns] = np.nonzero(picture[125])
    if len(columns) == 0:
        return None
    assert list(columns - columns[0]) == [0, 1, 58, 59]
    return columns[0]


def test_version_1_is_burnt_into_a_clip_with_each_box_on_its_picture(burn, folder):
    burn("boxes.mp4").succeeds()
    times = times_in(folder / "boxes.mp4")
    assert times == pytest.approx(times_in(folder / "event.mp4"), abs=0.001)
    boxes = zip(times, map(box_in, drawn_in(folder / "boxes.mp4")), strict=True)
    assert {round(time * 25): box for time, box in boxes if box is not None} == BOXES


def test_a_still_has_its_own_box_and_a_label_stays_text(burn, folder):
    burn("first.png", "--at=0.24").succeeds()
    assert [box_in(picture) for picture in drawn_in(folder / "first.png")] == [120]
    burn("second.png", "--at=0.4").succeeds()
    [picture] = drawn_in(folder / "second.png")
    # As commands, the label would be an invisible drawing, or a second line within the box.
    assert picture[86:100, 255:315].any(0).all() and not picture[104:146, 204:256].any()
    assert "event.mp4 exists" in burn("event.mp4").fails()
    assert "No picture is at 9.0 s" in burn("none.png", "--at=9").fails()


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8-sig", "\r\n\r\n"), ("utf-16", ""), ("utf-8", '\n{"time":1.\n')]
)
def test_the_file_opens_as_editors_save_it(burn, folder, encoding, ending):
    (folder / "event.jsonl").write_text(SAMPLE.read_text().rstrip() + ending, encoding)
    burn("last.png", "--at=1.2").succeeds()
    assert [box_in(picture) for picture in drawn_in(folder / "last.png")] == [200]


def test_a_damaged_file_is_refused_with_its_cause(burn, folder):
    (folder / "event.jsonl").write_text(SAMPLE.read_text().replace("\n", "\n{\n", 1))
    assert "Line 2 of" in burn("boxes.mp4").fails()
    (folder / "event.jsonl").write_text(2 * SAMPLE.read_text())
    assert "more than one clip" in burn("boxes.mp4").fails()


def test_a_later_version_is_refused(burn, folder):
    (folder / "event.jsonl").write_text(SAMPLE.read_text().replace('"version":1', '"version":2'))
    assert "is not version 1" in burn("boxes.mp4").fails()
