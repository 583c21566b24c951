"""Frames from a camera's history."""

import concurrent.futures
import dataclasses
import datetime
import itertools
import re
import signal
import sys
import time
import zlib

import numpy as np
import pytest

from support import built, machine, numbered
from support.cameras import wait_for
from support.numbered import encode, number_of
from support.processes import PATIENCE, ring_descriptors, thread_names, wait_until
from support.scripted_camera import Script

cudaring = built.package()

PATIENT = {"timeout": 600, "history": 600, "max_delay": 0}
SECOND = 10**9


def seen(frame):
    """Its capture time, a checksum of its planes, and whether it was a keyframe."""
    planes = (np.from_dlpack(plane, device="cpu").tobytes() for plane in frame.planes)
    return frame.capture_time_ns, zlib.crc32(b"".join(planes)), frame.keyframe


def read(address, count=None, **options):
    with cudaring.Consumer(address, connection_timeout=PATIENCE, **options) as ring:
        return [seen(frame) for frame in itertools.islice(ring, count)]


def with_two_sizes():
    small, large = encode(count=20), encode(count=20, size="320x192", options="bframes=2")
    later = (dataclasses.replace(one, number=one.number + 20) for one in large.pictures)
    return dataclasses.replace(small, pictures=(*small.pictures, *later))


def test_replays_late_joins_and_keyframes_are_bit_for_bit_those_of_a_full_decode(
    scripted, serve_keys, folder
):
    streams = {
        "b-frames": encode(count=40, options="bframes=3"),
        "open-gop": encode(count=40, options="bframes=2:open-gop=1"),
        "h265": encode("h265", "bframes=3:open-gop=1", count=40),
        "mjpeg": encode("jpeg", count=40),
        "sizes": with_two_sizes(),
        "intra-refresh": encode(count=40, options="intra-refresh=1"),
        "outage": encode(count=40, options="bframes=2"),
    }
    cameras = {
        name: scripted(Script(stream, loops=name != "outage"), waits=True)
        for name, stream in streams.items()
    }
    keys = {name: PATIENT | {"uri": camera.uri} for name, camera in cameras.items()}
    keys["outage"]["timeout"] = 0.5
    serve_keys(**keys)

    def check(name):
        door = folder / name
        with cudaring.Consumer(door, delivery="lossless") as ring:
            wait_for(door, lambda ring: ring["consumers"])
            cameras[name].may_play.set()
            full = [seen(frame) for frame in itertools.islice(ring, 60)]
        times = [time_ns for time_ns, _, _ in full]

        def window(first, last):
            return {"start_ns": times[first], "duration": (times[last] - times[first]) / SECOND}

        for first, last in (0, 59), (8, 9), (19, 45):
            assert read(door, **window(first, last)) == full[first:last], name
        assert read(door, 60, rewind=600) == full, name
        keyframes = [frame for frame in full[3:59] if frame[2]]
        assert read(door, keyframes_only=True, **window(3, 59)) == keyframes != [], name
        for index, error_ns in zip(range(7, 59, 4), itertools.cycle([0, 10**5, -(10**5)])):
            assert seen(cudaring.frame_at(door, times[index] + error_ns, PATIENCE)) == full[index]

        pictures = {frame[1:] for frame in full}
        wait_for(door, demand="nothing")
        for late in read(door, 3, keyframes_only=True):
            assert late[1:] in pictures and late[2], name
        assert {late[1:] for late in read(door, 12, delivery="lossless")} <= pictures, name

    with concurrent.futures.ThreadPoolExecutor(len(cameras)) as pool:
        list(pool.map(check, cameras))


def test_intra_refresh_is_exact_wherever_its_frame_numbers_wrap(scripted, serve_keys, folder):
    """They wrap every 16 pictures, so every second cycle starts at frame_num 0."""
    stream = encode(count=60, gop=8, options="intra-refresh=1")
    camera = scripted(Script(stream, send_time=lambda due: due / 2), waits=True)
    serve_keys(door=PATIENT | {"uri": camera.uri})
    with cudaring.Consumer(folder / "door", delivery="lossless") as ring:
        wait_for(folder / "door", lambda ring: ring["consumers"])
        camera.may_play.set()
        full = [seen(frame) for frame in itertools.islice(ring, 58)]
    assert [seen(cudaring.frame_at(folder / "door", frame[0], PATIENCE)) for frame in full] == full


@pytest.fixture
def door(scripted, serve_keys, folder):
    """A camera with at least 4 s of history, and its server."""
    script = Script(encode(count=1000))
    server = serve_keys(door=PATIENT | {"uri": scripted(script).uri, "allow_lossless": False})
    wait_for(folder / "door.video", lambda ring: ring["history_ns"] > 4 * SECOND)
    return folder / "door", server


