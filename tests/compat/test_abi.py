"""The library's symbols and types only grow."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from compat import builds

pytestmark = pytest.mark.toolchain

#: The node of lib/exports.map that has the symbols of the first release, which had no nodes.
FIRST_NODE = "CUDARING_0.1"


@functools.cache
def abi_of(build):
    """The exported functions and the types that they reach, as libabigail's XML."""
    if not shutil.which("abidiff"):
        pytest.skip("needs abidiff, from abigail-tools")
    xml = builds.text_from("abidw", build.library)
    # abidiff does not compare the types of a symbol that has gained a version.
    return re.sub(f"@@{FIRST_NODE}| version='{FIRST_NODE}' is-default-version='yes'", "", xml)


def abidiff(old, new, folder):
    """What changed for a user of the public headers, other than additions. Empty if nothing."""
    (folder / "old").write_text(old)
    (folder / "new").write_text(new)
    suppressions = Path(__file__).with_name("private_types.abignore")
    words = "abidiff", "--no-added-syms", "--suppressions", suppressions, "old", "new"
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    return "" if done.returncode == 0 else f"exit {done.returncode}\n{done.stdout}{done.stderr}"


def nodes_by_symbol(build):
    listing = builds.text_from("nm", "--dynamic", "--defined-only", build.library)
    found = re.findall(r"^\w+ [^A] (\w+)(?:@@(\S+))?$", listing, re.M)
    return {symbol: node or FIRST_NODE for symbol, node in found}


def test_abidiff_finds_only_additions(release, folder):
    released, current = abi_of(release), abi_of(builds.current_with_types())
    changes = abidiff(released, current, folder)
    assert not changes, changes

    planted = re.sub(r"(name='ConsumerOptions' size-in-bits=')", r"\g<1>1", current)
    assert "ConsumerOptions" in abidiff(released, planted, folder)


def test_released_symbols_keep_their_node_and_new_ones_have_another(release):
    released, current = nodes_by_symbol(release), nodes_by_symbol(builds.current_with_types())
    assert released
    assert {name: node for name, node in current.items() if node in released.values()} == released
