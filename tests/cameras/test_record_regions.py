"""`cudaring record --regions`. Each result names its picture's number, which ffmpeg has to show."""

import contextlib
import json
import shlex
import signal
import subprocess
import threading

import numpy as np
import pytest

from support import built, machine, numbered
from support.cameras import wait_for
from support.processes import wait_until
from support.recorded import lines_of, numbers_at_results
from support.scripted_camera import PCMU, Script

cudaring = built.package()


def numbered_box(number):
    return [cudaring.Region(str(number), 1.5, 2, 30, 40, 0.9, 2**63 + number)]


def checked_numbers(clip, model="people"):
    """Those of a model's results. Each has to be at the time of its own picture."""
    pairs = [pair for pair in numbers_at_results(clip) if pair[0]["model"] == model]
    assert [result["regions"][0]["label"] for result, _ in pairs] == [str(n) for _, n in pairs]
    return [number for _, number in pairs]


@pytest.fixture
def model(folder):
    """Starts a model of the camera `door`. It is given each result's capture time and regions."""
    with contextlib.ExitStack() as stack:
        door = stack.enter_context(cudaring.Producer(folder / "door", memory="host"))
        frames = stack.enter_context(cudaring.Consumer(folder / "door"))
        assert door.wait_for_consumers(timeout=60)

        def start(name="people", **options):
            found = stack.enter_context(cudaring.RegionProducer(name, 600, **options))

            def publish(time_ns, regions):
                door.publish(np.zeros((96, 160), np.uint8), capture_time_ns=time_ns)
                found.publish(frames.receive(60), regions)

            publish.producer = found
            return publish

        yield start


def is_finished(clip, pictures):
    words = shlex.split("ffprobe -v quiet -show_entries stream=nb_frames -of csv=p=0")
    return subprocess.run([*words, clip], capture_output=True).stdout.strip() == b"%d" % pictures


def ages(first, count):
    return [first - number / 25 for number in range(count)]


def annotate(publish, now_ns, ages, numbers, error_ns=0):
    for number in numbers:
        publish(now_ns - round(ages[number] * 1e9) + error_ns, numbered_box(number))


def test_results_follow_their_pictures_across_gaps_and_into_a_second_file(
    ring, model, record, folder
):
    first, second = ages(30, 30) + ages(20, 30), ages(10, 20)
    now_ns = ring(first)
    ring(second, size="320x192")
    people, cars = model(), model("cars", dir=folder / "elsewhere")
    for age in 40, 28, 25:  # Before the clip, and in its gap.
        people(now_ns - age * 10**9, numbered_box(999))
    annotate(people, now_ns, first, range(60))
    annotate(people, now_ns, second, reversed(range(20)))
    annotate(cars, now_ns, first, range(0, 60, 5), error_ns=15_000_000)  # As from a sub-stream.
    (precious := folder / "door-2.jsonl").write_text("precious")

    elsewhere = f"--regions={folder}/elsewhere/door.cars"
    report = record("door", 60, 0, "--regions", "people", elsewhere, "--regions=absent")
    clip, next_clip = folder / "door.mp4", folder / "door-3.mp4"
    assert checked_numbers(clip) == list(range(60))
    assert checked_numbers(clip, "cars") == list(range(0, 60, 5))
    assert sorted(checked_numbers(next_clip)) == list(range(20))
    assert precious.read_text() == "precious"

    header, results = lines_of(next_clip)
    assert header == {
        "format": "cudaring-regions",
        "version": 1,
        "video": "door-3.mp4",
        "capture_time_ns": now_ns - 10 * 10**9,
        "models": ["people", "cars", "absent"],
    }
    assert results[-1] == {
        "time": 0,
        "model": "people",
        "capture_time_ns": now_ns - 10 * 10**9,
        "origin": [cudaring.query_stats(folder / "door").stream_id, 83],
        "width": 160,
        "height": 96,
        "regions": [numbered_box(0)[0]._asdict()],
    }
    assert [file["regions_path"] for file in report["files"]] == [
        str(path.with_suffix(".jsonl")) for path in (clip, next_clip)
    ]
    assert [(each["name"], each["results"], each["error"]) for each in report["regions"]] == [
        ("people", 80, ""),
        ("cars", 12, ""),
        ("absent", 0, f"No model publishes at {folder}/door.absent"),
    ]
    assert {gap["track"] for gap in report["gaps"]} == {"video", "people", "cars"}


