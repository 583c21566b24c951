"""The C API, and what the library exports."""

import re
import subprocess

import pytest

from support import machine

PROGRAM = machine.BUILD / "tests/library/c-api-test"
LIBRARY = machine.BUILD / "lib/libcudaring.so"
HEADERS = machine.ROOT / "lib/include/cudaring"


def output_of(*command):
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("case", output_of(PROGRAM).split())
def test(case, address, spawn):
    assert "passed" in spawn([PROGRAM, case, address]).succeeds()


@pytest.mark.toolchain
def test_only_the_public_api_is_exported():
    listing = output_of("nm", "-D", "--defined-only", "--demangle", LIBRARY)
    symbols = re.findall(r"^\w+ \w (.+)", listing, re.M)
    c_functions = set(
        re.findall(
            r"^\w.* (cudaring_\w+)\(",
            "".join(path.read_text() for path in HEADERS.glob("*.h")),
            re.M,
        )
    )
    assert {symbol for symbol in symbols if symbol.startswith("cudaring_")} == c_functions

    declared = set(re.findall(r"\w+", "".join(path.read_text() for path in HEADERS.glob("*.hpp"))))
    for symbol in set(symbols) - c_functions:
        name = re.match(r"(?:[a-z ]+ for )?cudaring::([\w:~]+)", symbol)
        assert name and set(re.findall(r"\w+", name[1])) <= declared - {"Impl"}, symbol


@pytest.mark.toolchain
def test_the_soname_is_versioned_and_neither_gstreamer_nor_cuda_is_linked():
    dynamic = output_of("readelf", "--dynamic", LIBRARY)
    assert "[libcudaring.so.2]" in dynamic
    assert not re.findall(r"NEEDED.*\[lib(?:gst|glib|gobject|cuda)", dynamic)
