"""Consumers that want only some frames, and producers that make only those."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from support import built
from support import launch as gst
from support.processes import PATIENCE, wait_until

cudaring = built.package()
PICTURE = np.zeros((4, 4), np.uint8)


def test_max_fps_spaces_a_files_frames_by_their_position(launch, address, folder):
    video = (
        "videotestsrc num-buffers=100 ! video/x-raw,format=GRAY8,width=4,height=4,framerate=25/1"
    )
    launch(f"{video} ! {gst.sink(address, 'host', 'wait-for-consumers=2 sync=false')}")
    source = gst.source(address, "delivery=lossless max-fps=5 keyframes-only=true")
    element = launch(f"{source} ! filesink location={folder}/frames")
    with cudaring.Consumer(address, delivery="lossless", max_fps=1, connection_timeout=0) as ring:
        assert [frame.stream_time_ns for frame in ring] == [n * 10**9 for n in range(4)]
    element.succeeds()
    assert (folder / "frames").stat().st_size == 20 * 16


@pytest.mark.parametrize("relay", ["element", "publish"])
def test_max_fps_spaces_a_relayed_file_by_its_position(launch, address, relay):
    video = "videotestsrc num-buffers=50 ! video/x-raw,format=GRAY8,width=4,height=4,framerate=25/1"
    options, first = "wait-for-consumers=1 sync=false", f"{address}-first"
    launch(f"{video} ! {gst.sink(first, 'host', options)}")
    lossless = {"delivery": "lossless", "connection_timeout": 0}

    def republish():
        with cudaring.Producer(address, memory="host") as producer:
            producer.wait_for_consumers(1)
            with cudaring.Consumer(first, **lossless) as source:
                for frame in source:
                    producer.publish(frame)
            producer.finish()

    with ThreadPoolExecutor() as threads, cudaring.Consumer(address, max_fps=2, **lossless) as ring:
        if relay == "publish":
            threads.submit(republish)
        else:
            launch(
                f"{gst.source(first, 'delivery=lossless')} ! {gst.sink(address, 'host', options)}"
            )
        times = [frame.stream_time_ns // 10**6 for frame in ring]
    assert times == [0, 520, 1000, 1520]


def test_consumers_and_batchers_take_the_same_max_fps(address):
    for make in partial(cudaring.Consumer, address), partial(cudaring.Batcher, [address], (8, 8)):
        for max_fps in None, 0, 2, np.float32(0.5):
            make(max_fps=max_fps).close()
        with pytest.raises(TypeError, match="max_fps has to be a number, not str"):
            make(max_fps="2")


@pytest.mark.parametrize("max_fps", [-1, float("nan")])
def test_an_impossible_max_fps_is_named(address, max_fps):
    with pytest.raises(cudaring.InvalidArgumentError, match="max-fps is"):
        cudaring.Consumer(address, max_fps=max_fps)


def test_a_stopped_consumer_is_frozen_and_one_that_does_not_read_is_not(launch, address):
    with (
        cudaring.Producer(address, memory="host", on_demand=True) as producer,
        cudaring.Consumer(address, keyframes_only=True) as idle,
    ):
        frozen = launch(f"{gst.source(address)} ! fakesink")
        assert producer.wait_for_consumers(2, PATIENCE) and producer.demand == "all"
        frozen.send(signal.SIGSTOP)
        for number in range(3):
            producer.publish(PICTURE, keyframe=number == 1, stream_time_ns=time.monotonic_ns())

        def frozen_ones():
            return [peer for peer in producer.stats().consumers if peer.frozen]

        [stuck] = wait_until(frozen_ones, "one to count as frozen")
        assert stuck.name.startswith("gst-launch") and stuck.lag == 1
        assert idle.receive(0).sequence == 2 and idle.receive(0) is None

        frozen.send(signal.SIGCONT)
        wait_until(lambda: not frozen_ones(), "it to run again")
