"""The server's benchmark, cut short. Nothing here depends on speed."""

import pytest

from support import built


@pytest.fixture
def site():
    built.package()
    from benchmarks.server.site import Site

    with Site() as result:
        yield result


def test_outages_leak_nothing_and_cost_the_other_cameras_no_picture(site, monkeypatch):
    from benchmarks.server import outages

    monkeypatch.setitem(outages.SLACK, "resident MiB", 16)  # The heap is still warming up.
    _, *others = outages.measure(site, 24)  # The first is a time.
    assert len(others) == 4 and [verdict for verdict in others if not verdict.met] == []


def test_a_server_is_compared_with_decoding_alone(site):
    built.program("tests/benchmarks/decode")
    from benchmarks.server import decoding

    cameras, in_cpp, in_python = decoding.measure(site, gpu=False, repeats=1, seconds=0.5)
    assert " of " in cameras.measured
    assert " more than " in in_cpp.measured and " more than " in in_python.measured
