"""One runner for all tests: the C++ suites, and the ones that drive real processes."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import built, machine
from support import launch as gst
from support.processes import Process
from support.turns import turn
from support.view import View


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU tests, not skip them")
    parser.addoption("--nested", action="store_true", help="run in the GPU turn of another test")


def pytest_generate_tests(metafunc):
    """A test that takes `backend` runs on every one, and `gpu_backend` on each sync mode."""
    chosen = {
        name
        for mark in metafunc.definition.iter_markers("parametrize")
        for name in (
            mark.args[0].replace(" ", "").split(",")
            if isinstance(mark.args[0], str)
            else mark.args[0]
        )
    }
    for name, backends in ("backend", machine.BACKENDS), ("gpu_backend", machine.BACKENDS[1:]):
        if name in metafunc.fixturenames and name not in chosen:
            metafunc.parametrize(name, backends)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        values = item.callspec.params if hasattr(item, "callspec") else {}
        if "gpu_backend" in values or values.get("backend", "host") != "host":
            item.add_marker(pytest.mark.gpu)
    items.sort(key=wants_gpu_alone)  # Together, so that the others have to make way only once.


def wants_gpu_alone(item):
    return bool(item.get_closest_marker("gpu") and item.get_closest_marker("alone"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not machine.has_gpu():
        if item.config.getoption("--require-gpu"):
            pytest.fail("needs a GPU, and --require-gpu is given", pytrace=False)
        pytest.skip("needs a GPU")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(key, ())) for key in ("passed", "failed", "error", "skipped")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")


@pytest.fixture(autouse=True)
def gpu_turn(request):
    """Every test takes one, since some that need no GPU use it if it is there."""
    if request.config.getoption("--nested") or not machine.has_gpu():
        yield
        return
    with turn(machine.BUILD, wants_gpu_alone(request.node)):
        yield


@pytest.fixture
def folder():
    """A folder whose path is short enough for a socket's."""
    path = Path(tempfile.mkdtemp(prefix="cudaring-", dir="/tmp"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def address(folder):
    return str(folder / "ring")


@pytest.fixture
def spawn(folder):
    """Starts a Process, which is killed before `folder` goes. A failing test shows its output."""
    children = []

    def start(command, env=None):
        children.append(Process(command, env or machine.environment()))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        print("$", *child.command, "\n" + "\n".join(child.lines[-60:]))
    for child in children:
        assert "Sanitizer:" not in child.output


@pytest.fixture
def command(spawn):
    """Starts `cudaring` with those words, and those additions to the environment."""
    program = built.program("command/cudaring")

    def start(*words, **env):
        uses_gstreamer = words[:1] in [("serve",), ("record",)]
        return spawn([program, *words], machine.environment(foreign=uses_gstreamer) | env)

    return start


@pytest.fixture
def view(command, folder):
    """Starts `cudaring view` on `folder`, with those options and additions to the environment."""
    return lambda *options, **env: View(command("view", folder, *options, **env))


@pytest.fixture
def launch(spawn):
    """Starts a gst-launch-1.0 line. It takes the options of support.launch.environment()."""
    if not machine.has_plugin():
        pytest.skip("the plugin is not built")
    return lambda line, **probes: spawn(gst.command(line), gst.environment(**probes))


@pytest.fixture(scope="session")
def h264_clip():
    """120 frames of 1280x720 with B-frames, made once for each build folder."""
    clip = machine.BUILD / "tests/clip.h264"
    if not clip.exists():
        if not machine.has_plugin() or not gst.has_element("x264enc"):
            pytest.skip("needs x264enc")
        partial = clip.with_suffix(f".{os.getpid()}")
        line = (
            "videotestsrc num-buffers=120 horizontal-speed=3 ! "
            "video/x-raw,format=I420,width=1280,height=720 ! x264enc speed-preset=superfast ! "
            f"video/x-h264,stream-format=byte-stream ! filesink location={partial}"
        )
        subprocess.run(gst.command(line), env=gst.environment(), check=True, capture_output=True)
        partial.rename(clip)
    return clip
