"""That PQ and HLG frames are tone-mapped: against float64, fixed levels, and ffmpeg."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from python.pictures import PRIMARIES, Picture, fitted, images_of, pq_of, tone_mapped, values_of
from support import built, clips

cudaring = built.package()

FrameOf = Callable[[Picture, str], Any]

MASTERING = "mastering-display-info=(string)35400:14600:8500:39850:6550:2300:15635:16450:{}:50"


def hdr_picture(name: str, fields: str) -> Picture:
    picture = Picture(name, 37, 23)
    picture.standard = "bt2020"
    picture.caps += f",{fields}"
    return picture


def greys(signals: np.ndarray, fields: str) -> Picture:
    """A row of pixels with those signals, from 0 to 1."""
    picture = Picture("Y444_10LE", len(signals), 1)
    picture.planes[0][...] = np.round(64 + 876 * signals)
    picture.planes[1][...] = picture.planes[2][...] = 512
    picture.caps += f",{fields}"
    return picture


def assert_close(actual: np.ndarray, expected: np.ndarray) -> None:
    """It compares the light, since BT.1886's signal is infinitely steep at black."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose((actual / 255) ** 2.4, (expected / 255) ** 2.4, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("fields", "transfer", "peak", "primaries"),
    [
        ("colorimetry=bt2100-pq", "pq", 10000, "bt2020"),
        ("colorimetry=bt2100-hlg,content-light-level=4000:400", "hlg", 1000, "bt2020"),
        (f"colorimetry=bt2100-pq,{MASTERING.format(40000000)}", "pq", 4000, "bt2020"),
        (
            f"colorimetry=2:6:14:7,{MASTERING.format(40000000)},content-light-level=600:80",
            "pq",
            600,
            "bt2020",
        ),
        (
            f"colorimetry=2:0:14:0,{MASTERING.format(1000)},content-light-level=0:0",
            "pq",
            10000,
            "bt2020",
        ),
        (f"colorimetry=2:6:14:{PRIMARIES['p3'][1]}", "pq", 10000, "p3"),
        (f"colorimetry=2:6:15:{PRIMARIES['bt709'][1]}", "hlg", 1000, "bt709"),
    ],
)
def test_the_caps_choose_the_transfer_the_peak_and_the_primaries(
    frame_of: FrameOf, memory: str, fields: str, transfer: str, peak: int, primaries: str
) -> None:
    picture = hdr_picture("P010_10LE", fields)
    frame = frame_of(picture, memory)
    expected = tone_mapped(picture.rgb(), transfer, peak, primaries)
    assert_close(images_of(cudaring.to_tensor(frame, (37, 23)))[0], expected)
    assert abs(frame.to_numpy("BGR")[..., ::-1] - expected).mean() < 0.5


def test_hdr_and_sdr_rows_mix(frame_of: FrameOf, memory: str) -> None:
    pictures = {
        None: Picture("NV12", 37, 23),
        ("pq", 10000): hdr_picture("GBR_12LE", "colorimetry=1:1:14:7"),
        ("hlg", 1000): hdr_picture("NV12", "colorimetry=bt2100-hlg"),
    }
    frames = [frame_of(picture, memory) for picture in pictures.values()]
    size = 45, 40
    is_picture = fitted(np.zeros((23, 37, 3)), size) == 0
    # With 30 rows, they no longer fit in the kernel's arguments.
    for copies, interpolation in itertools.product([1, 10], ["linear", "nearest", "antialias"]):
        options = {"size": size, "interpolation": interpolation}
        images = images_of(cudaring.to_tensor(frames * copies, **options))
        for image, (hdr, picture) in zip(images, itertools.cycle(pictures.items())):
            scaled = fitted(picture.rgb(), **options)
            assert_close(
                image, np.where(is_picture, tone_mapped(scaled, *hdr), 114) if hdr else scaled
            )
        assert np.array_equal(images[0], images_of(cudaring.to_tensor(frames[0], **options))[0])


def test_rows_past_an_hdr_batch_get_the_border(frame_of: FrameOf, memory: str) -> None:
    arrays = pytest.importorskip("cupy") if memory == "cuda" else np
    out = arrays.zeros((2, 3, 23, 37), "uint8")
    frame = frame_of(hdr_picture("P010_10LE", "colorimetry=bt2100-pq"), memory)
    batch = cudaring.to_tensor(frame, (37, 23), dtype="uint8", out=out)
    assert np.array_equal(values_of(batch)[0].transpose(1, 2, 0), frame.to_numpy())
    assert (out[1] == 114).all()


def test_bt2408s_reference_levels_are_the_same_in_pq_and_hlg(
    frame_of: FrameOf, memory: str
) -> None:
    """Black, an 18% grey card, reference white, and the peak."""
    pq = greys(
        pq_of(np.array([0, 26, 203, 1000])), "colorimetry=bt2100-pq,content-light-level=1000:0"
    )
    hlg = greys(np.array([0, 0.38, 0.75, 1]), "colorimetry=bt2100-hlg")
    for picture in pq, hlg:
        pixels = frame_of(picture, memory).to_numpy()[0]
        assert abs(pixels - np.array([[0], [108], [230], [255]])).max() <= 1


def test_pq_that_sdr_can_show_is_within_two_levels_of_ffmpegs(
    frame_of: FrameOf, memory: str, folder: Path
) -> None:
    """Tone mappers differ in their roll-off, so this has no highlights."""
    picture = Picture("GBR_16LE", 64, 64)
    picture.caps += ",colorimetry=1:1:14:7,content-light-level=203:50"
    for plane in picture.planes:
        plane[...] = 28000 + plane // 20  # From 44 to 72 nits, which is within BT.709's gamut.
    np.stack(picture.planes).tofile(folder / "pq")
    filters = (
        "setparams=color_trc=smpte2084:color_primaries=bt2020,"
        "scale=out_transfer=iec61966-2-1:out_primaries=bt709,format=rgb48le"
    )
    if "out_transfer" not in clips.help_on("filter=scale"):
        pytest.skip("needs ffmpeg 8")
    source = f"-f rawvideo -pix_fmt gbrp16le -s 64x64 -i {folder}/pq"
    srgb = np.fromfile(clips.make(folder / "out.rgb", f"{source} -vf {filters}"), "u2") / 65535
    theirs = 255 * ((srgb + 0.055) / 1.055).reshape(64, 64, 3)  # sRGB's light, as BT.1886's signal.
    assert abs(frame_of(picture, memory).to_numpy() - theirs).max() <= 2


def test_the_colorimetry_option_turns_tone_mapping_off_or_on(frame_of: FrameOf) -> None:
    picture = hdr_picture("P010_10LE", "colorimetry=bt2100-pq")
    frame = frame_of(picture, "host")
    for name, expected in (
        ("bt2020", picture.rgb()),
        ("bt2100-hlg", tone_mapped(picture.rgb(), "hlg", 1000)),
    ):
        assert_close(images_of(cudaring.to_tensor(frame, (37, 23), colorimetry=name))[0], expected)
