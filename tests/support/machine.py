"""What was built, and what this machine has."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUDARING_BUILD", ROOT / "build/default"))

#: Host memory, then the three sync modes on a GPU.
BACKENDS = ("host", "timeline", "event", "stream")

#: The copy of the library whose probes obey the environment. See probes.cpp.
PROBED_LIBRARY = BUILD / "tests/support/libcudaring.so.2"

_COUNT_GPUS = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value
"""


@functools.cache
def has_gpu() -> bool:
    """Asks in another process, so that this one never holds the driver."""
    return subprocess.run([sys.executable, "-c", _COUNT_GPUS], capture_output=True).returncode == 0


@functools.cache
def sanitizer() -> str:
    """ "address", "thread" or "": what the build under test has."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    value = str(next(option["value"] for option in options if option["name"] == "b_sanitize"))
    return next((name for name in ("address", "thread") if name in value), "")


def has_plugin() -> bool:
    return (BUILD / "gst/libgstcudaring.so").exists()


@functools.cache
def loaded_with(binary: Path, library: str) -> str:
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    return next(line.split()[2] for line in listing.splitlines() if library in line)


def environment(*, foreign: bool = False, step: str = "", remove: str = "") -> dict[str, str]:
    """The environment for a child process.

    `foreign` is for a program that was not built here, such as gst-launch-1.0. `step` and `remove`
    swap in the probed library, with the settings that probes.cpp describes.
    """
    env = dict(os.environ, G_DEBUG="fatal-criticals", UBSAN_OPTIONS="halt_on_error=1")
    preload = []
    # A sanitizer's runtime has to be loaded first, which a program built here sees to by itself.
    if sanitizer() and (foreign or step or remove):
        preload.append(loaded_with(PROBED_LIBRARY, f"{sanitizer()[0]}san"))
    if sanitizer() == "address":
        # GStreamer and Python keep memory until exit, and the leaks tracer covers the plugin.
        env["ASAN_OPTIONS"] = f"protect_shadow_gap=0:detect_leaks={int(not foreign)}"
        if foreign:
            plugin = BUILD / "gst/libgstcudaring.so"
            preload.append(loaded_with(plugin if has_plugin() else PROBED_LIBRARY, "libstdc++"))
            env["GST_REGISTRY_FORK"] = "no"
    elif sanitizer() == "thread":
        env["TSAN_OPTIONS"] = "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0"
    if sanitizer():  # Its dlopen() does not search the command's RUNPATH.
        folders = f"{BUILD}/command", env.get("LD_LIBRARY_PATH")
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    if step or remove:
        if foreign and has_plugin():
            # Or the system's would be loaded first, which can be older than GStreamer needs.
            preload.append(loaded_with(BUILD / "gst/libgstcudaring.so", "libstdc++"))
        preload.append(str(PROBED_LIBRARY))
        env.update(CUDARING_TEST_STEP=step, CUDARING_TEST_REMOVE=remove)
    if preload:
        env["LD_PRELOAD"] = " ".join(preload)
    return env
