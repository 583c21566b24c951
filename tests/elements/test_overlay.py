"""cudaringoverlay's pixels, between two rings. overlay_test.cpp has its caps and metas."""

import contextlib
import copy
import re
import shutil

import numpy as np
import pytest

from python.pictures import FORMATS, Picture
from support import built, machine
from support import launch as gst
from support.processes import PATIENCE, wait_until

cudaring = built.package()
Region = cudaring.Region

each_memory = pytest.mark.parametrize("backend", ["host", "timeline"])

PALETTE = [
    tuple(bytes.fromhex(colour))
    for colour in re.findall(
        r"0x(\w{6}),?\s?", (machine.ROOT / "lib/base/region_style.hpp").read_text()
    )
    if colour != "RRGGBB"
]
DRAWABLE = [name for name in FORMATS if name not in ("YUY2", "UYVY")]
#: Those that the CUDA memory of every supported GStreamer can hold.
IN_CUDA_MEMORY = [name for name in DRAWABLE if not re.match("GRAY|x|AYUV|VUYA|ARGB64|RGBA64", name)]


@pytest.fixture
def overlay(spawn, folder):
    """Starts the element, and gives a function from a Picture and its regions to another."""
    with contextlib.ExitStack() as ends:

        def start(backend, options="", wrapper=()):
            before, after = (folder / f"{name}-{len(start.processes)}" for name in "ab")
            memory = "host" if backend == "host" else "cuda"
            producer = ends.enter_context(cudaring.Producer(before, memory=memory))
            source, sink = gst.source(before), gst.sink(after, backend, "sync=false async=false")
            line = f"{source} ! cudaringoverlay {options} ! {sink}"
            start.processes.append(spawn([*wrapper, *gst.command(line)], gst.environment()))
            originals, results = (
                ends.enter_context(cudaring.Consumer(address, connection_timeout=PATIENCE))
                for address in (before, after)
            )
            assert producer.wait_for_consumers(2, timeout=PATIENCE)
            start.processes[-1].wait_for("Setting pipeline to PLAYING")
            wait_until(lambda: results.stats().connected, "the output")

            def draw(picture, regions):
                picture.publish(producer, regions=regions)
                with results.receive(PATIENCE) as result, originals.receive(PATIENCE) as slot:
                    assert [one.label for one in result.regions] == [one.label for one in regions]
                    drawn = with_planes_of(result, picture)
                    assert equal(with_planes_of(slot, picture), picture), "it wrote into the slot"
                return drawn

            draw.end = producer.close
            return draw

        start.processes = []
        yield start


def with_planes_of(frame, picture):
    result = copy.copy(picture)
    result.planes = [np.from_dlpack(plane, device="cpu").copy() for plane in frame.planes]
    return result


def equal(a, b):
    return all(map(np.array_equal, a.planes, b.planes))


def changed(a, b):
    """For each pixel."""
    letters = set("".join(a.format.planes))
    return np.any([a.component(letter) != b.component(letter) for letter in letters], axis=0)


def black(width, height):
    picture = Picture("RGB", width, height)
    picture.planes[0][:] = 0
    return picture


def crowd(count, width, height, seed=0):
    """Boxes that overlap each other and every edge, and some that are far outside."""
    random = np.random.default_rng(seed)
    regions = [
        Region(f"kind {number % 7}", x, y, abs(across), abs(down), random.random(), number)
        for number, (x, y, across, down) in enumerate(
            random.uniform(-0.3, 1.1, (count - 4, 4)) * (width, height, width / 2, height / 2)
        )
    ]
    return [
        Region("all", -1e300, -1e300, 1.7e308, 1.7e308, -1e300, 2**64 - 1),
        Region("far", 1e12, 1e12, 1e12, 1e12),
        Region("w" * 5000, width - 0.5, height - 0.5, 9, 9),
        Region("", 3, 3, 0, 0),
        *regions,
    ]