def test_at_takes_the_results_of_its_window_alone(ring, model, record, folder):
    now_ns = ring(history := ages(4, 100))
    annotate(model(), now_ns, history, range(100))
    record("door", 0.5, 0.5, f"--at={now_ns - 2 * 10**9}", "--regions=people")
    assert checked_numbers(folder / "door.mp4") == list(range(30, 63))


def test_results_that_come_out_of_order_are_waited_for(ring, model, command, folder):
    now_ns = ring(history := ages(0.8, 20))
    clip, people = folder / "event.mp4", model()
    annotate(people, now_ns, history, [5, 0, 19])
    window = f"--at={now_ns - 4 * 10**8}", "--before=0.4", "--after=0.3"
    recorder = command("record", folder / "door", clip, *window, "--regions=people")
    wait_until(lambda: is_finished(clip, 18), "the clip's last picture")
    annotate(people, now_ns, history, [16])
    people(now_ns + 10**10, [])
    recorder.succeeds()
    assert sorted(checked_numbers(clip)) == [0, 5, 16]


def test_a_result_within_a_gap_is_not_given_to_a_lone_picture_beside_it(
    ring, model, record, folder
):
    history = [*ages(9, 20), 3]
    now_ns, people = ring(history), model()
    annotate(people, now_ns, history, [18, 19], error_ns=10**7)  # As from a sub-stream.
    people(now_ns - 5 * 10**9, numbered_box(999))
    record("door", 20, 0, "--regions=people")
    assert checked_numbers(folder / "door.mp4") == [18, 19]


@pytest.mark.parametrize("error_ns", [0, 10**7])
def test_results_wait_for_b_frames_that_come_seconds_late(ring, model, command, folder, error_ns):
    history, clip = [70 - 3 * number for number in range(20)], folder / "event.mp4"
    options = "bframes=3:b-adapt=0:b-pyramid=none"
    annotate(model(), ring([73], options=options), history, range(20), error_ns)
    recorder = command(
        "record", folder / "door", clip, "--before=90", "--after=600", "--regions=people"
    )
    wait_for(folder / "door.people", lambda ring: ring["consumers"])
    ring(history, options=options)
    ring([-700])  # Past the window, and so it ends the clip.
    recorder.succeeds()
    assert checked_numbers(clip) == list(range(20))


def test_a_model_that_is_quicker_than_the_video_has_no_gaps(ring, model, record):
    now_ns, people = ring([16, 12, 8, 4, 0.1]), model()
    for tenths in range(160, 0, -5):
        people(now_ns - tenths * 10**8 + 10**7, [])  # As from a sub-stream.
    report = record("door", 0, 15, f"--at={now_ns - 16 * 10**9}", "--regions=people")
    assert report["regions"][0]["results"] > 20
    assert [gap for gap in report["gaps"] if gap["track"] == "people"] == []


def test_force_leaves_no_old_regions_beside_a_new_clip(ring, model, record, folder):
    now_ns = ring(history := ages(4, 100))
    annotate(model(), now_ns, history, range(100))
    request = "door", 0.5, 0.5, f"--at={now_ns - 2 * 10**9}"
    record(*request, "--regions=people")
    record(*request, "--force")
    assert not (folder / "door.jsonl").exists()
    (folder / "door.jsonl").write_text('{"my": "own notes, which are long enough"}')
    record(*request, "--force")
    assert (folder / "door.jsonl").exists()


