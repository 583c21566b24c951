"""A lossless consumer cannot stop a live stream."""

import signal

import pytest

from support import built
from support import launch as gst
from support.cameras import wait_for

LIVE = "videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=50/1"
ENDS = {
    "frames": ("cudaringsink memory=host", "cudaringsrc"),
    "packets": ("cudaringpacketsink max-bytes=20000", "cudaringpacketsrc"),
}


@pytest.fixture(autouse=True)
def needs_the_command():
    built.program("command/cudaring")


@pytest.mark.parametrize("kind", ENDS)
@pytest.mark.parametrize("sleep_us", [40_000, 1_500_000], ids=["slow", "stalled"])
def test_a_consumer_that_puts_a_live_stream_behind_is_dropped(launch, address, kind, sleep_us):
    sink, source = ENDS[kind]
    producer = launch(f"{LIVE} ! {sink} address={address} max-delay=0.5")
    reader = f"{source} address={address} delivery=lossless connection-timeout=0"
    consumer = launch(f"{reader} ! identity sleep-time={sleep_us} ! fakesink sync=false")
    assert "more than max-delay, 0.5 s, behind" in consumer.fails()
    assert not producer.ended


def test_a_consumer_that_was_frozen_meanwhile_learns_why_it_was_dropped(launch, address):
    launch(f"{LIVE} ! cudaringsink address={address} max-delay=0.2")
    reader = f"cudaringsrc address={address} delivery=lossless connection-timeout=0 ! fakesink"
    consumer = launch(reader, step="stop:consumer.took:1")
    frames = wait_for(address, lambda ring: ring["paced_ns"] and not ring["consumers"])["frames"]
    wait_for(address, lambda ring: ring["frames"] > frames + 9)
    consumer.send(signal.SIGCONT)
    assert "more than max-delay, 0.2 s, behind" in consumer.fails()


@pytest.mark.parametrize("case", ["no limit", "file", "relay of a file"])
def test_other_streams_wait_for_ever(launch, address, case):
    upstream, limit = (LIVE, 0) if case == "no limit" else (LIVE.replace("true", "false"), 0.1)
    if case == "relay of a file":
        launch(f"{upstream} ! {gst.sink(address + '1', 'host', 'sync=false')}")
        upstream = f"{gst.source(address + '1', 'delivery=lossless')} ! identity"
    launch(f"{upstream} ! {gst.sink(address, 'host', f'sync=false max-delay={limit}')}")
    consumer = launch(f"{gst.source(address, 'delivery=lossless')} ! fakesink sync=false")
    paced_ns = wait_for(address, lambda ring: ring["consumers"])["paced_ns"]
    consumer.send(signal.SIGSTOP)
    assert wait_for(address, lambda ring: ring["paced_ns"] > paced_ns + 1e9)["consumers"]
