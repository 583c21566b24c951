"""Runs each gst-check test of the elements in a process of its own, under the leaks tracer."""

import re
import signal
import subprocess

import pytest

from support import launch as gst
from support import machine

PROGRAM = machine.BUILD / "tests/elements/element-tests"

# Elements that a minimal or an old GStreamer lacks, by test.
NEEDS = {
    ("a_compositor_runs_on_four_rings_of_which_one_starts_late", "timeline"): "cudacompositor",
    ("gpu_cudacompositor_writes_in_place", "timeline"): "cudacompositor",
    ("an_encoder_with_look_ahead_gets_every_frame", "host"): "x264enc",
    ("an_encoder_with_look_ahead_gets_every_frame", "timeline"): "x264enc",
    ("decodebin3_feeds_the_sink", "host"): "avdec_h264",
}

# Those that other users of the GPU, or of its driver, would slow down or blind.
ALONE = {
    "a_thousand_state_cycles_leak_nothing",
    "clock_mode_stamps_the_moment_of_presentation_and_not_of_arrival",
    "decodebin3_feeds_the_sink",  # It loads nvcodec while it waits, which takes 20 s on a busy GPU.
    "gpu_cudaconvert_behind_a_busy_stream_never_sees_its_input_overwritten",
    "gpu_render_returns_while_the_frames_work_is_pending",
}


def cases():
    if not PROGRAM.exists():
        return []
    listing = subprocess.run([PROGRAM, "--list-tests"], env=gst.environment(), capture_output=True)
    names = re.findall(r"^Test: (\w+)$", listing.stdout.decode(), re.MULTILINE)
    assert ALONE.issubset(names), listing
    only = {"host": ["host"], "gpu": ["timeline"]}
    return [
        pytest.param(name, backend, marks=[pytest.mark.alone] if name in ALONE else [])
        for name in names
        for backend in only.get(name.split("_")[0], ["host", "timeline"])
    ]


def run(spawn, name, backend, env):
    tracers = env["GST_TRACERS"] + ";leaks"
    settings = {"CK_FORK": "no", "GST_TRACERS": tracers, "GST_DEBUG": "GST_TRACER:7"}
    return spawn([PROGRAM], env | settings | {"GST_CHECKS": name, "CUDARING_TEST_BACKEND": backend})


@pytest.mark.parametrize(("name", "backend"), cases())
def test(name, backend, spawn, request):
    if (element := NEEDS.get((name, backend))) and not gst.has_element(element):
        pytest.skip(f"needs {element}")
    if name.startswith("h264_") and not all(map(gst.has_element, ["x264enc", "avdec_h264"])):
        pytest.skip("needs x264enc and avdec_h264")
    env = gst.environment()
    if name.startswith("decodebin3"):
        env["CUDARING_TEST_CLIP"] = str(request.getfixturevalue("h264_clip"))
    process = run(spawn, name, backend, env)
    assert "100%: Checks: 1," in process.wait_for("%: Checks: ", timeout=200), process.output
    process.wait()

    # GStreamer's CUDA library keeps its allocator for good.
    leaks = [line for line in process.lines if " :0:: object-alive, " in line]
    assert not [line for line in leaks if "GstCudaAllocator" not in line]
    # The tracer ends the process with a fatal warning for that allocator too.
    assert process.popen.returncode == (-signal.SIGTRAP if leaks else 0), process.output
    assert not leaks or "Leaks detected" in process.output


@pytest.mark.gpu
@pytest.mark.alone
def test_cudaconverts_input_is_overwritten_with_the_release_signalled_early(spawn):
    name = "gpu_cudaconvert_behind_a_busy_stream_never_sees_its_input_overwritten"
    process = run(spawn, name, "timeline", gst.environment(remove="ordered-release"))
    assert process.wait_for("was overwritten")