def test_a_late_result_is_waited_for_and_a_model_may_restart(ring, model, command, folder):
    now_ns = ring(history := ages(0.8, 20))
    clip, people = folder / "event.mp4", model()
    annotate(people, now_ns, history, range(10))
    recorder = command(
        "record", folder / "door", clip, "--before=60", "--after=600", "--regions=people"
    )
    wait_for(folder / "door.people", lambda ring: ring["consumers"])
    people.producer.close()
    annotate(people := model(), now_ns, history, range(10, 20))
    wait_for(folder / "door.people", lambda ring: ring["consumers"])
    ring([-300, -700])  # One more picture, and one that is past the window and so ends the clip.
    wait_until(lambda: is_finished(clip, 21), "the clip's last picture")
    people(now_ns + 300 * 10**9, numbered_box(0))
    assert "Saved 21 results of people" in recorder.succeeds()
    assert checked_numbers(clip) == [*range(20), 0]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_served_camera_with_b_frames_audio_and_a_rotation(
    scripted, serve_keys, command, folder, ending
):
    stream = numbered.encode(options="bframes=2", count=250, more="-vf transpose=cclock")
    serve_keys(door={"uri": scripted(Script(stream, loops=True, audio=PCMU)).uri, "rotate": 90})
    clip = folder / "event.mp4"

    def run_model():
        for frame in frames:
            found.publish(frame, numbered_box(numbered.number_of(frame)))

    with cudaring.RegionProducer("people") as found, cudaring.Consumer(folder / "door") as frames:
        (thread := threading.Thread(target=run_model)).start()
        wait_for(folder / "door.people", lambda ring: ring["frames"] > 15)
        recorder = command("record", folder / "door", clip, "--after=600", "--regions=people")
        saved = clip.with_suffix(".jsonl")
        wait_until(lambda: saved.exists() and saved.read_text().count("\n") > 40, "results")
        recorder.send(ending)
        recorder.wait()
    thread.join()
    results = lines_of(clip)[1]
    assert len(results) >= 40 and (results[0]["width"], results[0]["height"]) == (160, 96)
    if ending == signal.SIGINT:  # After a kill, the clip lacks its last second.
        assert len(set(checked_numbers(clip))) == len(results)


def test_a_bad_request_changes_nothing_and_a_bad_ring_costs_no_video(ring, command, folder):
    ring(ages(2, 20))

    def run(*options, file="event.mp4"):
        return command(
            "record", folder / "door", folder / file, "--before=60", "--after=0", *options
        )

    (saved := folder / "event.jsonl").write_text("precious")
    assert "event.jsonl exists" in run("--regions=people").fails()
    assert "camera's own ring" in run("--regions=video", "--force").fails()
    assert "names a twice" in run("--regions=a", "--regions=a", "--force").fails()
    assert "Name the MP4" in run("--regions=a", "--force", file="event.jsonl").fails()
    assert saved.read_text() == "precious" and not (folder / "event.mp4").exists()

    with (
        cudaring.Producer(folder / "door.frames", memory="host"),
        cudaring.PacketProducer(folder / "door.bytes") as packets,
    ):
        packets.publish(b"x")
        output = run("--regions=frames", "--regions=bytes", "--force").succeeds()
    assert "It shares frames" in output and "door.bytes is not a ring of regions" in output
    assert numbered.numbers_in(folder / "event.mp4") == list(range(20))
    assert lines_of(saved)[1] == []


def test_results_that_cannot_be_written_leave_whole_lines_and_the_video(ring, model, spawn, folder):
    now_ns, people, clip = ring(history := ages(10, 20)), model(), folder / "event.mp4"
    for age in history:
        people(now_ns - round(age * 1e9), [cudaring.Region("x" * 4000, 0, 0, 1, 1)] * 30)
    record = built.program("command/cudaring"), "record", folder / "door", clip
    line = f"ulimit -f 1500; {shlex.join(map(str, record))} --before=60 --after=0 --regions=people"
    output = spawn(["bash", "-c", line], machine.environment(foreign=True)).fails()
    assert "event.jsonl is cut short: File too large" in output
    assert len(numbers_at_results(clip)) == 12
    assert numbered.numbers_in(clip) == list(range(20))


def test_ls_top_metrics_and_cat_show_a_ring_of_regions(model, command, folder):
    people, label = model(), 'a "quote", a \\ and 猫'
    people(10**9, [])
    people(3 * 10**9, [cudaring.Region(label, 1, 2, 3, 4)])
    ring = folder / "door.people"
    assert command("ls", ring).succeeds().splitlines()[1].split()[1:3] == ["packets", "regions"]
    assert "regions, " in command("top", ring, "--once", "--interval=0.01").succeeds()
    assert f'frames_total{{ring="{ring}",kind="packets"}} 2' in command("metrics", ring).succeeds()
    cat = command("cat", ring, "--rewind=600")
    cat.wait_for("quote")
    people.producer.close()
    first, second = map(json.loads, cat.succeeds().splitlines())
    assert (first["time"], first["model"], first["regions"]) == (0, "people", [])
    assert (second["time"], second["regions"][0]["label"]) == (2, label)
