"""What a launch line does when its peer dies, freezes, restarts or is the wrong one."""

import re
import signal
import socket
import subprocess

import pytest

from support import launch as gst

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])


def camera(launch, address, backend, source="", size="width=320,height=240", sink="", **probes):
    frames = f"cudaringtestsrc is-live=true {source} ! {gst.caps(backend, size)}"
    return launch(f"{frames} ! {gst.sink(address, backend, sink)}", **probes)


def viewer(launch, address, source=""):
    """It prints a line for each frame."""
    return launch(f"-v {gst.source(address, source)} ! identity silent=false ! cudaringtestsink")


@each_memory
def test_a_consumer_rides_out_a_killed_producer_and_a_new_format(launch, address, backend):
    consumer = viewer(launch, address)
    first = camera(launch, address, backend)
    consumer.wait_for("chain", 3)
    first.kill()
    consumer.wait_for("WARNING: from element")
    camera(
        launch,
        address,
        backend,
        "num-buffers=20",
        "format=RGBA,width=66,height=33",
        "wait-for-consumers=1",
    )

    output = consumer.succeeds()
    assert f"Lost the producer at {address}" in output
    assert "format=(string)RGBA" in output
    assert gst.checked(output)["torn"] == 0
    frames = [line for line in consumer.lines if "last-message = chain" in line]
    times = [line.split("pts: ")[1].split(",")[0] for line in frames]
    assert times == sorted(set(times))
    assert all("discont" in line for line in frames if " offset: 0," in line)


@each_memory
def test_a_lossless_consumer_fails_when_its_producer_is_killed(launch, address, backend):
    consumer = viewer(launch, address, "delivery=lossless")
    producer = camera(launch, address, backend)
    consumer.wait_for("chain")
    producer.kill()
    assert "Set reconnect=on-loss" in consumer.fails()


@each_memory
def test_reconnect_always_outlasts_a_clean_end(launch, address, backend):
    consumer = viewer(launch, address, "delivery=lossless reconnect=always num-buffers=10")
    for _ in range(2):
        frames = f"cudaringtestsrc num-buffers=5 ! {gst.caps(backend)}"
        launch(f"{frames} ! {gst.sink(address, backend, 'wait-for-consumers=1')}").succeeds()
    assert gst.checked(consumer.succeeds())["frames"] == 10


@pytest.mark.parametrize("backend", ["timeline"])
def test_a_producer_killed_with_gpu_work_pending_leaves_no_stream_waiting(launch, address, backend):
    consumer = viewer(launch, address)
    slow = "width=320,height=240,framerate=1/4"  # Each frame is pending for three seconds of four.
    producer = camera(launch, address, backend, "work=3000000", slow, "wait-for-consumers=1")
    consumer.wait_for("chain", 2)
    producer.kill()
    assert "(PTS " in consumer.wait_for("Unfinished frames")
    consumer.send(signal.SIGINT)
    counts = gst.checked(consumer.succeeds())
    assert (counts["torn"], counts["unfinished"]) == (0, 1)


@each_memory
def test_a_producer_warns_and_goes_on_when_the_consumer_that_paced_it_dies(
    launch, address, backend
):
    consumer = viewer(launch, address, "delivery=lossless consumer-name=recorder")
    frames = f"cudaringtestsrc num-buffers=3000 ! {gst.caps(backend, 'width=64,height=48')}"
    producer = launch(f"{frames} ! {gst.sink(address, backend, 'wait-for-consumers=1 sync=false')}")
    consumer.wait_for("chain")
    consumer.kill()
    assert '"recorder"' in producer.wait_for("was lossless and died")
    assert gst.published(producer.succeeds())[0] == 3000


@pytest.mark.parametrize("frozen", ["producer", "consumer"])
@each_memory
def test_either_side_stops_while_the_other_is_frozen(launch, address, backend, frozen):
    sides = {
        "consumer": viewer(launch, address, "delivery=lossless"),
        "producer": camera(launch, address, backend),
    }
    sides["consumer"].wait_for("chain")
    sides.pop(frozen).send(signal.SIGSTOP)
    [other] = sides.values()
    other.send(signal.SIGINT)
    other.succeeds(timeout=10)


@each_memory
def test_a_live_producers_address_is_refused(launch, address, backend):
    consumer = viewer(launch, address)
    camera(launch, address, backend)
    consumer.wait_for("chain")
    assert "another producer is live there" in camera(launch, address, backend).fails()
    seen = len(consumer.lines)
    consumer.wait_for("chain", seen + 3)


@each_memory
def test_another_programs_socket_is_named_by_both_elements(launch, address, backend):
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as other:
        other.bind(address)
        other.listen()
        assert "nvcodec" in viewer(launch, address).fails()
        assert "nvcodec" in camera(launch, address, backend).fails()


@pytest.mark.parametrize("offset", [100, -5])
def test_a_time_namespace_does_not_change_the_frames_spacing(launch, spawn, address, offset):
    unshare = ["unshare", "--time", f"--monotonic={offset}", "--fork", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a time namespace here")
    camera(launch, address, "host", size="width=16,height=16,framerate=50/1")
    line = f"-v {gst.source(address, 'num-buffers=26')} ! fakesink silent=false"
    output = spawn([*unshare, *gst.command(line)], gst.environment()).succeeds()
    times = [float(seconds) for seconds in re.findall(r"pts: 0:00:([\d.]+)", output)]
    assert len(times) == 26 and times[-1] - times[0] > 0.25 and times[0] < 30
