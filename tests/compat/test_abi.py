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


def without_appended_members(current, released):
    """Cuts each C struct that starts with its own size back to the size that it was released with.

    Those may grow at their end. A suppression for that would hide their other changes too.
    """
    sized = r"<class-decl name='(\w+)' size-in-bits='(\d+)'.*\n.*\n *<var-decl name='struct_size'"
    member = r" *<data-member [^>]*layout-offset-in-bits='(\d+)'>\n.*\n *</data-member>\n"
    for name, bits in dict(re.findall(sized, released)).items():
        start = f"<class-decl name='{name}' size-in-bits='"
        for size, rest in set(re.findall(rf"{start}(\d+)(.*?</class-decl>)", current, re.S)):
            if int(size) > int(bits):
                kept = re.sub(
                    member, lambda m, end=int(bits): m[0] if int(m[1]) < end else "", rest
                )
                current = current.replace(start + size + rest, start + bits + kept)
    return current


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
    changes = abidiff(released, without_appended_members(current, released), folder)
    assert not changes, changes

    planted = re.sub(r"(name='ConsumerOptions' size-in-bits=')", r"\g<1>1", current)
    # A released member of a struct that may grow is moved, too.
    planted = re.sub(r"(bits=')\d+('>\n *<var-decl name='metadata_size')", r"\g<1>8\2", planted)
    changes = abidiff(released, without_appended_members(planted, released), folder)
    assert "ConsumerOptions" in changes and "metadata_size" in changes


def test_released_symbols_keep_their_node_and_new_ones_have_another(release):
    released, current = nodes_by_symbol(release), nodes_by_symbol(builds.current_with_types())
    assert released
    assert {name: node for name, node in current.items() if node in released.values()} == released
