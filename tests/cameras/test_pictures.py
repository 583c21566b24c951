"""A camera's frames, snapshots and clips show what ffmpeg shows of its source."""

import dataclasses
import itertools

import numpy as np
import pytest

from support import built, clips, numbered
from support.cameras import wait_for, wait_for_more
from support.numbered import encode
from support.processes import PATIENCE
from support.scripted_camera import Script

STILL = "-f lavfi -i testsrc2=size=320x192:rate=10,trim=end_frame=1,loop=9:1 -pix_fmt yuv420p"
X265 = "-c:v libx265 -x265-params log-level=none:pools=none"


def shown_by_ffmpeg(path, filters="null"):
    head, size, _, pixels = clips.decode(path, f"-vf {filters} -frames 1 -c:v ppm -f image2pipe")[
        0
    ].split(b"\n", 3)
    width, height = map(int, size.split())
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


def assert_same(ours, theirs):
    """Apart from how the chroma is interpolated at edges."""
    assert ours.shape == theirs.shape
    errors = np.abs(ours.astype(int) - theirs)
    assert np.median(errors) <= 2 and errors.mean() < 6


def served_frame(address):
    with built.package().Consumer(address) as ring:
        return ring.receive(PATIENCE).to_numpy("RGB")


def test_frames_are_upright_and_clips_carry_the_turn(serve_keys, record, folder):
    plain = clips.make(folder / "plain.mov", STILL)
    turned = clips.make(folder / "turned.mov", f"-display_rotation -90 -i {plain} -c copy")
    mirrored = clips.make(
        folder / "mirrored.mov", f"-display_rotation 90 -display_hflip -i {plain} -c copy"
    )
    sei = "-bsf:v h264_metadata=display_orientation=insert:rotate=90"
    in_band = clips.make(folder / "sei.ts", f"-i {plain} -c copy {sei}")
    cases = {
        "sei": (in_band, 0, "null"),
        "tagged": (turned, 0, "null"),
        "keyed": (plain, 270, "transpose=cclock"),
        "both": (turned, 90, "transpose=clock"),
        "flipped": (mirrored, 180, "hflip,vflip"),
    }
    serve_keys(**{name: {"uri": path, "rotate": turn} for name, (path, turn, _) in cases.items()})
    for name, (path, _, filters) in cases.items():
        wanted = shown_by_ffmpeg(path, filters)
        assert_same(served_frame(folder / name), wanted)
        [file] = record(name, 5)["files"]
        assert_same(shown_by_ffmpeg(file["path"]), wanted)


def test_crops_ranges_matrices_and_fields_are_applied(serve_keys, folder):
    codings = {
        "crop": "-x264-params crop-rect=26,12,6,2",
        "crop265": f"{X265} -bsf:v hevc_metadata=crop_left=26:crop_top=12",
        "full": "-vf scale=out_range=full -color_range pc",
        "full265": f"-vf scale=out_range=full -color_range pc {X265}",
        "matrices": "-x264-params cqm=jvt:cqm4iy=" + ",".join(map(str, range(10, 26))),
        "hrd": "-b:v 1M -maxrate 1M -bufsize 1M -x264-params nal-hrd=vbr",
        "interlaced": "-flags +ildct",
    }
    files = {
        name: clips.make(folder / f"{name}.mkv", f"{STILL} {coding}")
        for name, coding in codings.items()
    }
    serve_keys(**files)
    for name, path in files.items():
        print(name)
        raw = clips.make(
            path.with_suffix(".hevc" if "265" in name else ".h264"), f"-i {path} -c copy"
        )
        assert_same(served_frame(folder / name), shown_by_ffmpeg(raw))


def test_a_raw_source_is_asked_for_its_caps_and_can_be_read(serve_keys, folder):
    serve_keys(
        any="testbin://video",
        asked={"uri": "testbin://video", "caps": "video/x-raw,format=YUY2,width=64,height=48"},
    )
    assert served_frame(folder / "any").std() > 50
    assert served_frame(folder / "asked").shape == (48, 64, 3)
    assert wait_for(folder / "asked")["format"] == "YUY2"


