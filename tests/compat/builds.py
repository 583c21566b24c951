"""The released build and the current one, and how to run a program against either."""

import fcntl
import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import launch as gst
from support import machine

#: The last release. Move it on with each new one, and freeze its node in lib/exports.map.
RELEASE = "f61541554a352014d7907f5ebf55fa59bcb20c27"

#: Quick to compile, and with the debug information from which abidiff reads the types.
_OPTIONS = "-Doptimization=0", "-Ddebug=true", "-Dunity=on", "-Dunity_size=64", "-Db_pch=true"

#: What the tests use of the release: the product, and programs that were written against it.
_TARGETS = (
    "product",
    "examples/consumer",
    "tests/embed/c-api-test",
    "tests/peers/consumer",
    "tests/peers/producer",
)


@dataclass(frozen=True)
class Build:
    source: Path
    folder: Path

    @property
    def library(self):
        return self.folder / "lib/libcudaring.so.1"

    @property
    def command(self):
        return self.folder / "tools/cudaring/cudaring"

    def environment(self):
        """In which GStreamer finds this build's plugin, and Python its package."""
        return gst.environment() | {
            "GST_PLUGIN_PATH": str(self.folder / "gst"),
            "GST_REGISTRY": str(self.folder / "registry.bin"),
            "PYTHONPATH": str(self.folder / "lib/python"),
            "PYTHONUNBUFFERED": "1",
        }


CURRENT = Build(machine.ROOT, machine.BUILD)


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-4000:]
    return done.stdout


def _compile(build, options, targets):
    if not (build.folder / "build.ninja").exists():
        _run("meson", "setup", build.folder, build.source, *_OPTIONS, *options)
    _run("ninja", "-C", build.folder, *targets)


def released():
    """Builds the release from git history, unless that is done. Skips where there is no history."""
    top = machine.ROOT / "build" / f"release-{RELEASE[:7]}"
    release = Build(top / "source", top / "build")
    with top.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Other workers wait for the first.
        if (top / "complete").exists():
            return release
        git = "git", "-C", machine.ROOT
        has_commit = [*git, "cat-file", "-e", RELEASE]
        if not shutil.which("git") or subprocess.run(has_commit, capture_output=True).returncode:
            pytest.skip(f"the release is not checked: git history lacks {RELEASE[:7]}")
        shutil.rmtree(top, ignore_errors=True)
        release.source.mkdir(parents=True)
        _run("tar", "-x", "-C", release.source, input=_run(*git, "archive", RELEASE))
        _compile(release, ["-Dtests=true"], _TARGETS)
        (top / "complete").touch()
    return release


def current_with_types():
    """The current library alone, compiled as the release is."""
    build = Build(machine.ROOT, machine.ROOT / "build/abi")
    with build.folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        options = "-Dgstreamer=disabled", "-Dcommand=false", "-Dmachine_code=false"
        _compile(build, options, ["product"])
    return build


def json_from(*command, env):
    return json.loads(_run(*command, env=env))


def text_from(*command, env=None):
    return _run(*command, env=env).decode()
