"""A pipeline that fails is a failure to its consumers too, and never a clean end."""

import os
import signal

import pytest

from support import built
from support import launch as gst
from support.processes import wait_until

cudaring = built.package()

FRAMES = "videotestsrc num-buffers=100 ! video/x-raw,width=16,height=16"
FAILING = f"{FRAMES} ! identity name=culprit error-after=10"


def sink(address, kind="cudaringsink"):
    return f"{kind} address={address} wait-for-consumers=1 sync=false"


def read_all(address, kind=cudaring.Consumer):
    """How many frames or packets a lossless consumer gets, and its error or None."""
    count = 0
    with kind(address, delivery="lossless", connection_timeout=60) as ring:
        try:
            for _ in ring:
                count += 1
        except cudaring.ProducerLostError as error:
            return count, str(error)
    return count, None


@pytest.mark.parametrize(
    ("element", "kind"),
    [("cudaringsink", cudaring.Consumer), ("cudaringpacketsink", cudaring.PacketConsumer)],
)
def test_an_error_upstream_follows_the_last_frame(launch, address, element, kind):
    launch(f"{FAILING} ! {sink(address, element)}")
    count, error = read_all(address, kind)
    assert count == 9 and "its pipeline failed: culprit: Failed after iterations" in error


def test_the_error_crosses_a_relay(launch, address, folder):
    source = gst.source(f"{folder}/first", "delivery=lossless")
    launch(f"{source} ! {sink(address)}").wait_for("Setting pipeline to PLAYING")
    launch(f"{FAILING} ! {sink(f'{folder}/first')}")
    assert "culprit: Failed after iterations" in read_all(address)[1]


@pytest.mark.parametrize("content", [None, b"no video" * 1000], ids=["missing", "garbage"])
def test_a_file_that_cannot_be_read_is_the_consumers_error(launch, address, folder, content):
    # The pipeline stands still while it opens the pipe, so the consumer has time to join.
    path = folder / "clip.mp4"
    if content:
        path.write_bytes(content)
    os.mkfifo(folder / "pipe")
    gate = f"filesrc location={folder}/pipe ! fakesink"
    launch(f"filesrc location={path} ! decodebin ! {sink(address)} {gate}")
    with cudaring.Consumer(address, delivery="lossless", connection_timeout=60) as ring:
        wait_until(lambda: ring.stats().connected, "the consumer to join")
        with open(folder / "pipe", "w"), pytest.raises(cudaring.ProducerLostError) as failure:
            ring.receive(60)
    assert "its pipeline failed" in str(failure.value)
    assert content or str(path) in str(failure.value)


def test_a_stop_for_an_error_in_another_branch_is_no_clean_end(launch, address, folder):
    other = f"{gst.source(f'{folder}/other', 'delivery=lossless')} ! fakesink async=false"
    launch(f"videotestsrc is-live=true ! {sink(address)} {other}")
    with (
        cudaring.Producer(folder / "other", memory="host") as other,
        cudaring.Consumer(address, reconnect="never", connection_timeout=60) as ring,
    ):
        assert ring.receive(60) and other.wait_for_consumers(timeout=60)
        other.abort("no answer from rtsp://viewer:secret@camera/door?token=secret")
        with pytest.raises(cudaring.ProducerLostError, match=r"from rtsp://\.\.\.") as failure:
            all(ring)
    assert "secret" not in str(failure.value)


def test_a_pipeline_that_is_interrupted_still_ends_cleanly(launch, address):
    producer = launch(f"videotestsrc is-live=true ! {sink(address)}")
    with cudaring.Consumer(address, delivery="lossless", connection_timeout=60) as ring:
        assert ring.receive(60)
        producer.send(signal.SIGINT)
        with pytest.raises(cudaring.EndOfStream):
            while ring.receive(60):
                pass
