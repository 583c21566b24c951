"""Programs that were built against the release run on the current library, and still compile."""

import re

import pytest

from compat import builds
from support import launch as gst
from support import machine
from support.peers.programs import Consumer, Producer


def on_current_library(release, program):
    """The environment in which that program of the release loads the current library."""
    env = release.environment()
    folders = str(builds.CURRENT.library.parent), env.get("LD_LIBRARY_PATH")
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    loaded = builds.text_from("ldd", program, env=env)
    assert f"libcudaring.so.1 => {builds.CURRENT.library} " in loaded
    return env


def test_the_released_tests_of_the_c_api_pass(release, spawn, folder):
    program = release.folder / "tests/embed/c-api-test"
    env = on_current_library(release, program)
    cases = builds.text_from(program).split()
    # It poses as a program of a later release, with a made-up field where there now is a real one.
    cases.remove("structs_of_a_later_release_work_until_they_ask_for_more")
    assert cases
    for case in cases:
        assert "passed" in spawn([program, case, folder / case[:60]], env).succeeds()


def test_the_released_plugin_feeds_the_released_c_example(release, spawn, address):
    line = f"videotestsrc num-buffers=5 ! {gst.sink(address, 'host', 'wait-for-consumers=1')}"
    env = on_current_library(release, release.folder / "gst/libgstcudaring.so")
    spawn(gst.command(line), env).wait_for("Setting pipeline to PLAYING")
    assert spawn([release.command, "check", address], env).succeeds().startswith("healthy")
    output = spawn([release.folder / "examples/consumer", address], env).succeeds()
    assert re.findall(r"frame (\d):", output) == list("12345")


def test_released_cpp_programs_pass_frames_and_outlast_a_kill(release, address, request):
    def start(kind, **options):
        env = on_current_library(release, release.folder / "tests/peers" / kind.program)
        peer = kind(folder=release.folder / "tests/peers", env=env, address=address, **options)
        request.addfinalizer(peer.kill)
        return peer

    consumer = start(Consumer, delivery="lossless", reconnect="on-loss", hold=2)
    first = start(Producer)
    first.do("wait 1", "publish 10", "size 640 480", "publish 10")
    consumer.expect("checked", 20)
    first.kill()
    consumer.expect("lost")
    start(Producer).do("wait 1", "publish 10", "finish")
    assert consumer.summary()["verified"] == 30


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("compiler", "standard", "source"),
    [
        ("cc", "c99", "examples/consumer.c"),
        ("cc", "c99", "tests/embed/c_api_test.c"),
        ("c++", "c++20", "tests/embed/installed.cpp"),
        ("c++", "c++20", "tools/cudaring/top.cpp"),
        ("c++", "c++20", "tools/cudaring/trial.cpp"),
    ],
)
def test_released_source_compiles_with_the_current_headers(release, compiler, standard, source):
    headers = machine.ROOT / "lib/include"
    read = builds.text_from(
        compiler, f"-std={standard}", "-fsyntax-only", "-MMD", "-MF", "-", f"-I{headers}",
        release.source / source,
    )  # fmt: skip
    assert f"{headers}/cudaring/" in read
