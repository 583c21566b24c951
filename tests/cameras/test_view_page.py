"""The page of `cudaring view`, in a real Chromium. The checks go by its screenshots."""

import signal
import time

import numpy as np
import pytest

from support import built, cameras, marker, numbered
from support.browser import OTHER_HOST, Browser, Page
from support.processes import wait_until
from support.scripted_camera import Script

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with Browser() as chromium:
        yield chromium


@pytest.fixture
def visit(browser):
    pages = []
    yield lambda url: pages.append(Page(browser, url)) or pages[-1]
    for page in pages:
        page.close()
    errors, browser.errors = browser.errors, []
    assert errors == []


@pytest.fixture
def camera(scripted):
    """The URI of a camera with numbered pictures. It takes the arguments of numbered.encode()."""

    def start(*arguments, **options):
        return scripted(Script(numbered.encode(*arguments, count=20, **options), loops=True)).uri

    return start


def look_at(page):
    """For each tile, the number of its picture and the column of its box, or None for no box."""
    time.sleep(0.05)
    places = "it.closest('.tile').dataset.name", "it.getBoundingClientRect().toJSON()"
    tiles, screen, seen = page.each("canvas", f"[{', '.join(places)}]"), page.screenshot(), {}
    for name, at in tiles:
        pixels = screen[
            round(at["top"]) : round(at["bottom"]), round(at["left"]) : round(at["right"])
        ]
        row = pixels[len(pixels) * 3 // 4]
        [edges] = np.nonzero((row == list(bytes.fromhex(marker.COLOUR[1:]))).all(axis=1))
        column = marker.column_at(edges[0] / len(row)) if len(edges) else None
        seen[name] = numbered.number_in(pixels[..., 1]), column
    return seen


def has_boxes(page):
    return [column is not None for _, column in look_at(page).values()]


def wait_for_motion(page):
    numbers = set()
    wait_until(lambda: numbers.update(look_at(page).values()) or len(numbers) > 3, "motion")


def assert_boxes_are_on_their_frames(page, names):
    page.wait_for(".name", *names)
    page.wait_for(".problem")
    wait_until(lambda: all(has_boxes(page)), "a box on each tile")
    numbers = {name: set() for name in names}

    def has_seen_enough():
        for name, (number, column) in look_at(page).items():
            assert column == number % marker.COLUMNS, f"{name} shows picture {number}"
            numbers[name].add(number)
        return all(len(seen) >= 5 for seen in numbers.values())

    wait_until(has_seen_enough, "five pictures on each tile")


def test_each_box_is_on_its_own_frame(camera, serve_keys, view, visit, folder):
    uris = {
        "b-frames": camera(options="bframes=2"),
        "h264": camera(),
        "h265": camera("h265"),
        "mjpeg": camera("jpeg"),
        "squeezed": camera(more="-vf scale=80:96,setsar=2"),
        "turned": camera(more="-vf transpose=cclock"),
    }
    keys = {name: {"uri": uri, "max_delay": 0} for name, uri in uris.items()}
    keys["turned"]["rotate"] = 90
    serve_keys(**keys)
    with marker.marking(*(folder / name for name in uris)):
        # So that a busy machine cannot make the model late.
        page = visit(view("--latency=10").url)
        assert_boxes_are_on_their_frames(page, list(uris))
        for name in uris.keys() - {"h265"}:  # Only some machines' browsers decode that.
            readers = [peer["name"] for peer in cameras.stats(folder / name)["consumers"]]
            assert "cudaring view" not in readers

        page.click("[data-name=turned]")
        assert_boxes_are_on_their_frames(page, ["turned"])
        cameras.wait_for(folder / "h264.video", consumers=[])
        page.click("#back")
        page.wait_for(".name", *uris)


def test_a_browser_with_no_webcodecs_gets_jpeg_and_the_legend_hides_a_model(
    camera, serve, view, visit, folder
):
    serve("--max-delay=0", door=camera())
    url = view("--latency=10", "--allow-host", OTHER_HOST).url.replace("127.0.0.1", OTHER_HOST)
    with marker.marking(folder / "door"):
        page = visit(url)
        assert_boxes_are_on_their_frames(page, ["door"])
        page.wait_for(".format", "160×96 · JPEG")
        with marker.marking(folder / "door", name="more"):
            page.wait_for(".model", "marks", "more")
            page.click(".model:first-child")
            assert_boxes_are_on_their_frames(page, ["door"])
            page.click(".model:last-child")
            wait_until(lambda: not any(has_boxes(page)), "the boxes to go")


def test_cameras_and_servers_come_and_go_with_no_reload(camera, serve_keys, view, visit, folder):
    listen = f"--listen=127.0.0.1:{cameras.free_port()}"
    viewing = view(listen, CUDARING_VIEW_TOKEN="the-same-each-time")
    page = visit(viewing.url)
    page.wait_for("#empty", f"No cameras or rings of frames in {folder} yet")

    server = serve_keys(door=camera(), yard=folder / "missing.mp4")
    page.wait_for(".state", "live", "absent")
    page.wait_for(".problem", cameras.stats(folder / "yard")["source_error"])

    cameras.configure(folder, door=camera(size="320x192"))
    server.send(signal.SIGHUP)
    page.wait_for(".name", "door")
    wait_until(lambda: page.each(".format", "it.textContent") == ["320×192 · H.264"], "the size")
    wait_for_motion(page)

    server.kill()
    page.wait_for(".problem", "Its producer is gone")
    viewing.process.kill()
    page.wait_for("#error", "connection to cudaring view is lost")
    serve_keys(door=camera())
    view(listen, CUDARING_VIEW_TOKEN="the-same-each-time")
    page.wait_for("#error, .problem")
    wait_for_motion(page)

    page.call("Page.setWebLifecycleState", state="frozen")  # It is hidden first.
    cameras.wait_for(folder / "door.video", consumers=[])
    page.call("Page.setWebLifecycleState", state="active")
    page.call("Emulation.setFocusEmulationEnabled", enabled=True)
    wait_for_motion(page)


def test_a_plain_ring_shows_its_regions_and_all_text_stays_text(view, visit, folder):
    cudaring, text = built.package(), "<img src=x onerror=alert(1)>&\"'#%"
    with cudaring.Producer(folder / text, memory="host") as ring:
        pixels = np.zeros((96, 160, 3), np.uint8)
        pixels[:24, 16:48] = 255  # Picture 6.
        regions = [marker.region_for(6, 160, 96), cudaring.Region(text, 100, 40, 5, 5)]
        ring.publish(pixels, "RGB", regions=regions)
        ring.report_source("live")
        page = visit(view().url)
        page.wait_for(".model", "in the frames")
        page.click(".tile")
        page.wait_for("#back", "All cameras")
        wait_until(lambda: look_at(page) == {text: (6, 6)}, "the picture and its box")

        ring.report_source("<b>down", text)
        page.wait_for(".problem, .name, .state", text, text, "<b>down")
        assert page.each("main img, main b") == []


def test_a_sixth_page_in_one_browser_says_why_it_is_empty(view, visit):
    url = view().url
    for _ in range(5):
        visit(url).wait_for("#empty", "No cameras")
    visit(url).wait_for("#error", "can show 5 of these pages")


def test_the_page_says_when_what_it_gets_is_old(view, visit):
    page = visit(view().url)
    page.wait_for("#empty", "No cameras")
    page.evaluate(
        "{ const now = performance.now.bind(performance); performance.now = () => now() + 6e4 }"
    )
    page.wait_for("#error", "s behind: the connection is too slow")
