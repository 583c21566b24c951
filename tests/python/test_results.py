"""Regions, the origin and the application's bytes, from one ring to the next."""

import contextlib
import math

import numpy as np
import pytest

from support import built
from support import launch as gst

cudaring = built.package()
Region = cudaring.Region

PICTURE = np.arange(240 * 320 * 3, dtype=np.uint8).reshape(240, 320, 3)
REGIONS = [Region("person", 40, 20, 100.5, 200, 0.75, 2**63), Region('é, "a"=(b);', 2, 4, 6, 8)]


def test_regions_arrive_exactly_beside_the_applications_bytes(producer, connect):
    consumer = connect()
    random = np.random.default_rng(1)
    most = [Region(f"class {n}", *random.uniform(0, 4000, 5).tolist(), n) for n in range(4096)]
    for regions in REGIONS, most, []:
        for metadata in b"", b'{"a": 1}', b"CRGS but mine":
            producer.publish(PICTURE, regions=regions, metadata=metadata)
            with consumer.receive(60) as frame:
                assert (frame.regions, frame.metadata) == (regions, metadata)


@pytest.mark.parametrize(
    ("regions", "error", "text"),
    [
        ([REGIONS[0], Region("a", math.nan, 0, 1, 1)], cudaring.InvalidArgumentError, "Region 1"),
        ([Region("a", 0, 0, -1, 1)], cudaring.InvalidArgumentError, "negative"),
        ([Region("a\n", 0, 0, 1, 1)], cudaring.InvalidArgumentError, "label"),
        ([REGIONS[0]] * 4097, cudaring.LimitError, "4096"),
        ([(0, 0, 1, 1)], TypeError, "Region"),
    ],
)
def test_a_bad_region_is_named_and_nothing_is_published(producer, regions, error, text):
    with pytest.raises(error, match=text):
        producer.publish(PICTURE, regions=regions)
    assert producer.stats().frames == 0


def test_a_frame_is_passed_on_with_all_but_what_is_given(producer, connect):
    consumer = connect(max_held=8)
    planes = [np.full((4, 6), 1, np.uint8), np.full((2, 3, 2), 2, np.uint8)]
    producer.publish(planes, "NV12", pts_ns=5, metadata=b"mine", regions=REGIONS)
    first = consumer.receive(60)
    for given, regions, metadata in [
        ({}, REGIONS, b"mine"),
        ({"regions": REGIONS[1:]}, REGIONS[1:], b"mine"),
        ({"regions": []}, [], b"mine"),
        ({"metadata": b""}, [], b""),
    ]:
        producer.publish(first, **given)
        frame = consumer.receive(60)
        assert (frame.regions, frame.metadata) == (regions, metadata)
        assert (frame.origin, frame.pts_ns, frame.caps) == ((first.stream_id, 1), 5, first.caps)
        assert all(map(np.array_equal, map(np.from_dlpack, frame.planes), planes))


@pytest.fixture
def relayed(launch, producer, address, folder):
    """Gives a consumer of what `producer` publishes, behind a relay through those elements."""
    with contextlib.ExitStack() as stack:

        def start(middle):
            sink = gst.sink(f"{folder}/relayed", "host", "sync=false wait-for-consumers=1")
            source = gst.source(address, "delivery=lossless")
            relay = launch(f"{source} ! {middle} ! {sink}")
            ring = cudaring.Consumer(
                folder / "relayed", delivery="lossless", connection_timeout=None
            )
            assert producer.wait_for_consumers(timeout=60)
            return relay, stack.enter_context(ring)

        yield start


def test_metadata_is_empty_unless_the_application_sent_bytes(producer, relayed):
    _, ring = relayed("timecodestamper")
    caps = "video/x-raw, format=RGB, width=320, height=240, framerate=25/1"
    for metadata in b"", b"mine", b"":
        producer.publish(PICTURE, caps=caps, metadata=metadata)
        assert ring.receive(60).metadata == metadata


def test_bytes_that_look_like_metadata_with_regions_stay_bytes(producer, connect):
    consumer = connect()
    producer.publish(PICTURE, regions=REGIONS)
    lookalike = consumer.receive(60)._carried
    producer.publish(PICTURE, metadata=lookalike)
    frame = consumer.receive(60)
    assert (frame.metadata, frame.regions) == (lookalike, [])