@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("raw.h264", "-x264-params bframes=3"),
        ("raw.hevc", "-c:v libx265 -x265-params log-level=none:pools=none:vui-timing-info=0"),
        ("clip.mkv", "-x264-params bframes=3"),
        ("clip.ts", "-c:v mpeg2video -bf 2 -q 2"),
        ("clip.mpg", "-c:v mpeg2video -bf 2 -q 2"),
        ("clip.avi", "-c:v mpeg4 -q 2"),
        ("b.avi", "-c:v mpeg4 -bf 2 -q 2"),
        ("two.mp4", "-filter_complex split[a][b];[b]scale=64:64[c] -map [a] -map [c]"),
    ],
)
def test_a_file_plays_evenly_and_in_order_and_so_does_its_clip(
    serve_keys, record, folder, name, coding
):
    path = clips.make(folder / name, f"{numbered.source()} -t 1.6 -pix_fmt yuv420p {coding}")
    serve_keys(door={"uri": path, "max_delay": 0})
    numbers, times = [], []
    with built.package().Consumer(folder / "door", delivery="lossless") as ring:
        while numbers[-41:-40] != [0]:
            frame = ring.receive(PATIENCE)
            numbers.append(numbered.number_in(frame.to_numpy("RGB")[..., 1]))
            times.append(frame.capture_time_ns)
            assert frame.width == 160 and len(numbers) < 90
    assert numbers[-41:] == [*range(40), 0]
    assert np.diff(times[-41:-1]) == pytest.approx(40e6, abs=1e6)
    assert times[-1] - times[-2] < 1.9e9  # It is 40 ms too, unless opening the file takes a second.
    if "mpeg2video" not in coding:  # GStreamer cannot put that in MP4.
        [file] = record("door", 60)["files"]
        assert numbered.numbers_in(file["path"])[:41] == [*range(40), 0]


def first_frames(address, count):
    with built.package().Consumer(address, rewind=600) as ring:
        frames = (ring.receive(PATIENCE) for _ in range(count))
        return [(frame.capture_time_ns, frame.to_numpy("RGB")) for frame in frames]


def test_a_file_whose_b_frames_span_a_long_pause_loops_with_no_gap(serve_keys, folder):
    pause = "-vf setpts=(N+30*gte(N\\\\,5))/25/TB -fps_mode passthrough"
    coding = f"{pause} -pix_fmt yuv420p -x264-params bframes=3:b-adapt=0"
    path = clips.make(
        folder / "pause.mp4",
        f"-f lavfi -i testsrc2=s=160x96:d=0.48 -f lavfi -i sine=d=1.68 {coding}",
    )
    serve_keys(door={"uri": path, "history": 600})
    wait_for(folder / "door.video", lambda ring: ring["frames"] > 0)
    steps = np.diff([time_ns for time_ns, _ in first_frames(folder / "door", 37)]) / 1e6
    assert steps[4] == pytest.approx(1240, abs=1)
    # Reopening the file is sometimes slow, so only the quickest loop has to be seamless.
    assert min(steps[11::12]) == pytest.approx(40, abs=2)
    with built.package().PacketConsumer(folder / "door.audio", rewind=600) as ring:
        sound = [ring.receive(PATIENCE).capture_time_ns for _ in range(200)]
    assert max(np.diff(sound)) / 1e6 < max(steps[11::12]) + 100


def test_no_damaged_picture_follows_a_loss_in_mpeg_ts(serve_keys, folder):
    coding = "-t 1.6 -pix_fmt yuv420p -g 10 -bf 0 -qp 5 -sc_threshold 0"
    path = clips.make(folder / "whole.ts", f"{numbered.source()} {coding}")
    data = path.read_bytes()
    starts = [at for at in range(0, len(data), 188) if data[at + 1 : at + 3] == b"\x41\x00"]
    for lost in 21, 5:  # One directly follows a keyframe.
        data = data[: starts[lost] + 188] + data[starts[lost] + 2 * 188 :]
    (folder / "holes.ts").write_bytes(data)
    serve_keys(
        **{name: {"uri": folder / f"{name}.ts", "history": 600} for name in ("whole", "holes")}
    )
    for name in "whole", "holes":
        wait_for(folder / f"{name}.video", lambda ring: ring["frames"] > 0)
    whole = [pixels.tobytes() for _, pixels in first_frames(folder / "whole", 40)]
    shown = [pixels.tobytes() for _, pixels in first_frames(folder / "holes", 30)]
    assert all(pixels in whole for pixels in shown)
    assert set(map(whole.index, shown)) >= {*range(4), *range(10, 20), *range(30, 40)}


