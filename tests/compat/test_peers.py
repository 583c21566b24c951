"""Released and current peers work together, in both directions."""

import json
import signal
import sys

import pytest

from compat import builds
from python.reports import report
from support import launch as gst

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])

PUBLISH = """
import sys, cudaring, numpy as np
with cudaring.Producer(sys.argv[1], memory=sys.argv[2]) as ring:
    ring.wait_for_consumers()
    for n in range(1, 41):
        ring.publish(np.full((8 * (1 + n // 20), 8), n, np.uint8), pts_ns=n, metadata=b"%d" % n)
    print("published")
    if sys.argv[3] == "fail":
        raise RuntimeError("the camera is gone")
"""

RECEIVE = """
import json, sys, cudaring
seen = []
with cudaring.Consumer(
    sys.argv[1], delivery=sys.argv[2], buffer_size=40, connection_timeout=None
) as ring:
    try:
        for frame in ring:
            seen.append([frame.sequence, frame.height, frame.pts_ns, frame.metadata.decode()])
        end = "clean"
    except cudaring.ProducerLostError:
        end = "lost"
print(json.dumps({"seen": seen, "end": end}))
"""

FRAMES = [[n, 8 * (1 + n // 20), n, str(n)] for n in range(1, 41)]


def python(spawn, build, source, *arguments):
    return spawn([sys.executable, "-c", source, *arguments], build.environment())


@each_memory
def test_elements_pass_every_frame_whole_and_with_no_copy(ends, spawn, address, backend):
    producing, consuming = (build.environment() for build in ends)
    sink = gst.sink(address, backend, "sync=false wait-for-consumers=1")
    line = f"cudaringtestsrc num-buffers=50 ! {gst.caps(backend)} ! {sink}"
    producer = spawn(gst.command(line), producing)
    line = f"{gst.source(address, 'delivery=lossless')} ! cudaringtestsink"
    counts = gst.checked(spawn(gst.command(line), consuming).succeeds())
    assert counts == {"frames": 50, "skipped": 0, "torn": 0, "unfinished": 0}
    assert gst.published(producer.succeeds()) == (50, 0)


def test_elements_pass_caps_tags_and_metas(ends, spawn, address):
    producing, consuming = (build.environment() for build in ends)
    line = (
        "videotestsrc num-buffers=3 ! video/x-raw,framerate=25/1 ! taginject tags=title=Door ! "
        f"timecodestamper ! {gst.sink(address, 'host', 'wait-for-consumers=1')}"
    )
    spawn(gst.command(line), producing)
    line = f"-v {gst.source(address, 'delivery=lossless')} ! fakesink silent=false"
    output = spawn(gst.command(line), consuming).succeeds()
    assert "framerate=(fraction)25/1" in output and "Door" in output
    assert output.count("GstVideoTimeCodeMeta") == 3


@each_memory
def test_python_passes_frames_times_and_metadata(ends, spawn, address, backend):
    producer = python(spawn, ends[0], PUBLISH, address, "host" if backend == "host" else "cuda", "")
    assert report(python(spawn, ends[1], RECEIVE, address, "lossless")) == {
        "seen": FRAMES,
        "end": "clean",
    }
    producer.succeeds()


def test_a_failed_producer_is_lost_after_its_last_frame(ends, spawn, address):
    python(spawn, ends[0], PUBLISH, address, "host", "fail")
    assert report(python(spawn, ends[1], RECEIVE, address, "lossless")) == {
        "seen": FRAMES,
        "end": "lost",
    }


def test_the_command_reads_the_other_ones_stats(ends, spawn, address):
    line = f"videotestsrc is-live=true ! {gst.sink(address, 'host')}"
    producer = spawn(gst.command(line), ends[0].environment())
    line = f"-v {gst.source(address, 'consumer-name=viewer')} ! fakesink silent=false"
    spawn(gst.command(line), ends[1].environment()).wait_for("chain")
    top = ends[1].command, "top", address, "--once", "--json", "--interval=0.01"
    [ring] = json.loads(builds.text_from(*top))["rings"]
    assert ring["frames"] > 0 and [peer["name"] for peer in ring["consumers"]] == ["viewer"]
    producer.send(signal.SIGINT)
    producer.succeeds()
