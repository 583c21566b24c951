"""The library's symbols and types only grow."""

import re
import shutil
import subprocess

import pytest

from compat import builds

pytestmark = pytest.mark.toolchain

#: The node of lib/exports.map that has the symbols of the first release, which had no nodes.
FIRST_NODE = "CUDARING_0.1"


def abidiff(old, new):
    """What changed for a user of the public headers, other than additions. Empty if nothing."""
    if not shutil.which("abidiff"):
        pytest.skip("needs abidiff, from abigail-tools")
    headers = "--hd1", old.source / "lib/include", "--hd2", new.source / "lib/include"
    options = "--no-added-syms", "--fail-no-debug-info", "--no-default-suppression"
    done = subprocess.run(
        ["abidiff", *options, *headers, old.library, new.library], capture_output=True, text=True
    )
    return "" if done.returncode == 0 else f"exit {done.returncode}\n{done.stdout}{done.stderr}"


def nodes_by_symbol(build):
    listing = builds.text_from("nm", "--dynamic", "--defined-only", build.library)
    found = re.findall(r"^\w+ [^A] (\w+)(?:@@(\S+))?$", listing, re.M)
    return {symbol: node or FIRST_NODE for symbol, node in found}


def test_abidiff_finds_only_additions(release):
    changes = abidiff(release, builds.current_with_types())
    assert not changes, changes


def test_released_symbols_keep_their_node_and_new_ones_have_another(release):
    released, current = nodes_by_symbol(release), nodes_by_symbol(builds.current_with_types())
    assert released
    assert {name: node for name, node in current.items() if node in released.values()} == released
