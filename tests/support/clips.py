"""Generated clips, and what ffmpeg makes of a recording."""

import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import cache


def _run(program, *words):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    done = subprocess.run([program, "-v", "error", *words], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done


def make(path, options):
    """`options` are ffmpeg's, for the inputs and the encoders."""
    _run("ffmpeg", *shlex.split(options), path)
    return path


@cache.on_disk
def generate(suffix, options):
    """The bytes of a clip that has no file as an input."""
    with tempfile.TemporaryDirectory() as folder:
        return make(Path(folder, f"clip{suffix}"), options).read_bytes()


def decode(path, options="-f null"):
    """What ffmpeg writes with those options, and the errors that it prints."""
    done = _run("ffmpeg", "-i", path, *shlex.split(options), "-")
    return done.stdout, done.stderr.decode()


def help_on(topic: str) -> str:
    """Such as "filter=scale", to see what this version of ffmpeg can do."""
    return str(_run("ffmpeg", "-h", topic).stdout.decode())


def probe(path, entries, *options):
    """What ffprobe shows for -show_entries."""
    return json.loads(
        _run("ffprobe", "-of", "json", "-show_entries", entries, *options, path).stdout
    )
