"""Real files, whole and cut short, into a lossless Batcher. ffmpeg is the judge."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from support import built, clips, machine
from support import launch as gst

cudaring = built.package()

FRAMES = 50
CLIP = f"-f lavfi -i testsrc2=size=192x144:rate=25 -frames:v {FRAMES} -c:v libx264 -g 10 -bf 2"
SOUND = "-f lavfi -i sine=duration=3"  # It is longer than the video.
CONTAINERS = {
    "plain.mp4": "",
    "faststart.mp4": "-movflags faststart",
    "fragmented.mp4": "-movflags frag_keyframe+empty_moov",
    "plain.mkv": "",
    "streamed.mkv": "-live 1",
    "plain.ts": "",
    "plain.m2ts": "",
    "plain.avi": "",
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """The bytes of one clip in each container."""
    if not machine.has_plugin() or not gst.has_element("avdec_h264"):
        pytest.skip("needs the plugin and avdec_h264")
    folder = tmp_path_factory.mktemp("recordings")
    clip = clips.make(folder / "clip.mp4", CLIP)
    return {
        name: clips.make(folder / name, f"-i {clip} {SOUND} -c:v copy {options}").read_bytes()
        for name, options in CONTAINERS.items()
    }


def luma_by_ffmpeg(path):
    """Every picture that ffmpeg decodes, and whether it finds fault with the file."""
    words = "-an", "-fps_mode", "passthrough", "-vf", "extractplanes=y", "-f", "rawvideo", "-"
    done = subprocess.run(["ffmpeg", "-v", "error", "-i", path, *words], capture_output=True)
    return np.frombuffer(done.stdout, np.uint8).reshape(-1, 144, 192), bool(done.stderr)


def decode(launch, file, backend):
    """Into a ring beside the file."""
    decoder = "avdec_h264" if backend == "host" else "nvh264dec"
    sink = gst.sink(f"{file}.ring", backend, "sync=false wait-for-consumers=1")
    return launch(f"filesrc location={file} ! parsebin ! h264parse ! {decoder} ! {sink}")


def play(launch, files, backend):
    """For each file, its frames' luma, and its error if there is one."""
    addresses = [f"{file}.ring" for file in files]
    planes = {address: [] for address in addresses}
    errors = []
    with cudaring.Batcher(
        addresses, (8, 8), delivery="lossless", max_batch=16, connection_timeout=60
    ) as batcher:
        for file in files:
            decode(launch, file, backend)
        while True:
            try:
                batch = batcher.receive(60)
            except cudaring.EndOfStream:
                break
            except cudaring.ProducerLostError as error:
                errors.append(str(error))
                continue
            for address, frame in zip(batch.addresses, batch.frames, strict=True):
                planes[address].append(np.from_dlpack(frame.planes[0], device="cpu").copy())
    return [
        (np.array(planes[address]), "".join(error for error in errors if address in error))
        for address in addresses
    ]


each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])


@each_memory
def test_whole_files_give_ffmpegs_frames_and_end(launch, folder, recordings, backend):
    files = [folder / name for name in recordings]
    for file in files:
        file.write_bytes(recordings[file.name])
    for file, (luma, error) in zip(files, play(launch, files, backend), strict=True):
        expected, is_faulty = luma_by_ffmpeg(file)
        assert len(expected) == FRAMES and not is_faulty
        assert not error and np.array_equal(luma, expected), file.name


