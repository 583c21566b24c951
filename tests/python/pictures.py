"""Pictures in each format, and what a batch of them should be, in float64 and with no cudaring."""

from dataclasses import dataclass

import numpy as np

#: The shares of red and of blue in luma, and GStreamer's number, for each standard.
STANDARDS = {
    "bt601": (0.299, 0.114, 4),
    "bt709": (0.2126, 0.0722, 3),
    "bt2020": (0.2627, 0.0593, 6),
}


@dataclass(frozen=True)
class Format:
    #: The components of each plane. One plane with more than one has them interleaved.
    planes: tuple[str, ...]
    #: Pixels across and down that share a chroma sample.
    subsampling: tuple[int, int] = (1, 1)
    depth: int = 8
    shift: int = 0

    @property
    def is_yuv(self):
        return "U" in "".join(self.planes)


FORMATS = {
    "NV12": Format(("Y", "UV"), (2, 2)),
    "NV21": Format(("Y", "VU"), (2, 2)),
    "I420": Format(("Y", "U", "V"), (2, 2)),
    "YV12": Format(("Y", "V", "U"), (2, 2)),
    "Y42B": Format(("Y", "U", "V"), (2, 1)),
    "Y444": Format(("Y", "U", "V")),
    "YUY2": Format(("YUYV",), (2, 1)),
    "UYVY": Format(("UYVY",), (2, 1)),
    "P010_10LE": Format(("Y", "UV"), (2, 2), 10, 6),
    "P012_LE": Format(("Y", "UV"), (2, 2), 12, 4),
    "P016_LE": Format(("Y", "UV"), (2, 2), 16),
    **{f"I420_{n}LE": Format(("Y", "U", "V"), (2, 2), n) for n in (10, 12)},
    **{f"I422_{n}LE": Format(("Y", "U", "V"), (2, 1), n) for n in (10, 12)},
    **{f"Y444_{n}LE": Format(("Y", "U", "V"), depth=n) for n in (10, 12, 16)},
    **{f"GBR_{n}LE": Format(("G", "B", "R"), depth=n) for n in (10, 12, 16)},
    "GRAY8": Format(("Y",)),
    "GRAY16_LE": Format(("Y",), depth=16),
    "RGBP": Format(("R", "G", "B")),
    "BGRP": Format(("B", "G", "R")),
    "GBR": Format(("G", "B", "R")),
    "GBRA": Format(("G", "B", "R", "A")),
    "ARGB64": Format(("ARGB",), depth=16),
    "RGBA64_LE": Format(("RGBA",), depth=16),
    **{name: Format((name,)) for name in ("RGB", "BGR", "AYUV", "VUYA")},
    **{name: Format((name,)) for name in ("RGBA", "BGRA", "ARGB", "ABGR")},
    **{name: Format((name,)) for name in ("RGBx", "BGRx", "xRGB", "xBGR")},
}