def test_a_frame_is_passed_on_with_the_fields_that_python_does_not_show(launch, address, folder):
    # The source gives each buffer an offset_end, and the last sink prints it.
    sink = gst.sink(address, "host", "wait-for-consumers=1")
    launch(f"videotestsrc num-buffers=1 ! video/x-raw,format=GRAY8 ! {sink}")
    source = gst.source(f"{folder}/out", "delivery=lossless")
    viewer = launch(f"-v {source} ! fakesink silent=false")
    with (
        cudaring.Consumer(address, connection_timeout=None) as ring,
        cudaring.Producer(folder / "out", memory="host") as out,
    ):
        assert out.wait_for_consumers(timeout=60)
        out.publish(ring.receive(60))
    assert "offset_end: 1," in viewer.succeeds()


def test_a_trackers_ids_reach_each_of_the_regions(producer, relayed):
    if not gst.has_element("ioutracker"):
        pytest.skip("needs ioutracker, from GStreamer 1.28")
    _, ring = relayed("ioutracker")
    tracks = set()
    for number in range(3):
        people = [Region("person", x + number, 10.5, 40, 80, 0.9) for x in (10, 200)]
        producer.publish(PICTURE, pts_ns=number * 10**8, regions=people)
        found = ring.receive(60).regions
        assert [region._replace(track_id=None) for region in found] == people
        tracks.add(tuple(region.track_id for region in found))
    [ids] = tracks
    assert None not in ids and len(set(ids)) == 2


def test_regions_that_nearly_coincide_keep_their_own_findings_behind_a_scaler(producer, relayed):
    _, ring = relayed("videoscale ! video/x-raw,width=160,height=120")
    crowd = [Region("person", 40 + n // 2 * 2, 20, 60, 80, 1 / 2**n, n) for n in range(6)]
    producer.publish(PICTURE, regions=crowd)
    found = ring.receive(60).regions
    assert sorted((region.x, region.track_id, region.confidence) for region in found) == [
        (region.x / 2, region.track_id, region.confidence) for region in crowd
    ]


def test_more_labels_than_gstreamer_may_keep_survive_a_scaler(producer, relayed):
    relay, ring = relayed("videoscale ! video/x-raw,width=160,height=120")
    for number in range(12):  # Labels of 1.2 MB in all.
        labels = [f"{number}-{n}".ljust(1000) for n in range(100)] + ["cudaring-label-0"]
        producer.publish(PICTURE, regions=[Region(label, 2, 4, 6, 8) for label in labels])
        assert sorted(region.label for region in ring.receive(60).regions) == sorted(labels)
    assert relay.wait_for("Too many different labels")


@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize(
    "metadata", [b'{"boxes": []}', bytes(range(250)) * 4000], ids=["json", "MB"]
)
def test_results_survive_a_relay_of_elements(producer, relayed, scale, metadata):
    middle = "identity" if scale == 1 else "videoscale ! video/x-raw,width=160,height=120"
    relay, ring = relayed(middle)
    for regions in None, REGIONS:
        producer.publish(PICTURE, metadata=metadata, regions=regions)
    producer.finish()
    frames = list(ring)
    assert "WARNING" not in relay.succeeds()
    assert all(frame.metadata == metadata for frame in frames)
    assert [frame.origin for frame in frames] == [(producer.stats().stream_id, n) for n in (1, 2)]
    assert frames[0].regions == [] and (scale != 1 or frames[1].regions == REGIONS)
    for got, sent in zip(sorted(frames[1].regions), REGIONS, strict=True):
        assert (got.label, got.confidence, got.track_id) == (sent.label, *sent[5:])
        assert got[1:5] == pytest.approx([scale * number for number in sent[1:5]], abs=1)


def test_join_last_shows_a_stalled_camera(launch, producer, address, folder):
    producer.publish(PICTURE // 2)
    producer.publish(PICTURE, regions=REGIONS)
    with cudaring.Consumer(address, join="last") as ring:
        frame = ring.receive(60)
        assert frame.regions == REGIONS and np.array_equal(frame, PICTURE)
    source = gst.source(address, "join=last num-buffers=1")
    launch(f"{source} ! filesink sync=true location={folder}/snapshot").succeeds()
    assert (folder / "snapshot").read_bytes() == PICTURE.tobytes()
