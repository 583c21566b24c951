"""That to_tensor makes the right pixels: against float64, and against others' code."""

import itertools
import random
import shutil
import sys

import numpy as np
import pytest

from python.pictures import FORMATS, STANDARDS, Picture, fitted, images_of, letterbox, values_of
from support import built, clips, machine
from support import launch as gst

cudaring = built.package()

INTERPOLATIONS = "linear", "nearest", "antialias"
FITS = "letterbox", "stretch", "crop"

#: In levels of 255. A whole level is promised, and float32 does far better.
TOLERANCE = 0.1


def error(actual, expected):
    assert actual.shape == expected.shape
    return abs(actual.astype(np.float64) - expected).max()


def test_every_format_standard_and_range(frame_of, memory):
    for seed, name in enumerate(FORMATS):
        pictures = [Picture(name, 37, 23, seed)]
        pictures += [
            Picture(name, 37, 23, seed, *each)
            for each in itertools.product(STANDARDS, (False, True))
        ]
        frames = [frame_of(picture, memory) for picture in pictures]
        for size, interpolation in itertools.product([(16, 13), (83, 52)], INTERPOLATIONS):
            images = images_of(cudaring.to_tensor(frames, size, interpolation=interpolation))
            for picture, image in zip(pictures, images, strict=True):
                expected = fitted(picture.rgb(), size, interpolation=interpolation)
                assert error(image, expected) < TOLERANCE, (picture.caps, size, interpolation)


def test_any_mix_of_sizes_formats_and_regions(frame_of, memory):
    chance = random.Random(1)

    def length():
        return chance.choice([1, 2, 3, chance.randint(4, 40), chance.randint(41, 300)])

    for seed in range(60):
        names = [chance.choice(["NV12", "NV21", *FORMATS]) for _ in range(3)]
        pictures = [Picture(name, length(), length(), seed) for name in names]
        frames = [frame_of(picture, memory) for picture in pictures]
        options = {
            "size": (length(), length()),
            "fit": chance.choice(FITS),
            "interpolation": chance.choice(INTERPOLATIONS),
            "fill": chance.randint(0, 255),
        }
        regions, crops = [], []
        for picture in pictures:
            regions.append([cudaring.Region("whole", -5, -5, 999, 999)])
            crops.append(picture.rgb())
            # With many, the rows no longer fit in the kernel's arguments.
            for _ in range(chance.choice([0, 2, 12])):
                x, y = chance.randrange(picture.width), chance.randrange(picture.height)
                width, height = length(), length()
                regions[-1].append(cudaring.Region("part", x, y, width, height))
                crops.append(picture.rgb()[y : y + height, x : x + width])
        images = images_of(cudaring.to_tensor(frames, regions=regions, **options))
        for row, (image, crop) in enumerate(zip(images, crops, strict=True)):
            assert error(image, fitted(crop, **options)) < TOLERANCE, (seed, row, options)


@pytest.mark.parametrize("source", [(1920, 1080), (2304, 1296), (16384, 3)])
def test_large_frames(frame_of, memory, source):
    picture = Picture("NV12", *source)
    batch = cudaring.to_tensor(frame_of(picture, memory), (640, 640))
    assert error(images_of(batch)[0], fitted(picture.rgb(), (640, 640))) < 1


