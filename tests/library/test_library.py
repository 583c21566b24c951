"""Runs each case of the library's C++ suite in a process of its own."""

import functools
import subprocess
from xml.etree import ElementTree

import pytest

from support import machine

PROGRAM = machine.BUILD / "tests/library/library-tests"
SKIPPED = 77  # The exit status of skip() in support/backend.hpp.

# By doctest suite. Both ends are in one process here, which sync-mode=event does not allow.
BACKENDS = {"backends": ("host", "timeline", "stream"), "gpu": ("timeline",)}


@functools.cache
def cases():
    listing = subprocess.check_output([PROGRAM, "--list-test-cases", "--reporters=xml"])
    return [
        (case.attrib["name"], backend)
        for case in ElementTree.fromstring(listing).iter("TestCase")
        for backend in BACKENDS.get(case.get("testsuite"), ("host",))
    ]


@pytest.mark.parametrize(("name", "backend"), cases())
def test(name, backend, spawn):
    env = machine.environment() | {"CUDARING_TEST_BACKEND": backend}
    process = spawn([PROGRAM, "--test-case=" + name.replace(",", "\\,")], env)
    if process.wait() == SKIPPED:
        pytest.skip(process.wait_for("skipped: "))
    assert " 1 passed" in process.succeeds()


def check_that_it_fails_without(protection, name, backend, spawn):
    settings = {"CUDARING_TEST_BACKEND": backend, "CUDARING_TEST_REMOVE": protection}
    output = spawn([PROGRAM, "--test-case=" + name], machine.environment() | settings).fails()
    assert "ERROR: CHECK" in output and "FATAL" not in output


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "protection"),
    [
        ("a batcher releases a slot only after the kernel has read it", "batch-release"),
        ("to_tensor releases a slot only after the kernel has read it", "ordered-release"),
        ("a batch is not written again while work on it is pending", "batch-reuse"),
        ("a batch in the caller's tensor is published before the next is made", "out-copy"),
        ("a clone is passed on with what has been drawn on it so far", "clone-writes"),
    ],
)
def test_a_frame_or_batch_tears_once_its_protection_is_taken_out(name, protection, spawn):
    check_that_it_fails_without(protection, name, "timeline", spawn)


@pytest.mark.parametrize(
    ("name", "protection"),
    [
        ("packets that are kept stay whole while a fast stream goes on", "segment-readers"),
        ("a segment's old records do not pass for new ones", "segment-end"),
    ],
)
def test_a_packet_tears_once_its_protection_is_taken_out(name, protection, spawn):
    check_that_it_fails_without(protection, name, "host", spawn)
