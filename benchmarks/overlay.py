"""cudaringoverlay against a copy of the frame, and against drawing with OpenCV."""

import importlib
import importlib.util
import subprocess
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.batch.timing import HD, Times, Trial, in_turns, ratio, timed
from benchmarks.targets import Verdict
from support import machine

TITLE = "20 labelled boxes at 1080p"
WIDTH, HEIGHT = HD
#: The same as in overlay.cpp.
BOXES = [
    (20 + i % 5 * 360, 40 + i // 5 * 260, f"{label} #{100 + i} {50 + i}%")
    for i, label in enumerate(5 * ["person", "car", "bicycle", "traffic light"])
]


def run_element(gpu: bool, repeats: int) -> Times:
    times: Times = {}
    for _ in range(repeats):
        command = machine.BUILD / "benchmarks/overlay", "cuda" if gpu else "host"
        for line in subprocess.check_output(command, text=True).splitlines():
            name, value = line.split()
            times.setdefault(name, []).append(float(value))
    return times


def opencv_trials(gpu: bool) -> dict[str, Trial]:
    """The usual way converts to BGR and back. The quickest draws on the NV12 planes themselves."""
    cv2: Any = importlib.import_module("cv2")
    shape = HEIGHT * 3 // 2, WIDTH
    if gpu:
        cupy: Any = importlib.import_module("cupy")
        frame = cupy.zeros(shape, "u1")
        nv12 = importlib.import_module("cupyx").empty_pinned(shape, "u1")
    else:
        frame, nv12 = np.ones(shape, "u1"), np.ones(shape, "u1")
    luma, chroma = nv12[:HEIGHT], nv12[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2)

    def draw(image: Any, colour: tuple[int, ...], shrink: int = 1) -> None:
        for x, y, text in BOXES:
            (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.8, 2)
            corner = x // shrink, y // shrink
            far, top = ((x + 240) // shrink, (y + 200) // shrink), (y - 32) // shrink
            cv2.rectangle(image, corner, far, colour, 4 // shrink)
            cv2.rectangle(image, corner, ((x + width) // shrink, top), colour, cv2.FILLED)
            if shrink == 1:
                cv2.putText(
                    image, text, (x, y - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 0, 2, cv2.LINE_AA
                )

    def on_planes() -> None:
        draw(luma, (170,))
        draw(chroma, (90, 60), 2)

    def in_bgr() -> None:
        bgr = cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12)
        draw(bgr, (90, 220, 60))
        cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420, dst=nv12)

    def trial(drawing: Any) -> Trial:
        def job() -> None:
            frame.get(out=nv12) if gpu else np.copyto(nv12, frame)
            drawing()
            if gpu:
                frame.set(nv12)
                cupy.cuda.get_current_stream().synchronize()

        return timed(job)

    return {"OpenCV in BGR": trial(in_bgr), "OpenCV on NV12": trial(on_planes)}


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    times = run_element(gpu, repeats)

    def compare(title: str, over: str, under: str, bound: float, at_most: bool = False) -> Verdict:
        pair = {name: times[name] for name in (over, under)}
        return ratio(f"{TITLE}, {title}", pair, over, under, bound if gpu else None, at_most)

    if gpu:
        yield compare("the GPU's time", "kernel", "copy", 3, at_most=True)
        waited = sum(times["waited"])
        yield Verdict(f"{TITLE}, bursts that waited for the GPU", "0", f"{waited:.0f}", waited == 0)
    else:
        yield compare("until drawn", "element", "copy", 3)
    if not all(map(importlib.util.find_spec, ["cv2", "cupy"] if gpu else ["cv2"])):
        yield Verdict(f"{TITLE}, against OpenCV", "", "it needs OpenCV, and CuPy on a GPU", None)
        return
    trials = opencv_trials(gpu)
    times |= in_turns(trials, repeats, 30)
    for name in trials:
        yield compare("until drawn", name, "element", 10)
