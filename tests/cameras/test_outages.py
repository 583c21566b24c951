"""The server's benchmark, cut short. Nothing here depends on speed."""

import pytest

from support import built, numbered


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


def test_the_benchmark_counts_each_picture_once_and_times_it_by_its_own_number(site, monkeypatch):
    from benchmarks.server import latency, load, senders

    small = numbered.encode(count=senders.PICTURES, rate=senders.FPS)
    monkeypatch.setattr(senders, "stream", lambda: small)
    times = latency.Trials(site, gpu=False, pictures=10).served(small)
    assert len(times) == 10 and all(0 < one < 4000 for one in times)  # The numbers repeat in 4 s.
    counted = load.run(site, gpu=False, count=2, seconds=1)
    assert 0 < counted.rows <= counted.packets and 40 < counted.packets + counted.lost_packets < 80