def test_a_window_is_exact_in_the_libraries_the_element_and_the_command(
    door, launch, command, folder
):
    door, _ = door
    times = [time_ns for time_ns, _, _ in read(door, 80, rewind=600)]
    with cudaring.Consumer(door, start_ns=times[13], duration=1.9, max_fps=5) as ring:
        assert [number_of(frame) for frame in ring] == list(range(13, 60, 5))
    with cudaring.Consumer(door, rewind=1) as ring:  # It goes on live.
        numbers = [number_of(frame) for frame in itertools.islice(ring, 35)]
    assert numbers == list(range(numbers[0], numbers[0] + 35))

    with cudaring.PacketConsumer(f"{door}.video", start_ns=times[33], duration=0.5) as packets:
        assert [packet.capture_time_ns for packet in packets] == times[30:46]

    source = f"cudaringsrc address={door} start-ns={times[25]} duration=0.3"
    files = f"multifilesink location={folder}/%d.raw"
    launch(f"{source} ! video/x-raw ! videoconvert ! video/x-raw,format=GRAY8 ! {files}").succeeds()
    lumas = (np.fromfile(path, np.uint8).reshape(96, 160) for path in sorted(folder.glob("*.raw")))
    assert list(map(numbered.number_in, lumas)) == list(range(25, 33))

    ago = (time.monotonic_ns() - times[5]) / SECOND
    command("snapshot", door, folder / "then.png", f"--ago={ago}", "--timeout=60").succeeds()
    slowest = 25 * ((time.monotonic_ns() - times[5]) / SECOND - ago)
    assert 5 <= numbered.numbers_in(folder / "then.png")[0] <= 6 + slowest

    wall_clock = time.time() + (times[45] - time.monotonic_ns()) / SECOND
    zone = datetime.timezone(datetime.timedelta(hours=-3.5))
    for at in times[45], datetime.datetime.fromtimestamp(wall_clock, zone).isoformat():
        window = f"--at={at}", "--before=0.4", "--after=0.5"
        command("record", door, folder / "event.mp4", *window, "--force").succeeds()
        assert numbered.numbers_in(folder / "event.mp4") == list(range(30, 58))


def test_a_time_outside_the_history_gets_an_error_with_the_range(door, command, folder):
    door, _ = door
    [(oldest_ns, _, _)] = read(door, rewind=600, duration=1)
    for time_ns in oldest_ns - 1, time.monotonic_ns() + 100 * SECOND:
        asks = (
            lambda time_ns=time_ns: cudaring.frame_at(door, time_ns),
            cudaring.Consumer(door, start_ns=time_ns).receive,
            cudaring.PacketConsumer(f"{door}.video", start_ns=time_ns).receive,
        )
        for ask in asks:
            with pytest.raises(cudaring.RefusedError, match=f"history, which is from {oldest_ns} "):
                ask()
    assert "outside the history" in command("snapshot", door, folder / "a.png", "--ago=500").fails()
    record = "record", door, folder / "a.mp4"
    assert "outside the history" in command(*record, "--at=2001-01-01 00:00:00").fails()
    for valid in "2001-01-01T00:00:00,5+01:00", "20010101T000000Z", "2001-01-01T00:00Z":
        assert "outside the history" in command(*record, f"--at={valid}").fails()
    for invalid in "yesterday", "2001-02-30T00:00:00":
        assert "--at needs" in command(*record, f"--at={invalid}").fails()


def test_a_window_with_no_picture_is_an_error_and_the_recipe_goes_on(
    scripted, serve_keys, spawn, folder
):
    main, small = Script(encode(count=10)), Script(encode(), loops=True)
    serve_keys(
        **{
            "door": PATIENT | {"uri": scripted(main).uri},
            "door-small": PATIENT | {"uri": scripted(small).uri},
        }
    )
    wait_for(folder / "door-small", source_state="live")  # Or its first frame may be the oldest.
    wait_for(folder / "door.video", lambda ring: ring["frames"] and ring["last_frame_age_ns"] > 1e9)
    line = [sys.executable, machine.ROOT / "examples/sub_stream.py", folder, 1]
    crops = spawn(line, built.python_environment())
    with pytest.raises(cudaring.ProducerLostError, match="no picture from that time"):
        read(folder / "door", rewind=0.5, duration=0.5)
    assert "No main frame" in crops.succeeds() and "224" not in crops.output