@each_memory
def test_a_truncated_file_gives_its_frames_and_then_its_name(launch, folder, recordings, backend):
    files = [folder / name for name in recordings]
    for file in files:
        file.write_bytes(recordings[file.name])
        # In the middle of the fourth keyframe.
        packets = clips.probe(file, "packet=pos,size,flags", "-select_streams", "v")["packets"]
        key = [packet for packet in packets if "K" in packet["flags"]][3]
        file.write_bytes(recordings[file.name][: int(key["pos"]) + int(key["size"]) // 2 | 1])

    for file, (luma, error) in zip(files, play(launch, files, backend), strict=True):
        readable, is_faulty = luma_by_ffmpeg(file)
        assert is_faulty and re.search(f"{file}( is truncated|: )", error), file.name
        if file.name == "plain.mp4":  # Its index was at the end.
            assert len(readable) == len(luma) == 0
            continue
        # qtdemux stops at the first missing audio sample, which may be a few pictures earlier.
        assert len(readable) - 5 <= len(luma) <= 31, file.name
        assert np.array_equal(luma[:30], readable[: min(len(luma), 30)]), file.name


def test_a_truncated_file_is_only_a_warning_with_no_lossless_consumer(launch, folder, recordings):
    (folder / "cut.mkv").write_bytes(recordings["plain.mkv"][:-5000])
    with cudaring.Consumer(
        folder / "cut.mkv.ring", reconnect="never", connection_timeout=60
    ) as ring:
        decoder = decode(launch, folder / "cut.mkv", "host")
        assert sum(1 for _ in ring) > 0
    assert f"{folder}/cut.mkv is truncated" in decoder.succeeds()


@pytest.mark.parametrize("is_cut", [True, False])
def test_the_file_that_was_read_is_checked_and_not_its_path(launch, folder, recordings, is_cut):
    whole = recordings["plain.mkv"]
    read, other = (whole[:-5000], whole) if is_cut else (whole, whole[:-5000])
    (file := folder / "clip.mkv").write_bytes(read)
    (folder / "other").write_bytes(other)
    with cudaring.Consumer(f"{file}.ring", delivery="lossless", connection_timeout=60) as ring:
        decode(launch, file, "host")
        ring.receive().release()
        (folder / "other").replace(file)
        if is_cut:
            with pytest.raises(cudaring.ProducerLostError, match=f"{file} is truncated"):
                sum(1 for _ in ring)
        else:
            assert sum(1 for _ in ring) == FRAMES - 1


def test_a_relayed_loss_names_the_file(launch, folder, recordings):
    (file := folder / "cut.mkv").write_bytes(recordings["plain.mkv"][:-5000])
    sink = gst.sink(folder / "relay", "host", "sync=false wait-for-consumers=1")
    with cudaring.Consumer(folder / "relay", delivery="lossless", connection_timeout=60) as ring:
        decode(launch, file, "host")
        launch(f"{gst.source(f'{file}.ring', 'delivery=lossless')} ! {sink}")
        with pytest.raises(cudaring.ProducerLostError, match=f"{file} is truncated"):
            sum(1 for _ in ring)


@each_memory
def test_max_fps_samples_a_file_by_its_own_time(launch, folder, recordings, backend):
    (file := folder / "clip.mp4").write_bytes(recordings["plain.mp4"])
    with cudaring.Batcher(
        [f"{file}.ring"], (8, 8), delivery="lossless", max_fps=5, max_batch=2, connection_timeout=60
    ) as batcher:
        decode(launch, file, backend)
        times = [frame.stream_time_ns for batch in batcher for frame in batch.frames]
    assert times == list(range(0, 2 * 10**9, 2 * 10**8))


def test_the_recipe_reads_a_folder_and_names_each_bad_file(spawn, folder, recordings):
    good = {"it's a! clip.mp4": "plain.mp4", "b.mkv": "plain.mkv", "c.ts": "plain.ts"}
    for name, container in good.items():
        (folder / name).write_bytes(recordings[container])
    (folder / "trailer.mp4").write_bytes(recordings["plain.mp4"] + b"a camera's own trailer")
    (folder / "cut.mkv").write_bytes(recordings["plain.mkv"][:-5000])
    (folder / "empty.mp4").touch()
    (folder / "garbage.mp4").write_bytes(b"no video" * 1000)
    clips.make(folder / "sound.mp4", SOUND)
    clips.make(folder / "alpha.mkv", "-f lavfi -i testsrc2=d=0.2 -c:v ffv1 -pix_fmt yuva420p")

    env = machine.environment(foreign=True) | built.python_environment()
    output = spawn([sys.executable, machine.ROOT / "examples/recordings.py", folder], env).fails()
    failed = re.findall(rf"^Failed: {folder}/(\w+)\.\w+: (.*)", output, re.M)
    assert sorted(name for name, _ in failed) == ["alpha", "cut", "empty", "garbage", "sound"]
    assert "Found no video" in dict(failed)["sound"]
    assert not any("\\x0a" in error for _, error in failed)
    for name in (*good, "trailer.mp4"):
        times = [float(time) for time in re.findall(rf"^{name} at (\S+) s, ", output, re.M)]
        assert np.allclose(np.diff(times), [0.04] * (FRAMES - 1), atol=0.002), name


def test_the_recipe_turns_a_rotated_file_upright(spawn, folder):
    (files := folder / "files").mkdir()
    plain = clips.make(files / "plain.mp4", "-f lavfi -i testsrc2=s=160x96:d=0.2 -pix_fmt yuv420p")
    for name in "turned.mp4", "turned.m4v", "turned.3gp":
        clips.make(files / name, f"-display_rotation 90 -i {plain} -c copy")
    (files / "plain.jsonl").write_text("{}\n")  # As from record --regions.
    env = machine.environment(foreign=True) | built.python_environment()
    output = spawn([sys.executable, machine.ROOT / "examples/recordings.py", files], env).succeeds()
    sizes = re.findall(r"^(\w+)\.\w+ at .*, (\S+)$", output, re.M)
    assert sorted(sizes) == 5 * [("plain", "160x96")] + 15 * [("turned", "96x160")]


def test_the_recipe_does_not_wait_for_a_gst_launch_that_stays_after_an_error(spawn, folder):
    (stays := folder / "gst-launch-1.0").write_text("#!/bin/sh\necho ERROR >&2; exec sleep 100")
    stays.chmod(0o755)
    program = f"""if True:
        import os, pathlib, sys
        os.environ["PATH"] = "{folder}:" + os.environ["PATH"]
        sys.path.insert(0, "{machine.ROOT}/examples")
        import recordings
        recordings.PATIENCE = 100
        assert not recordings.is_turned(pathlib.Path("empty.mp4"))
    """
    spawn([sys.executable, "-B", "-c", program], built.python_environment()).succeeds()


def test_the_recipe_gives_up_on_a_decoder_that_hangs(spawn, folder, recordings):
    os.mkfifo(folder / "hangs.avi")
    (folder / "good.mp4").write_bytes(recordings["plain.mp4"])
    program = f"""if True:
        import pathlib, sys
        sys.path.insert(0, "{machine.ROOT}/examples")
        import recordings
        recordings.PATIENCE = 8
        files = sorted(pathlib.Path("{folder}").iterdir())
        sys.exit(not recordings.analyse(files, "{folder}/rings"))
    """
    env = machine.environment(foreign=True) | built.python_environment()
    output = spawn([sys.executable, "-B", "-c", program], env).fails()
    assert f"Failed: {folder}/hangs.avi" in output and output.count("good.mp4 at") == FRAMES


@pytest.mark.parametrize("arguments", [[], ["/no/such/folder"]])
def test_the_recipe_asks_for_a_folder(spawn, arguments):
    env = machine.environment(foreign=True) | built.python_environment()
    command = [sys.executable, machine.ROOT / "examples/recordings.py", *arguments]
    assert "usage: recordings.py" in spawn(command, env).fails()