class Picture:
    """Noise over the whole range of each sample, so that most pixels need clamping."""

    def __init__(self, name, width, height, seed=0, standard=None, full_range=None):
        self.name, self.format = name, FORMATS[name]
        self.width, self.height = width, height
        self.standard = standard or ("bt709" if height > 576 else "bt601")
        self.full_range = not self.format.is_yuv if full_range is None else full_range
        self.caps = f"video/x-raw,format={name},width={width},height={height}"
        if standard:
            matrix = STANDARDS[standard][2] if self.format.is_yuv else 1
            self.caps += f",colorimetry=(string){1 if self.full_range else 2}:{matrix}:5:1"

        random = np.random.default_rng(seed)
        across, down = self.format.subsampling
        self.planes = []
        for letters in self.format.planes:
            shape = (
                (-(-height // down), -(-width // across))
                if set(letters) & set("UV")
                else (height, width)
            )
            samples = random.integers(1 << self.format.depth, size=(*shape, len(letters)))
            samples = (samples << self.format.shift).astype(
                "u1" if self.format.depth == 8 else "u2"
            )
            self.planes.append(samples[..., 0] if len(letters) == 1 else samples)

    def component(self, letter):
        """One value for each pixel."""
        letters, plane = next(
            pair for pair in zip(self.format.planes, self.planes, strict=True) if letter in pair[0]
        )
        columns = [index for index, each in enumerate(letters) if each == letter]
        samples = np.atleast_3d(plane)[..., columns].reshape(len(plane), -1) >> self.format.shift
        if letter in "UV":
            samples = samples.repeat(self.format.subsampling[0], 1).repeat(
                self.format.subsampling[1], 0
            )
        return samples[: self.height, : self.width].astype(np.float64)

    def rgb(self):
        """From 0 to 255, clamped and not rounded."""
        level, largest = 2.0 ** (self.format.depth - 8), 2.0**self.format.depth - 1

        def luma(letter):
            values = self.component(letter)
            return values / largest if self.full_range else (values / level - 16) / 219

        if self.format.is_yuv:
            kr, kb, _ = STANDARDS[self.standard]
            span = largest if self.full_range else 224 * level
            y, (cb, cr) = luma("Y"), ((self.component(c) - 128 * level) / span for c in "UV")
            red, blue = y + 2 * (1 - kr) * cr, y + 2 * (1 - kb) * cb
            colours = red, (y - kr * red - kb * blue) / (1 - kr - kb), blue
        else:
            colours = [
                luma(letter) for letter in ("YYY" if self.format.planes == ("Y",) else "RGB")
            ]
        return np.stack(colours, -1).clip(0, 1) * 255

    def publish(self, producer, **options):
        """Through a slot, since a list of planes cannot say that a YUY2 frame's width is odd."""
        if producer.memory == "cuda":
            import cupy as arrays
        else:
            arrays = np
        slot = producer.acquire(self.name, self.width, self.height)
        for target, samples in zip(slot.planes, self.planes, strict=True):
            arrays.from_dlpack(target)[...] = arrays.asarray(samples)
        assert producer.publish(slot, caps=self.caps, **options)


#: The x and y of red, green and blue, and GStreamer's number, for each set of primaries.
PRIMARIES = {
    "bt709": ([(0.640, 0.330), (0.300, 0.600), (0.150, 0.060)], 1),
    "bt2020": ([(0.708, 0.292), (0.170, 0.797), (0.131, 0.046)], 7),
    "p3": ([(0.680, 0.320), (0.265, 0.690), (0.150, 0.060)], 11),
}


def _to_xyz(primaries: str) -> np.ndarray:
    def xyz(x: float, y: float) -> list[float]:
        return [x / y, 1, (1 - x - y) / y]

    columns = np.transpose([xyz(*point) for point in PRIMARIES[primaries][0]])
    return columns * np.linalg.solve(columns, xyz(0.3127, 0.3290))


def pq_of(nits: np.ndarray | float) -> np.ndarray:
    root = (np.asarray(nits) / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * root) / (1 + 18.6875 * root)) ** 78.84375


def _nits_of(pq: np.ndarray) -> np.ndarray:
    root = pq ** (1 / 78.84375)
    ratio = (root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)
    return 10000 * ratio ** (1 / 0.1593017578125)


def tone_mapped(
    rgb: np.ndarray, transfer: str, peak: float, primaries: str = "bt2020"
) -> np.ndarray:
    """By ITU-R BT.2100 and BT.2408 Annex 5, as they are printed. Both run from 0 to 255."""
    signal = rgb / 255
    if transfer == "pq":
        nits = _nits_of(signal)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal > 0.5, bright, signal**2 / 3)
        nits = 1000 * (scene @ [[0.2627], [0.6780], [0.0593]]) ** 0.2 * scene
    largest = nits.max(-1, keepdims=True).clip(1e-12)
    e1, max_lum = (pq_of(largest) / pq_of(peak)).clip(0, 1), pq_of(203) / pq_of(peak)
    ks = 1.5 * max_lum - 0.5
    t = (e1 - ks) / (1 - ks)
    spline = (
        (2 * t**3 - 3 * t**2 + 1) * ks
        + (t**3 - 2 * t**2 + t) * (1 - ks)
        + (-2 * t**3 + 3 * t**2) * max_lum
    )
    light = nits * _nits_of(np.where(e1 < ks, e1, spline) * pq_of(peak)) / largest / 203
    light = light @ np.linalg.solve(_to_xyz("bt709"), _to_xyz(primaries)).T
    return light.clip(0, 1) ** (1 / 2.4) * 255


def _weights(count, resized, interpolation):
    """A matrix from `count` pixels to `resized`, with half-pixel centres."""
    if interpolation == "nearest":
        return np.eye(count)[(2 * np.arange(resized) + 1) * count // (2 * resized)]
    centres = (np.arange(resized) + 0.5) * count / resized - 0.5
    if interpolation == "linear":
        centres = centres.clip(0, count - 1)
    radius = max(count / resized, 1) if interpolation == "antialias" else 1
    weights = (1 - abs(np.arange(count) - centres[:, None]) / radius).clip(0)
    return weights / weights.sum(1, keepdims=True)


def letterbox(width, height, size):
    """The left, top, width and height of the picture, by Ultralytics' formulas."""
    ratio = min(size[0] / width, size[1] / height)
    new_width, new_height = max(round(width * ratio), 1), max(round(height * ratio), 1)
    left, top = round((size[0] - new_width) / 2 - 0.1), round((size[1] - new_height) / 2 - 0.1)
    return left, top, new_width, new_height


def fitted(rgb, size, fit="letterbox", interpolation="linear", fill=114):
    """An image of (height, width, 3), from 0 to 255."""
    height, width, _ = rgb.shape
    left, top, new_width, new_height = (
        letterbox(width, height, size) if fit == "letterbox" else (0, 0, *size)
    )
    if fit == "crop":
        ratio = max(size[0] / width, size[1] / height)
        new_width, new_height = round(width * ratio), round(height * ratio)
    down, across = (
        _weights(height, new_height, interpolation),
        _weights(width, new_width, interpolation),
    )
    if fit == "crop":
        down = down[(new_height - size[1]) // 2 :][: size[1]]
        across = across[(new_width - size[0]) // 2 :][: size[0]]
    image = np.full((size[1], size[0], 3), float(fill))
    scaled = (down @ rgb.transpose(2, 0, 1) @ across.T).transpose(1, 2, 0)
    image[top : top + len(down), left : left + len(across)] = scaled
    return image


def values_of(batch):
    return np.from_dlpack(batch, device="cpu")


def images_of(batch):
    """A batch with the default layout and scale, as (N, height, width, 3) from 0 to 255."""
    return values_of(batch).transpose(0, 2, 3, 1).astype(np.float64) * 255