def test_a_ring_with_no_history_and_options_that_conflict_are_refused(serve_keys, folder, clip):
    serve_keys(none={"uri": clip(), "history": 0}, raw="testbin://video")
    wait_for(folder / "raw", source_state="live")
    with cudaring.Producer(folder / "plain", memory="host"):
        for name in "none", "raw", "plain":
            with pytest.raises(cudaring.RefusedError, match="keeps no history"):
                cudaring.Consumer(folder / name, rewind=1).receive(PATIENCE)
    for options, cause in ({"start_ns": 5}, "only one"), ({"reconnect": "always"}, "reconnect"):
        with pytest.raises(cudaring.InvalidArgumentError, match=cause):
            cudaring.Consumer(folder / "none", rewind=1, **options)


def test_a_ninth_replay_waits_and_abandoned_frozen_or_killed_ones_leave_nothing(door, launch):
    door, server = door

    def replays():
        """Their threads, and those of the decoders that they started."""
        return thread_names(server.popen.pid).count("cudaring-replay")

    at_rest = ring_descriptors(server.popen.pid)
    with cudaring.Consumer(door, delivery="latest") as live:
        for _ in range(10):  # A decoder that is slow to start skips ahead.
            live.receive(PATIENCE).release()
        before = wait_for(door)
        slow = f"cudaringsrc address={door} rewind=600 ! fakesink sync=true"
        killed, frozen = launch(slow), launch(slow)
        for pipeline in killed, frozen:
            pipeline.wait_for("Connected to the producer")
        frozen.send(signal.SIGSTOP)
        killed.kill()
        wait_until(lambda: replays() == 0, "the two to end")
        frozen.send(signal.SIGCONT)
        assert "consumer was frozen" in frozen.fails()

        asked = time.monotonic()
        abandoned = [cudaring.Consumer(door, rewind=600) for _ in range(8)]
        wait_until(lambda: all(ring.stats().connected for ring in abandoned), "them to connect")
        # Its turn comes once one of the others has waited 2 s for its consumer.
        assert len(read(door, 5, rewind=600)) == 5
        assert time.monotonic() > asked + 2
        assert all(ring.receive(PATIENCE) for ring in abandoned)
        for ring in abandoned:
            ring.close()
        wait_until(lambda: replays() == 0, "the replays to end")

        after = wait_for(door)
        assert after["frames"] > before["frames"] + 100
        assert (after["dropped"], after["undemanded"]) == (before["dropped"], before["undemanded"])
    wait_until(
        lambda: ring_descriptors(server.popen.pid) <= at_rest, "the descriptors to be closed"
    )
    assert sorted(path.name for path in door.parent.glob("*door*")) == [
        "door",
        "door.audio",
        "door.video",
    ]


def test_a_replay_too_far_behind_or_cut_short_by_the_server_is_an_error(
    scripted, serve_keys, folder
):
    script = Script(encode(), loops=True, send_time=lambda due: due / 4)
    server = serve_keys(door={"uri": scripted(script).uri, "max_bytes": 100_000, "timeout": 600})
    wait_for(folder / "door", source_state="live")
    with cudaring.Consumer(folder / "door", rewind=1) as slow:
        first = number_of(slow.receive(PATIENCE))
        packets = wait_for(folder / "door.video")["frames"]
        wait_for(folder / "door.video", lambda ring: ring["frames"] > packets + 150)
        with pytest.raises(cudaring.ProducerLostError, match="fell max-bytes behind"):
            for count, frame in enumerate(slow, 1):
                assert number_of(frame) == (first + count) % 100
    with cudaring.Consumer(folder / "door", duration=600) as unfinished:
        unfinished.receive(PATIENCE)
        server.send(signal.SIGTERM)
        with pytest.raises(cudaring.ProducerLostError):
            for _ in unfinished:
                pass
    server.succeeds()


def test_the_recipes_make_a_clip_and_crop_from_an_undecoded_main_stream(
    scripted, serve_keys, spawn, folder
):
    def camera(size):
        script = Script(encode(size=size), loops=True)
        return PATIENT | {"uri": scripted(script).uri}

    serve_keys(**{"door": camera("320x192"), "door-small": camera("160x96")})
    wait_for(folder / "door-small", source_state="live")  # Or its first frame may be the oldest.
    wait_for(folder / "door.video", lambda ring: ring["history_ns"] > 2 * SECOND)

    def example(name, *words):
        line = [sys.executable, machine.ROOT / "examples" / name, *words]
        return spawn(line, built.python_environment())

    clip, crops = example("clip.py", folder / "door", 2), example("sub_stream.py", folder, 3)
    assert re.search(r"\([45], 3, 448, 448\)", clip.succeeds())
    found = re.findall(r"\(1, 3, 224, 224\) of a 320x192 frame, (\S+) ms", crops.succeeds())
    assert len(found) == 3 and all(abs(float(apart)) <= 40 for apart in found)
    assert wait_for(folder / "door")["demand"] == "nothing"
