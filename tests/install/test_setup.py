"""What tools/dev says on a machine that lacks something, and has no conda to fetch it with."""

import shutil
import subprocess

import pytest

from support.machine import ROOT

pytestmark = pytest.mark.toolchain

SHELL_TOOLS = "bash", "cat", "cut", "dirname", "echo", "readlink", "sed", "xargs"


def refusal(folder, command, *present):
    """Runs it where the only programs are those `present`, which succeed at anything."""
    for name in SHELL_TOOLS:
        (folder / name).symlink_to(shutil.which(name))
    for name in present:
        (folder / name).symlink_to(shutil.which("true"))
    words = [ROOT / "tools/dev", command]
    done = subprocess.run(words, env={"PATH": folder}, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr, done.stderr.split("--no-install-recommends")[1].split()


def test_it_names_the_one_thing_that_is_missing(folder):
    present = "c++", "gst-inspect-1.0", "gst-launch-1.0", "pkg-config", "python3"
    message, packages = refusal(folder, "demo", *present)
    assert "the program ffmpeg" in message and packages == ["ffmpeg"]


@pytest.mark.parametrize("command", ["demo", "test"])
def test_only_the_tests_ask_for_test_tools_and_nothing_asks_for_cuda(folder, command):
    message, packages = refusal(folder, command)
    assert "gstreamer-cuda-1.0 >= 1.24" in message and "g++" in packages
    assert ("doctest-dev" in packages) == (command == "test")
    assert not [name for name in packages if "nvidia" in name]