@each_memory
def test_a_box_has_its_colour_in_every_format_and_the_rest_is_unchanged(overlay, backend):
    draw = overlay(backend, "captions=false")
    pictures = [
        Picture(name, 67, 35) for name in (DRAWABLE if backend == "host" else IN_CUDA_MEMORY)
    ]
    pictures += [
        Picture(name, 67, 35, standard=standard, full_range=full_range)
        for name in ("NV12", "P010_10LE")
        for standard in ("bt601", "bt709", "bt2020")
        for full_range in (False, True)
    ]
    outline = np.zeros((35, 67), bool)
    outline[4:30, 10:50] = True
    outline[6:28, 12:48] = False
    for track, picture in enumerate(pictures):
        drawn = draw(picture, [Region("cat", 10.5, 4, 39, 26, track_id=track)])
        colour = PALETTE[track % len(PALETTE)]
        if picture.name.startswith("GRAY"):
            colour = np.dot(colour, (0.299, 0.587, 0.114))
        assert abs(drawn.rgb()[outline] - colour).max() < 2, picture.caps
        assert not changed(drawn, picture)[~outline].any(), picture.caps
        if "A" in "".join(picture.format.planes):
            assert (drawn.component("A")[outline] == 2**picture.format.depth - 1).all()


def test_a_caption_is_plain_text_that_stays_in_the_frame(overlay):
    draw, picture = overlay("host"), black(640, 360)

    def caption(label, x=100, y=100, **details):
        """The plate and its text, cut out of the frame."""
        pixels = draw(picture, [Region(label, x, y, 2, 2, **details)]).planes[0].max(2)
        pixels[y : y + 2, x : x + 2] = 0
        rows, columns = np.nonzero(pixels)
        return pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]

    labels = ["person", "человек", "άνθρωπος", "شخص", "<b>person</b>", "<b", "&amp;", "%s%n"]
    captions = [caption(label, track_id=0) for label in labels]
    assert len({each.tobytes() for each in captions}) == len(labels)
    for each in captions:
        assert len(each) == 16 and (each < 64).sum() > 30
    assert captions[4].shape[1] > captions[0].shape[1] + 30

    whole = caption("person", confidence=0.5)
    assert whole.shape[1] > caption("person").shape[1]
    for x, y in (0, 0), (638, 0), (0, 358), (638, 358):
        assert caption("person", x, y, confidence=0.5).shape == whole.shape
    assert caption("person " * 500).shape[1] < 320


@each_memory
def test_labels_that_never_repeat_are_all_drawn_though_the_cache_is_bounded(overlay, backend):
    draw, picture = overlay(backend), black(400, 360)

    def frame(number):
        labels = (f"{number} {row} {'=' * 40}" for row in range(20))
        return draw(
            picture, [Region(label, 0, 16 * row + 16, 2, 2) for row, label in enumerate(labels)]
        )

    # The cache holds 14 frames of these.
    first, *_, last = map(frame, range(30))
    assert equal(frame(0), first) and equal(frame(29), last)
    assert last.planes[0][8:320:16, 0].any(axis=1).all()


def check_against_the_cpu(overlay, draw, cases):
    twin = overlay("host")
    for name, width, height, count in cases:
        picture, regions = Picture(name, width, height), crowd(count, width, height)
        drawn = draw(picture, regions)
        assert equal(drawn, twin(picture, regions)), (name, width, height, count)
        assert not equal(drawn, picture)


HOSTILE = [("NV12", 321, 181, 4096), ("RGB", 1, 1, 30), ("P010_10LE", 3, 701, 60)]


@each_memory
def test_any_boxes_give_the_same_pixels_as_on_the_cpu(overlay, backend):
    cases = [*HOSTILE]
    if backend != "host":
        cases += [(name, 333, 201, 40) for name in IN_CUDA_MEMORY]
        cases += [("NV12", 1920, 1080, 20), ("P010_10LE", 3840, 2160, 100)]
    check_against_the_cpu(overlay, overlay(backend), cases)


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_no_fault(overlay, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    options = f"--tool={tool}", "--report-api-errors=no", "--target-processes=application-only"
    draw = overlay("stream", wrapper=["compute-sanitizer", "--error-exitcode=9", *options])
    cases = [(name, 333, 201, 40) for name in ("I420", "BGR", "RGBA", "P010_10LE")]
    check_against_the_cpu(overlay, draw, cases + (HOSTILE if tool == "memcheck" else []))
    draw.end()
    assert re.search(r"SUMMARY: 0 (errors|hazards)", overlay.processes[0].succeeds())
