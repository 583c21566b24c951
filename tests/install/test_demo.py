import re

import numpy as np
import pytest

from support import built, clips, machine
from support import launch as gst


@pytest.mark.skipif(not machine.has_plugin(), reason="the plugin is not built")
def test_the_demo_says_which_memory_it_used_and_how_it_went(spawn, folder):
    built.package()
    output = spawn([machine.ROOT / "tools/demo", folder], gst.environment()).succeeds(120)
    assert ("on the GPU" if machine.has_gpu() else "in host memory") in output
    assert len(re.findall("^tools/dev run gst-launch-1.0 ", output, re.MULTILINE)) == 4
    assert re.search(r"^recorder: frames \d+, .* torn 0, .*latency", output, re.MULTILINE)
    assert gst.published(output)[1] == 0

    assert re.search(r"^batch 75: \([12], 3, 640, 640\)", output, re.MULTILINE)
    for name, codecs in ("event.mp4", {"h264", "aac"}), ("door.png", {"png"}):
        streams = clips.probe(folder / name, "stream=codec_name")["streams"]
        assert {stream["codec_name"] for stream in streams} == codecs

    # The outline is around the white box. On a busy machine it may be an earlier frame's.
    raw = clips.decode(folder / "door.png", "-f rawvideo -pix_fmt rgb24")[0]
    picture = np.frombuffer(raw, np.uint8).reshape(360, 640, 3)
    row = picture[int(np.median(np.nonzero(picture.min(axis=2) > 240)[0]))]
    [white] = np.nonzero(row.min(axis=1) > 240)
    [lines] = np.nonzero((row.max(axis=1) > 200) & (row.min(axis=1) < 170))
    assert len(lines) and abs(lines[0] - white[0]) < 50 and abs(lines[-1] - white[-1]) < 50
    assert "tools/dev demo --view" in output
    assert '"label":"box"' in (folder / "event.jsonl").read_text().replace(" ", "")
