"""`cudaring view`: who is served, its limits, and rings that are not cameras."""

import contextlib
import io
import re
import signal
import socket
import time

import numpy as np
import pytest
from PIL import Image

from support import built, cameras, machine
from support import launch as gst
from support.processes import wait_until
from support.view import View


def test_nothing_is_served_without_the_token(view):
    page, other = view(), view()
    token = page.parts.path.strip("/")
    assert page.parts.hostname == "127.0.0.1" and re.fullmatch("[0-9a-f]{32}", token)
    wrong = "/", "/stream", "/main.js", other.parts.path, f"/{token[:-1]}/", f"/{token}0/"
    assert [page.get(path).status for path in wrong] == [403] * len(wrong)
    assert token.encode() not in page.get("/").read()
    assert page.get(f"/{token}").headers["Location"] == f"{token}/"
    assert page.get("../main.js").status == page.get("embed.py").status == 404
    assert page.get(method="POST").status == 405


def test_the_page_is_whole_and_may_load_nothing_from_elsewhere(view):
    page = view()
    assert "default-src 'none'" in page.get().headers["Content-Security-Policy"]
    assert page.get().headers["Referrer-Policy"] == "no-referrer"
    for file in (machine.ROOT / "command/view/page").iterdir():
        if file.suffix in (".html", ".css", ".js", ".svg"):
            assert page.get(file.name).read() == file.read_bytes()


def test_only_its_own_host_names_are_served_on_any_port(view):
    page = view("--allow-host", "proxy.example", "--allow-host=192.0.2.7")
    for host in "localhost:8080", "127.0.0.1", "[::1]:1", "Proxy.example:443", "192.0.2.7":
        assert page.get(Host=host).status == 200, host
    for host in "other.example", "localhost.other.example", "127.0.0.1.example", "192.0.2.1", "":
        for path in "", "stream":
            refusal = page.get(path, Host=host)
            assert refusal.status == 403 and b"--allow-host" in refusal.read(), host


def test_it_listens_on_ipv6(view):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    page = view("--listen", "[::1]:0")
    assert page.url.startswith("http://[::1]:") and page.get().status == 200


def test_bad_input_is_refused_with_its_cause(view, command, folder):
    (folder / "clip.mp4").touch()
    assert "not a folder of rings" in command("view", folder / "clip.mp4").fails()
    assert "secret" not in command("view", "rtsp://user:secret@127.0.0.1/").fails()
    assert "a host and a port" in command("view", folder, "--listen", "8080").fails()
    assert "16 to 256" in command("view", folder, CUDARING_VIEW_TOKEN="short").fails()
    assert "no scheme" in command("view", folder, "--allow-host=https://a.test").fails()
    first = view(CUDARING_VIEW_TOKEN="a-token-of-16-signs")
    assert first.parts.path == "/a-token-of-16-signs/"
    assert "It is taken" in command("view", folder, "--listen", first.parts.netloc).fails()


def test_the_33rd_viewer_is_refused_and_ctrl_c_waits_for_none(view):
    page = view()
    with contextlib.ExitStack() as stack:
        viewers = [stack.enter_context(page.watch()) for _ in range(32)]
        refusal = page.get("stream")
        assert refusal.status == 503 and b"limit of 32 viewers" in refusal.read()
        assert page.get().status == 200

        viewers[0].close()
        wait_until(lambda: stack.enter_context(page.get("stream")).status == 200, "a free seat")
        page.process.send(signal.SIGINT)
        page.process.succeeds()


def test_a_sinks_ring_is_encoded_once_for_all_viewers_and_only_for_them(
    view, launch, address, backend
):
    size = "video/x-raw,format=NV12,width=4000,height=100,pixel-aspect-ratio=1/2,framerate=5/1"
    line = f"videotestsrc is-live=true pattern=red ! {size} ! {gst.sink(address, backend)}"
    sink, page = launch(line), view()
    with page.watch() as one, page.watch() as other:
        for viewer in one, other:
            image = Image.open(io.BytesIO(viewer.picture(tile="ring", codec="jpeg")["data"]))
            assert image.size == (1920, 96)
            assert np.allclose(image.getpixel((900, 50)), (255, 0, 0), atol=8)
        assert len(cameras.stats(address)["consumers"]) == 1
        tile = one.tiles(lambda tiles: tiles["ring"]["rate"])["ring"]
        assert (tile["state"], tile["width"], tile["height"]) == ("live", 4000, 100)

        sink.send(signal.SIGSTOP)
        assert "not answer" in one.tiles(lambda it: it["ring"]["problem"])["ring"]["problem"]
        sink.kill()
        one.tiles(lambda tiles: tiles["ring"]["state"] == "dead")
        launch(line.replace("4000", "400"))
        one.picture(lambda picture: Image.open(io.BytesIO(picture["data"])).size == (200, 100))
    cameras.wait_for(address, consumers=[])


