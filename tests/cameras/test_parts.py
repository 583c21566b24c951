"""Runs the C++ tests of a camera's parts."""

from support import built, machine


def test_the_parts(spawn):
    env = machine.environment()
    if machine.sanitizer():  # GStreamer keeps memory until exit.
        env["ASAN_OPTIONS"] += ":detect_leaks=0"
    assert " 0 failed" in spawn([built.program("tests/cameras/camera-tests")], env).succeeds()
