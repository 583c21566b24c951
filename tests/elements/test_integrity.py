"""Frames go from one gst-launch-1.0 process to several others, whole and with no copy."""

import pytest

from support import launch as gst

# 6 ms outlasts a time slice of the GPU. With less, frames stay whole even with no sync at all.
# So they do if other tests lengthen the round of slices, which is why these have the GPU alone.
WORK = "work=6000"


def consumers_of(launch, address, count, source="", sink="", **probes):
    line = f"{gst.source(address, 'delivery=lossless ' + source)} ! cudaringtestsink {sink}"
    return [launch(line, **probes) for _ in range(count)]


def producer_of(
    launch, address, backend, frames, consumers, source="", size="width=320,height=240"
):
    sink = gst.sink(address, backend, f"sync=false wait-for-consumers={consumers}")
    return launch(
        f"cudaringtestsrc num-buffers={frames} {source} ! {gst.caps(backend, size)} ! {sink}"
    )


def assert_all_arrive(producer, consumers, frames):
    whole = {"frames": frames, "skipped": 0, "torn": 0, "unfinished": 0}
    for consumer in consumers:
        assert gst.checked(consumer.succeeds(timeout=300)) == whole
    assert gst.published(producer.succeeds()) == (frames, 0)


def test_decoded_video_reaches_three_consumers_as_in_one_process(
    launch, address, backend, h264_clip
):
    if backend == "host":
        if not gst.has_element("avdec_h264"):
            pytest.skip("needs avdec_h264")
        decode, branches = "avdec_h264", ["identity", "videoscale ! video/x-raw,width=640"]
    else:
        decode = "nvh264dec"
        to_rgba = f"cudaconvert ! '{gst.CUDA},format=RGBA'"
        branches = ["cudadownload ! video/x-raw", f"{to_rgba} ! cudadownload ! video/x-raw"]
    branches.append("videoconvert ! video/x-raw,format=Y444")
    decoded = f"filesrc location={h264_clip} ! h264parse ! {decode}"

    source = gst.source(address, "delivery=lossless")
    consumers = [launch(f"{source} ! {branch} ! checksumsink sync=false") for branch in branches]
    producer = launch(
        f"{decoded} ! {gst.sink(address, backend, 'wait-for-consumers=3 sync=false')}"
    )
    references = [launch(f"{decoded} ! {branch} ! checksumsink sync=false") for branch in branches]

    for consumer, reference in zip(consumers, references, strict=True):
        expected = gst.checksums(reference.succeeds())
        assert len(set(expected)) == 120
        assert gst.checksums(consumer.succeeds()) == expected
    assert gst.published(producer.succeeds()) == (120, 0)


def test_a_long_run_reaches_four_consumers_whole(launch, address, backend):
    # A producer that synchronizes has to wait for a turn on the GPU with each frame.
    frames = 5_000 if backend in ("host", "stream") else 100_000
    # Deep queues, so that each turn that a process gets on the GPU covers many frames.
    consumers = consumers_of(
        launch, address, 4, "buffer-size=48 max-held=48 io-mode=import", "pending-checks=40"
    )
    size = "width=64,height=48" if backend == "host" else "width=640,height=360"
    assert_all_arrive(
        producer_of(launch, address, backend, frames, 4, size=size), consumers, frames
    )


@pytest.mark.alone
def test_frames_are_whole_with_work_before_each_write(launch, address, backend):
    frames = 30 if backend == "host" else 500
    consumers = consumers_of(launch, address, 4)
    assert_all_arrive(producer_of(launch, address, backend, frames, 4, WORK), consumers, frames)


@pytest.mark.alone
def test_frames_are_whole_with_work_before_each_read(launch, address, backend):
    frames = 30 if backend == "host" else 500
    consumers = consumers_of(launch, address, 4, sink=f"{WORK} pending-checks=16")
    assert_all_arrive(producer_of(launch, address, backend, frames, 4), consumers, frames)


def assert_sees_a_torn_frame(consumer):
    output = consumer.fails()
    assert "is torn" in output
    assert gst.checked(output)["torn"] == 1


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline", "event"])
def test_frames_tear_with_the_wait_taken_out(launch, address, backend):
    [consumer] = consumers_of(launch, address, 1, remove="wait")
    producer_of(launch, address, backend, 500, 1, WORK)
    assert_sees_a_torn_frame(consumer)


@pytest.mark.alone
def test_frames_tear_with_the_release_signalled_early(launch, address, gpu_backend):
    [consumer] = consumers_of(
        launch, address, 1, sink=f"{WORK} pending-checks=16", remove="ordered-release"
    )
    producer_of(launch, address, gpu_backend, 500, 1)
    assert_sees_a_torn_frame(consumer)


def test_the_test_sink_fails_on_other_pixels(launch, address, backend):
    [consumer] = consumers_of(launch, address, 1)
    launch(f"videotestsrc num-buffers=3 ! {gst.sink(address, backend, 'wait-for-consumers=1')}")
    assert_sees_a_torn_frame(consumer)


def test_a_slow_lossy_consumer_skips_frames_and_holds_nobody_up(launch, address, backend):
    [recorder] = consumers_of(launch, address, 1)
    slow = launch(f"{gst.source(address)} ! identity sleep-time=200000 ! cudaringtestsink")
    assert_all_arrive(producer_of(launch, address, backend, 300, 2), [recorder], 300)
    counts = gst.checked(slow.succeeds())
    assert 3 <= counts["frames"] < 300
    assert counts["torn"] == 0