def test_regions_on_frames_are_clipped_and_stay_text(view, producer, folder):
    cudaring, label = built.package(), '"\\<b>人'
    regions = [
        cudaring.Region(label, 16, -12, 1e300, 36, confidence=0.5, track_id=3),
        cudaring.Region("outside", 100, 0, 5, 5),
    ]
    producer.publish(producer.acquire("RGB", 64, 48), regions=regions)
    with cudaring.Producer(folder / "scores", memory="host") as scores, view().watch() as viewer:
        scores.publish_tensor(np.zeros(3))
        [model] = viewer.picture()["models"]
        assert model == {"name": "", "boxes": [[0.25, 0, 1, 0.5, "#ffd21f", f"{label} #3 50%"]]}
        tiles = viewer.tiles(lambda tiles: tiles["scores"]["state"] == "tensors")
        assert tiles["ring"]["models"] == [{"name": ""}]


def test_rings_in_several_folders_get_their_own_regions(command, producer, folder):
    cudaring = built.package()
    (elsewhere := folder / "elsewhere").mkdir()
    (folder / "other").mkdir()
    with (
        cudaring.Consumer(folder / "ring", join="last") as frames,
        cudaring.RegionProducer("people", dir=elsewhere) as people,
        cudaring.Producer(folder / "unasked", memory="host"),
        cudaring.Producer(folder / "other/ring", memory="host") as namesake,
    ):
        producer.publish(producer.acquire("RGB", 64, 48))
        people.publish(frames.receive(), [cudaring.Region("a", 0, 0, 32, 12)])
        with View(command("view", folder / "ring", elsewhere)).watch() as viewer:
            assert list(viewer.tiles()) == ["ring"]
            [model] = viewer.picture()["models"]
            assert (model["name"], model["boxes"][0][:4]) == ("people", [0, 0, 0.5, 0.25])

        namesake.publish(namesake.acquire("RGB", 64, 48))
        places = folder / "ring", folder / "other", elsewhere
        with View(command("view", "--latency=60", *places)).watch() as viewer:
            pictures = viewer.picture(), viewer.picture()
        boxes = {picture["tile"]: len(picture["models"][0]["boxes"]) for picture in pictures}
        assert boxes == {f"{folder}/ring": 1, f"{folder}/other/ring": 0}


def test_frames_whose_capture_time_stands_still_are_shown(view, producer):
    producer.publish(np.zeros((48, 64), np.uint8), capture_time_ns=5)
    with view().watch() as viewer:
        first = viewer.picture()
        producer.publish(np.full((48, 64), 200, np.uint8), capture_time_ns=5)
        assert viewer.picture()["data"] != first["data"]


def test_after_a_picture_has_waited_in_vain_the_next_keeps_its_distance(view, producer, folder):
    """Otherwise each result of a sparse model would let a burst out, and the video would freeze."""
    cudaring, picture = built.package(), np.zeros((48, 64), np.uint8)
    with (
        cudaring.Consumer(folder / "ring", join="last") as frames,
        cudaring.RegionProducer("people") as people,
    ):
        producer.publish(picture)
        people.publish(frames.receive(), [])
        with view("--latency=1").watch() as viewer:
            viewer.picture()
            producer.publish(picture)
            frames.receive().release()
            viewer.picture()
            producer.publish(picture)
            people.publish(frames.receive(), [])
            captured = viewer.picture()["time_us"] / 1e6
            assert time.monotonic() - captured > 0.5


def test_a_slow_ring_is_given_its_last_pause_before_it_counts_as_stalled(view, producer):
    def age_once(state):
        tile = viewer.tiles(lambda tiles: tiles.get("ring", {}).get("state") == state)["ring"]
        return [int(number) for number in re.findall(r"is (\d+) s old", tile["problem"])]

    with view().watch() as viewer:
        producer.publish(np.zeros((48, 64), np.uint8))
        assert age_once("stalled") >= [3]
        producer.publish(np.zeros((48, 64), np.uint8))
        assert age_once("live") == []
        assert age_once("stalled") >= [6]
