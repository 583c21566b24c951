"""The release's examples build against today's headers, and run on today's library.

tests/install/test_examples.py checks their results in depth. These runs are short.
"""

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from support import built, clips, machine
from support import launch as gst

pytestmark = pytest.mark.toolchain

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])


@pytest.fixture
def build(examples: Path, folder: Path) -> Callable[..., Path]:
    """Compiles and links those sources, with those pkg-config packages. Gives the program."""

    def run(*sources: str, packages: str = "") -> Path:
        has_kernel = any(source.endswith(".cu") for source in sources)
        if has_kernel and not shutil.which("nvcc"):
            pytest.skip("needs nvcc")
        flags = [f"-I{machine.ROOT}/lib/include", f"-L{machine.BUILD}/lib", "-lcudaring"]
        rpaths = [machine.BUILD / "lib"]
        if packages:
            query = "pkg-config", *packages.split()
            flags += subprocess.check_output([*query, "--cflags", "--libs"], text=True).split()
            rpaths += subprocess.check_output([*query, "--variable=libdir"], text=True).split()
        flags += [word for path in rpaths for word in ("-Xlinker", f"-rpath={path}")]
        program = folder / "examples" / Path(sources[0]).stem
        program.parent.mkdir(exist_ok=True)
        compiler = ["nvcc", "-std=c++20"] if has_kernel else ["cc"]
        command = [*compiler, "-DGST_USE_UNSTABLE_API", *sources, *flags, "-o", program]
        subprocess.run([word for word in command if word != "-pthread"], cwd=examples, check=True)
        return program

    return run


@pytest.fixture
def camera(launch: gst.Launch, address: str) -> Callable[..., None]:
    """Starts a producer of white frames, which ends after `frames` if that is given."""

    def start(backend: str, frames: int = -1) -> None:
        source = f"videotestsrc pattern=white num-buffers={frames} ! video/x-raw,format=GRAY8"
        launch(f"{source} ! {gst.sink(address, backend, 'wait-for-consumers=1')}").wait_for(
            "Setting pipeline to PLAYING"
        )

    return start


def test_the_c_consumer(build, camera, spawn, address):
    program = build("consumer.c")
    camera("host", frames=2)
    assert spawn([program, address]).succeeds().count("GRAY8 320x240, first byte 235") == 2


def test_the_appsink_consumer(build, camera, spawn, address):
    program = build("appsink_consumer.c", packages="gstreamer-app-1.0")
    camera("host")
    assert spawn([program, address]).wait_for("first byte 235")


@each_memory
def test_the_kernel_consumer(build, camera, spawn, address, backend):
    program = build("kernel_consumer.cu")
    camera(backend, frames=1)
    if backend == "host":
        assert "shares host memory" in spawn([program, address]).fails()
    else:
        assert spawn([program, address]).succeeds() == f"frame 1: sum {320 * 240 * 235}"


def test_the_appsrc_producer(build, launch, spawn, address):
    packages = "gstreamer-app-1.0 gstreamer-video-1.0 gstreamer-cuda-1.0"
    program = build("appsrc_producer.cpp", "paint.cu", packages=packages)
    launch(f"{gst.source(address, 'delivery=lossless')} ! fakesink")
    assert "frames=(guint64)3," in spawn([program, address, "3"]).succeeds()


@pytest.mark.parametrize(
    ("script", "arguments", "needs", "result"),
    [
        ("batches.py", "25", "numpy", "batch 25: (1, 3, 640, 640)"),
        ("fft.py", "--out={} --sizes 32 --depth 2 --warmups 1 --repeats 2", "scipy", "complex128"),
        ("torch_model.py", "--untrained --batches=1", "torchvision", "a batch of 1 in"),
    ],
)
def test_a_script(examples, camera, spawn, address, folder, script, arguments, needs, result):
    if not importlib.util.find_spec(needs):
        pytest.skip(f"needs {needs}")
    camera("host")
    command = [sys.executable, examples / script, address, *arguments.format(folder).split()]
    assert result in spawn(command, built.python_environment()).succeeds(120)


def test_the_events_example(examples, build, spawn, folder):
    if not gst.has_element("avdec_h264"):
        pytest.skip("needs avdec_h264")
    build("events/viewer.c", packages="gstreamer-app-1.0 gstreamer-analytics-1.0")
    clip = clips.make(
        folder / "clip.mp4",
        "-f lavfi -i color=size=320x240:duration=4,drawbox=80:60:80:60:white:fill "
        "-f lavfi -i sine=duration=4 -pix_fmt yuv420p -g 10 -preset superfast",
    )
    env = built.python_environment() | built.no_gpu(folder) | {"CUDARING_BUILD": str(folder)}
    output = spawn([examples / "events/run.sh", clip, folder, "0.5"], env).succeeds(120)
    assert "has light at 80,60, 80x60" in output and "has brightness 1.00" in output
    assert (folder / "event.mp4").stat().st_size > 0
