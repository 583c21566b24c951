"""What `cudaring view` sends for a camera, read with no browser."""

import itertools
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import built, cameras, clips, marker, numbered
from support.processes import wait_until
from support.scripted_camera import Script


def looping(scripted, stream):
    return scripted(Script(stream, loops=True)).uri


@pytest.fixture
def stand_in(folder):
    """A camera's rings of frames and of H.264, for a test to publish in."""
    cudaring = built.package()
    with (
        cudaring.Producer(folder / "door", memory="host") as frames,
        cudaring.PacketProducer(folder / "door.video", caps="video/x-h264", history=15) as video,
    ):
        frames.report_source("live")
        yield frames, video


def bytes_of(picture):
    return b"".join(b"\0\0\0\1" + unit for unit in picture.units)


def numbers_of(pictures, folder):
    (file := folder / "seen.h264").write_bytes(b"".join(picture["data"] for picture in pictures))
    return numbered.numbers_in(file)


def test_cameras_are_sent_as_their_packets_and_nothing_is_decoded(scripted, serve, view, folder):
    codecs = {"h264": "avc1.64000b", "h265": "hev1.1.6.L30.90", "jpeg": "jpeg"}
    serve(**{codec: looping(scripted, numbered.encode(codec, count=20)) for codec in codecs})
    page = view()
    with page.watch() as viewer:
        for name, codec in codecs.items():
            viewer.picture(tile=name, codec=codec)
        viewer.tiles(lambda tiles: all(tile["rate"] for tile in tiles.values()))
        assert [cameras.stats(folder / name)["consumers"] for name in codecs] == [[]] * 3

    with page.watch(only="h265", lacks=codecs["h265"]) as viewer:
        first = viewer.picture()
        assert (first["tile"], first["codec"], first["data"][:2]) == ("h265", "jpeg", b"\xff\xd8")


def test_a_raw_camera_is_sent_as_jpeg(serve, view, folder):
    serve(usb=clips.make(folder / "raw.y4m", f"{numbered.source()} -frames 10 -pix_fmt yuv420p"))
    with view().watch() as viewer:
        viewer.picture(tile="usb", codec="jpeg")


def test_jpeg_stands_in_while_the_last_keyframe_is_too_old_to_start_at(stand_in, view):
    frames, video = stand_in
    keyframe, delta = map(bytes_of, numbered.encode(count=20).pictures[:2])
    frames.publish(frames.acquire("RGB", 64, 48))
    video.publish(keyframe, True, capture_time_ns=time.monotonic_ns() - 16 * 10**9)
    video.publish(delta, False)
    with view().watch() as viewer:
        assert viewer.picture()["codec"] == "jpeg"
        video.publish(keyframe, True)
        assert viewer.picture()["codec"].startswith("avc1")
        wait_until(lambda: not frames.stats().consumers, "the encoder to leave")


def test_the_sps_rules_out_b_frames_unless_there_are_some(scripted, serve, view, folder):
    vague = numbered.encode(options=numbered.UNUSED_B_FRAMES, count=20)
    vague = vague.with_sps(numbered.without_vui)
    reordered = numbered.encode(options="bframes=2", count=20)
    serve(vague=looping(scripted, vague), reordered=looping(scripted, reordered))
    page = view()

    def declared_reordering(keyframe):
        (file := folder / "keyframe.h264").write_bytes(keyframe["data"])
        trace = clips.decode(file, "-v info -c copy -bsf trace_headers -f null")[1]
        return int(re.search(r"max_num_reorder_frames .* = (\d+)", trace)[1])

    with page.watch(only="vague") as viewer:
        assert declared_reordering(viewer.picture()) == 0
    with page.watch(only="reordered") as viewer:
        pictures = [viewer.picture() for _ in range(20)]
    last_start = [picture for picture in pictures if picture["restarts"]][-1]
    assert declared_reordering(last_start) > 0


def read_until_resumed(viewer):
    pictures = [viewer.picture(), viewer.picture()]
    while not pictures[-1]["restarts"]:
        pictures.append(viewer.picture())
    return [*pictures, viewer.picture()]


def test_a_slow_viewer_resumes_at_a_keyframe_and_costs_another_nothing(stand_in, view):
    (_, video), page = stand_in, view()
    pictures = itertools.cycle(numbered.encode(count=20).pictures)
    filler = b"\0\0\1\x0c" + b"\xff" * 200_000 + b"\x80"  # So that the connection fills up.

    def publish():
        picture = next(pictures)
        video.publish(bytes_of(picture) + filler, picture.keyframe)
        return quick.picture()

    with page.watch() as slow, page.watch() as quick, ThreadPoolExecutor() as threads:
        video.wait_for_consumers(2)
        sent = [publish() for _ in range(75)]
        time.sleep(1.2)  # They are stale after a second.
        assert [picture["restarts"] for picture in sent] == [True] + [False] * 74

        resuming = threads.submit(read_until_resumed, slow)
        while not resuming.done():
            sent.append(publish())
    got = resuming.result()
    times = [picture["time_us"] for picture in sent]
    places = [times.index(picture["time_us"]) for picture in got]
    assert places[-1] - len(got) > 10
    for before, place, picture in zip(places, places[1:], got[1:], strict=False):
        assert place == before + 1 or (picture["keyframe"] and picture["restarts"])


def test_a_model_at_a_fifth_of_the_rate_is_held_and_a_frozen_one_stops_nothing(
    scripted, serve, view, folder
):
    serve("--max-delay=0", door=looping(scripted, numbered.encode(count=20)))
    page = view("--latency=3")
    with marker.marking(folder / "door", every=5) as is_running, page.watch() as viewer:

        def boxes_of(picture):
            return [box for model in picture["models"] for box in model["boxes"]]

        viewer.picture(boxes_of)
        pictures = [viewer.picture(keyframe=True), *(viewer.picture() for _ in range(14))]
        columns = [marker.column_at(boxes_of(picture)[0][0]) for picture in pictures]
        assert columns == [n // 5 * 5 % marker.COLUMNS for n in numbers_of(pictures, folder)]

        is_running.clear()
        viewer.picture(lambda picture: not boxes_of(picture))
        is_running.set()
        viewer.picture(boxes_of)


def test_a_model_that_is_later_than_the_latency_is_named(scripted, serve, view, folder):
    serve("--max-delay=0", door=looping(scripted, numbered.encode(count=20)))
    with marker.marking(folder / "door", delay=0.4), view("--latency=0.1").watch() as viewer:
        note = viewer.tiles(lambda tiles: tiles["door"]["note"])["door"]["note"]
    assert note.startswith("marks's boxes come ") and "--latency" in note
