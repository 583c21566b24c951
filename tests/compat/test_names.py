"""Every name that the release documented is still there, with its default."""

import sys
from pathlib import Path

from support import built, machine

HERE = Path(__file__).parent

#: Deliberate changes: a line of released_names.txt, and the line that replaces it, or None if the
#: name is gone. Each needs an upgrade step in the changelog. For example:
#: "elements: cudaringsrc max-held = 4": "elements: cudaringsrc max-held = 8"
CHANGED: dict[str, str | None] = {
    "elements: cudaringcamera history = 0": "elements: cudaringcamera history = 15",
}


def test_no_released_name_or_default_is_gone_or_changed(spawn):
    built.program("gst/libgstcudaring.so")
    released = set((HERE / "released_names.txt").read_text().splitlines())
    assert released >= CHANGED.keys()
    promised = {CHANGED.get(fact, fact) for fact in released} - {None}

    env = built.python_environment()
    env["PATH"] = f"{machine.BUILD}/command:{env['PATH']}"
    present = spawn([sys.executable, HERE / "names.py"], env).succeeds().splitlines()
    assert sorted(promised - set(present)) == []