def test_the_most_rows(frame_of, memory):
    picture = Picture("NV12", 32, 32)
    regions = [cudaring.Region("", n % 32, n // 32, 1, 1) for n in range(1024)]
    batch = cudaring.to_tensor(frame_of(picture, memory), (1, 1), regions=[regions])
    assert error(images_of(batch).reshape(32, 32, 3), picture.rgb()) < TOLERANCE


def test_every_type_layout_and_order_of_channels(frame_of, memory):
    picture = Picture("NV12", 50, 31)
    frame = frame_of(picture, memory)
    choices = (
        [(24, 24), (23, 21)],
        ["NCHW", "NHWC"],
        ["RGB", "BGR", "GRAY"],
        ["float32", "float16", "uint8"],
    )
    for size, layout, channels, dtype in itertools.product(*choices):
        rgb = fitted(picture.rgb(), size)
        expected = {"RGB": rgb, "BGR": rgb[..., ::-1], "GRAY": rgb @ [[0.299], [0.587], [0.114]]}[
            channels
        ]
        options, tolerance = {}, 0.5 + TOLERANCE
        if dtype != "uint8":
            count = expected.shape[-1]
            options = {
                "scale": 1 / 128,
                "mean": [0.9, 1.1, 0.7][:count],
                "std": [0.5, 2, -1][:count],
            }
            expected, tolerance = (expected / 128 - options["mean"]) / options["std"], 0.002
        values = values_of(
            cudaring.to_tensor(
                [frame], size, layout=layout, channels=channels, dtype=dtype, **options
            )
        )
        assert values.dtype == dtype and values.flags.c_contiguous
        image = values[0] if layout == "NHWC" else values[0].transpose(1, 2, 0)
        assert error(image, expected) < tolerance, (size, layout, channels, dtype)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("scale", [1e-9, 1e-6, 1 / 255, -3, 300])
def test_float16_is_rounded_as_numpy_does(frame_of, memory, scale):
    frame = frame_of(Picture("RGB", 64, 64), memory)
    single, half = (
        values_of(cudaring.to_tensor(frame, (99, 99), scale=scale, dtype=dtype))
        for dtype in ("float32", np.float16)
    )
    assert np.array_equal(half, single.astype(np.float16))


def test_bfloat16_is_rounded_as_pytorch_does(frame_of, memory):
    torch = pytest.importorskip("torch")
    frame = frame_of(Picture("RGB", 64, 64), memory)
    single, half = (
        torch.from_dlpack(cudaring.to_tensor(frame, (99, 99), mean=0.4, dtype=dtype))
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert torch.equal(half, single.bfloat16())


def test_the_letterbox_is_where_ultralytics_puts_it(frame_of):
    chance = random.Random(2)
    white = Picture("GRAY8", 2000, 2000)
    white.planes[0][...] = 255
    frame = frame_of(white, "host")
    halves = [((8, 5), (4, 4)), ((8, 7), (4, 4)), ((3, 8), (4, 4))]  # A side of 2.5, 3.5 or 1.5
    others = [
        [(chance.randint(1, most), chance.randint(1, most)) for most in (2000, 90)]
        for _ in range(1000)
    ]
    for (width, height), size in halves + others:
        region = cudaring.Region("", 0, 0, width, height)
        batch = cudaring.to_tensor(
            frame, size, regions=[[region]], fill=0, dtype="uint8", channels="GRAY"
        )
        left, top, new_width, new_height = letterbox(width, height, size)
        expected = np.zeros(size[::-1])
        expected[top : top + new_height, left : left + new_width] = 255
        assert np.array_equal(values_of(batch)[0, 0], expected), (width, height, size)
        [box] = batch.to_source(0, [(left, top, left + new_width, top + new_height)])
        assert box == pytest.approx((0, 0, width, height), abs=1e-9)


@pytest.mark.parametrize(
    ("field", "height", "standard", "full_range"),
    [
        ("", 576, "bt601", False),
        ("", 578, "bt709", False),
        (", colorimetry=(string)bt2020, framerate=(fraction)30/1", 8, "bt2020", False),
        (",colorimetry = bt2020-10;", 8, "bt2020", False),
        (', colorimetry=(string)"1:3:5:1"', 8, "bt709", True),
        (", colorimetry=(string)0:3:0:0", 8, "bt709", False),
        (", colorimetry=(string)1:0:0:0", 8, "bt601", True),
        (", colorimetry=(string)1:0:5:1", 578, "bt601", True),
        (", colorimetry=(string)2:0:0:0", 578, "bt709", False),
        (", colorimetry=(string)0:0:0:0", 8, "bt601", False),
        (", colorimetry=(string)sRGB", 8, "bt601", False),
        (", colorimetry=(string)nonsense", 8, "bt601", False),
        (", old-colorimetry=(string)bt709, colorimetry-of=bt709", 8, "bt601", False),
        (", colorimetry=(", 8, "bt601", False),
    ],
)
def test_the_caps_give_the_matrix_and_the_range(frame_of, field, height, standard, full_range):
    picture = Picture("NV12", 8, height, 0, standard, full_range)
    picture.caps = f"video/x-raw, format=(string)NV12, width=8, height={height}{field}"
    batch = cudaring.to_tensor(frame_of(picture, "host"), (8, height))
    assert error(images_of(batch)[0], picture.rgb()) < TOLERANCE


@pytest.mark.parametrize(
    ("colorimetry", "tags"),
    [("1:0:0:0", "-color_range pc"), ("0:3:0:0", "-colorspace bt709")],
    ids=["no matrix", "no range"],
)
def test_half_a_colorimetry_is_completed_as_by_ffmpeg(frame_of, memory, folder, colorimetry, tags):
    picture = Picture("Y444", 16, 600)
    picture.caps += f",colorimetry={colorimetry}"
    for chroma in picture.planes[1:]:
        chroma[...] = chroma // 2 + 64  # Further out, ffmpeg's arithmetic overflows.
    np.stack(picture.planes).tofile(folder / "yuv")
    source = f"-f rawvideo -pix_fmt yuv444p -s 16x600 {tags} -i {folder}/yuv"
    theirs = np.fromfile(clips.make(folder / "out.rgb", f"{source} -pix_fmt rgb24"), np.uint8)
    assert error(frame_of(picture, memory).to_numpy(), theirs.reshape(600, 16, 3)) <= 2


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        ("pixel-aspect-ratio=2/1", (96, 48)),
        ("pixel-aspect-ratio=(fraction)2/3", (32, 48)),
        ("interlace-mode=alternate", (48, 96)),
        ("pixel-aspect-ratio=0/1", (48, 48)),
        ("pixel-aspect-ratio=1/0", (48, 48)),
    ],
)
def test_a_letterbox_has_the_shape_that_the_pixels_show(frame_of, memory, field, shown):
    picture, size = Picture("NV12", 48, 48), (64, 60)
    picture.caps += f",{field}"
    frame = frame_of(picture, memory)
    for regions, side in (None, 48), ([[cudaring.Region("", 0, 0, 24, 24)]], 24):
        batch = cudaring.to_tensor(frame, size, regions=regions)
        left, top, width, height = letterbox(*shown, size)
        expected = np.full((60, 64, 3), 114.0)
        expected[top : top + height, left : left + width] = fitted(
            picture.rgb()[:side, :side], (width, height), "stretch"
        )
        assert error(images_of(batch)[0], expected) < TOLERANCE
        [box] = batch.to_source(0, [(left, top, left + width / 2, top + height / 2)])
        assert box == pytest.approx((0, 0, side / 2, side / 2))
    assert frame.to_numpy().shape == (48, 48, 3)


@pytest.mark.parametrize(
    ("ratio", "box"),
    [("2/1", (12, 0, 36, 48)), ("1/2", (0, 12, 48, 36)), ("2147483647/1", (24, 0, 24, 48))],
)
def test_a_crop_has_the_shape_that_the_pixels_show(frame_of, memory, ratio, box):
    picture = Picture("NV12", 48, 48)
    picture.caps += f",pixel-aspect-ratio={ratio}"
    batch = cudaring.to_tensor(frame_of(picture, memory), (32, 32), fit="crop")
    assert batch.to_source(0, [(0, 0, 32, 32)])[0] == pytest.approx(box, abs=1e-3)


def test_a_named_colorimetry_overrides_only_yuv_frames(frame_of):
    yuv, rgb = Picture("NV12", 8, 8, 0, "bt709", True), Picture("RGB", 8, 8)
    batch = cudaring.to_tensor(
        [frame_of(yuv, "host"), frame_of(rgb, "host")], (8, 8), colorimetry="bt601"
    )
    yuv.standard, yuv.full_range = "bt601", False
    assert error(images_of(batch), np.stack([yuv.rgb(), rgb.rgb()])) < TOLERANCE


@pytest.mark.parametrize("colorimetry", ["", "bt709", "bt2020", "smpte240m", "1:4:0:0", "2:2:0:0"])
def test_colours_agree_with_videoconvert(launch, address, folder, colorimetry):
    field = f",colorimetry={colorimetry}" if colorimetry else ""
    convert = "videoconvert chroma-mode=none dither=none ! video/x-raw,format=ARGB64"
    pipeline = launch(
        f"videotestsrc num-buffers=1 pattern=colors ! "
        f"video/x-raw,format=Y444_16LE,width=64,height=600{field} ! tee name=t "
        f"t. ! queue ! {gst.sink(address, 'host', 'wait-for-consumers=1')} "
        f"t. ! queue ! {convert} ! filesink location={folder}/rgb"
    )
    with cudaring.Consumer(address, connection_timeout=None) as ring:
        ours = ring.receive().to_numpy()
    pipeline.succeeds()
    theirs = np.fromfile(folder / "rgb", np.uint16).reshape(600, 64, 4)[..., 1:] / 257
    assert error(ours, theirs) <= 2


def test_every_format_is_laid_out_as_in_gstreamer(launch, folder):
    source = "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffc87832"
    launch(
        " ".join(
            f"{source} ! video/x-raw,format={name},width=9,height=7 ! "
            + gst.sink(folder / name, "host", "wait-for-consumers=1")
            for name in FORMATS
        )
    )
    for name in FORMATS:
        with cudaring.Consumer(folder / name, connection_timeout=None) as ring:
            pixels = ring.receive().to_numpy()
        if name.startswith("GRAY"):
            assert (pixels == pixels[0, 0, 0]).all() and 120 < pixels[0, 0, 0] < 145
        else:
            assert error(pixels, np.full((7, 9, 3), (0xC8, 0x78, 0x32))) <= 4, name


@pytest.mark.parametrize(
    ("source", "size"),
    [((1920, 1080), (416, 416)), ((2304, 1296), (640, 640)), ((98, 62), (640, 480))],
)
def test_within_two_levels_of_opencv(frame_of, memory, source, size):
    cv2 = pytest.importorskip("cv2")
    picture = Picture("NV12", *source)
    # OpenCV raises a luma below 16 before it converts, which the standards do not.
    luma, chroma = picture.planes
    luma[luma < 16] = 16
    rgb = cv2.cvtColor(np.vstack([luma, chroma.reshape(len(chroma), -1)]), cv2.COLOR_YUV2RGB_NV12)
    batch = cudaring.to_tensor(frame_of(picture, memory), size, fit="stretch", colorimetry="bt601")
    assert error(images_of(batch)[0], cv2.resize(rgb, size)) <= 2


@pytest.mark.parametrize("size", [(224, 224), (31, 500), (700, 450)])
def test_antialias_is_within_two_levels_of_torchvision(frame_of, memory, size):
    functional = pytest.importorskip("torchvision.transforms.v2.functional")
    picture = Picture("RGB", 641, 363)
    expected = functional.resize(functional.to_image(picture.planes[0]), size[::-1], antialias=True)
    batch = cudaring.to_tensor(
        frame_of(picture, memory), size, fit="stretch", interpolation="antialias"
    )
    assert error(images_of(batch)[0], expected.permute(1, 2, 0).numpy()) <= 2


@pytest.mark.gpu
def test_compute_sanitizer_finds_no_stray_access(spawn):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    cases = [
        f"{__file__}::{name}[cuda]"
        for name in ("test_any_mix_of_sizes_formats_and_regions", "test_the_most_rows")
    ]
    cases.append(f"{machine.ROOT}/tests/python/test_hdr.py::test_hdr_and_sdr_rows_mix[cuda]")
    options = "--error-exitcode=9", "--report-api-errors=no", "--target-processes=application-only"
    run = spawn(
        ["compute-sanitizer", *options, sys.executable, "-m", "pytest", "--nested", *cases],
        machine.environment(),
    )
    output = run.succeeds(300)
    assert "3 passed" in output and "ERROR SUMMARY: 0 errors" in output
