"""The compatibility gate: what the last release's manual promised, against this build."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import built, machine

RELEASE = "69a80b8a8fb82a26c30aff0b319d66ca5acae0d9"


@pytest.fixture(scope="session")
def examples(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The release's examples/, from git history."""
    built.package()  # Only the default profile has all the parts.
    git = "git", "-C", machine.ROOT
    has_commit = [*git, "cat-file", "-e", RELEASE]
    if not shutil.which("git") or subprocess.run(has_commit, capture_output=True).returncode:
        pytest.skip(f"git history lacks the release, {RELEASE[:7]}")
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output([*git, "archive", RELEASE, "examples"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "examples"