def test_a_message_behind_a_pictures_slices_does_not_spoil_its_clip(serve_keys, record, folder):
    plain = clips.make(folder / "plain.mp4", f"{numbered.source()} -t 1 -pix_fmt yuv420p -g 10")
    late_sei = "-bsf:v h264_metadata=display_orientation=insert:rotate=0"
    path = clips.make(folder / "sei.mp4", f"-i {plain} -c copy {late_sei}")
    serve_keys(door={"uri": path, "history": 600})
    wait_for(folder / "door.video", lambda ring: ring["frames"] > 30)
    [file] = record("door", 600)["files"]
    assert numbered.numbers_in(file["path"])[:25] == list(range(25))


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_a_clip_plays_in_order_where_an_open_gop_follows_an_outage(
    scripted, serve_keys, record, folder, codec
):
    stream = encode(codec, "bframes=3:b-adapt=0:open-gop=1", count=40)
    first, *rest = itertools.dropwhile(lambda picture: picture.number != 10, stream.pictures)
    sets = filter(stream.is_parameter_set, stream.pictures[0].units)
    first = dataclasses.replace(first, units=(*sets, *first.units))
    joined_late = dataclasses.replace(stream, pictures=(first, *rest))
    camera = scripted(Script(joined_late, hangs_up=True))
    server = serve_keys(door={"uri": camera.uri, "timeout": 600, "history": 600})
    server.wait_for("door: absent", count=3)
    files = record("door", 600)["files"]
    at_open_start = "mmco: unref|repeated"
    numbers = [n for file in files for n in numbered.numbers_in(file["path"], at_open_start)]
    assert numbers[:60] == 2 * list(range(10, 40))


def test_vp8_in_ogg_loses_no_picture(serve_keys, folder):
    coding = "-t 1.6 -pix_fmt yuv420p -c:v libvpx -g 20"
    path = clips.make(folder / "vp8.ogv", f"{numbered.source()} {coding}")
    serve_keys(door={"uri": path, "max_delay": 0})
    with built.package().Consumer(folder / "door", delivery="lossless") as ring:
        pictures = (ring.receive(PATIENCE).to_numpy("RGB")[..., 1] for _ in range(45))
        assert set(np.diff(list(map(numbered.number_in, pictures))) % 40) == {1}
        assert wait_for(folder / "door")["dropped"] == 0


@pytest.mark.parametrize(
    "options",
    ["bframes=3:b-adapt=0", "bframes=3:b-adapt=0:open-gop=1", "bframes=0:intra-refresh=1"],
)
def test_skipped_pictures_are_reported_with_the_first_frame_after_them(
    scripted, serve_keys, stand_in, folder, options
):
    """The decoder is held up at its second picture, and then skips to the newest keyframe."""
    cudaring, door, barrier = built.package(), folder / "door", folder / "barrier"
    barrier.touch()
    camera = scripted(Script(encode(options=options), loops=True), waits=True)
    env = stand_in | {"STAND_IN_HOLDS": "1", "STAND_IN_BARRIER": str(barrier)}
    serve_keys(env=env, door={"uri": camera.uri, "timeout": 600})
    with (
        cudaring.PacketConsumer(f"{door}.video", delivery="lossless") as packets,
        cudaring.Consumer(door) as ring,
    ):
        wait_for(door, demand="all")
        wait_for(f"{door}.video", lambda ring: ring["consumers"])
        camera.may_play.set()
        ring.receive(PATIENCE).release()
        wait_for_more(f"{door}.video", 25)
        barrier.unlink()
        frames = (ring.receive(PATIENCE) for _ in range(3))
        seen = [(frame.capture_time_ns, frame.dropped_before) for frame in frames]
        numbers = list(itertools.accumulate(1 + dropped for _, dropped in seen))
        assert numbers[-1] > 10
        times_ns = sorted(
            packets.receive(PATIENCE).capture_time_ns for _ in range(numbers[-1] + 20)
        )
        assert [times_ns.index(time_ns) for time_ns, _ in seen] == numbers


def test_a_packet_ring_goes_on_while_the_decoder_is_overloaded(scripted, serve_keys, folder):
    """More pictures come at once than any decoder takes in half a second."""
    stream = numbered.encode(count=10, size="1920x1080", rate=1000, more="-crf 51")
    script = Script(
        stream, loops=True, send_time=lambda due: min(due / 20, 0.5) + max(due - 10, 0) * 200
    )
    camera = scripted(script, waits=True)
    server = serve_keys(door={"uri": camera.uri, "memory": "host"})
    with built.package().Consumer(folder / "door"):
        wait_for(folder / "door", demand="all")
        camera.may_play.set()
        assert "Its packets are all kept" in server.wait_for("door: overloaded")
    packets = wait_for(folder / "door.video", lambda ring: ring["frames"] > 10_000)
    frames = wait_for_more(folder / "door", 2)
    assert packets["source_discarded"] == 0 and frames["dropped"] > 0
    server.wait_for("door: live", count=2)
