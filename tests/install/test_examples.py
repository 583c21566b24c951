"""Runs each program in examples/."""

import csv
import importlib.util
import re
import sys

import numpy as np
import pytest

from support import built, machine
from support import launch as gst
from support.processes import wait_until

EXAMPLES = machine.ROOT / "examples"

gpu = pytest.mark.gpu
each_memory = pytest.mark.parametrize("memory", ["host", pytest.param("cuda", marks=gpu)])


@pytest.fixture
def publish(spawn, address):
    """Starts a producer of 320x200 frames. Byte `i` of frame `n` is (i % 251 + first + n) % 256."""

    def start(memory, frames, first=0, then="ring.finish()"):
        source = f"""if True:
            import cudaring, numpy as np
            picture = (np.arange(200 * 320) % 251).astype(np.uint8).reshape(200, 320)
            with cudaring.Producer({address!r}, memory={memory!r}) as ring:
                ring.wait_for_consumers()
                for number in range({frames}):
                    ring.publish(picture + ({first} + number))
                {then}
        """
        child = spawn([sys.executable, "-c", source], built.python_environment())
        wait_for_producer(address)
        return child

    return start


def wait_for_producer(address):
    """The examples give a producer five seconds, and CUDA can take longer to start."""

    def answers():
        try:
            return built.package().query_stats(address)
        except built.package().NoProducerError:
            return None

    wait_until(answers, "the producer")


@pytest.fixture
def python_example(spawn, address):
    def start(name, *words):
        command = [sys.executable, EXAMPLES / name, address, *words]
        return spawn(command, built.python_environment())

    return start


@each_memory
def test_the_c_consumer_prints_every_frame(spawn, publish, address, memory):
    program = built.program("examples/consumer")
    publish(memory, frames=3, first=10)
    lines = spawn([program, address]).succeeds().splitlines()
    assert len(lines) == 3
    for number, line in enumerate(lines):
        pixels = f"first byte {10 + number}" if memory == "host" else "on GPU 0 at 0x"
        assert line.startswith(f"frame {number + 1}: GRAY8 320x200, {pixels}")


def test_the_c_consumer_prints_the_librarys_error(spawn):
    assert "107 bytes" in spawn([built.program("examples/consumer"), "x" * 108]).fails()


@gpu
def test_the_kernel_consumer_sums_each_frame(spawn, publish, address):
    program = built.program("examples/kernel_consumer")
    publish("cuda", frames=20)
    picture = np.arange(200 * 320) % 251
    assert spawn([program, address]).succeeds().splitlines() == [
        f"frame {number + 1}: sum {((picture + number) % 256).sum()}" for number in range(20)
    ]


def test_the_kernel_consumer_insists_on_a_gpu(spawn, publish, address):
    program = built.program("examples/kernel_consumer")
    publish("host", frames=1, then="input()")
    assert "shares host memory" in spawn([program, address]).fails()


@each_memory
def test_the_appsrc_producer_publishes_its_picture_with_no_copy(
    spawn, launch, address, folder, memory
):
    env = machine.environment() | (built.no_gpu(folder) if memory == "host" else {})
    producer = spawn([built.program("examples/appsrc_producer"), address, "12"], env)
    source = gst.source(address, "delivery=lossless")
    launch(f"{source} ! video/x-raw ! filesink location={folder}/frames").succeeds()

    stats = dict(re.findall(r"(\w+)=\(\w+\)(\w+)", producer.succeeds()))
    assert (stats["frames"], stats["copies"], stats["memory"]) == ("12", "0", memory)
    number, y, x = np.indices((12, 360, 640), np.uint16)
    painted = np.stack([x + number, y, number, np.full_like(x, 255)], axis=-1).astype(np.uint8)
    assert np.array_equal(np.fromfile(folder / "frames", np.uint8), painted.ravel())


def test_the_appsrc_producer_ends_on_the_sinks_error(spawn):
    assert "107 bytes" in spawn([built.program("examples/appsrc_producer"), "x" * 108, "1"]).fails()


@each_memory
def test_the_appsink_consumer_rides_out_restarts(spawn, publish, address, memory):
    consumer = spawn([built.program("examples/appsink_consumer"), address])
    for run, first in enumerate([10, 20], start=1):
        producer = publish(memory, frames=1, first=first, then="input()")
        consumer.wait_for(f"first byte {first}")
        producer.kill()
        consumer.wait_for("waiting for a producer", count=run)
    assert consumer.lines.count("connected") == 2


@each_memory
def test_decoded_cameras_feed_two_pytorch_models(launch, python_example, address, request, memory):
    if not importlib.util.find_spec("torchvision"):
        pytest.skip("needs PyTorch and torchvision")
    if memory == "host" and not gst.has_element("avdec_h264"):
        pytest.skip("needs avdec_h264")
    decoder, backend = ("avdec_h264", "host") if memory == "host" else ("nvh264dec", "timeline")
    clip = request.getfixturevalue("h264_clip")
    cameras = [f"{address}/{name}" for name in ("door", "gate", "yard")]
    model = python_example("torch_model.py", "--untrained", "--threshold=0", "--batches=10")
    producer = launch(
        " ".join(
            f"multifilesrc location={clip} loop=true ! h264parse ! {decoder} ! "
            "identity sleep-time=30000 ! " + gst.sink(camera, backend, "sync=false")
            for camera in cameras
        )
    )

    output = model.succeeds(120)
    assert "a batch of 3 in" in output
    found = re.findall(r"^(\S+) frame \d+: .+, (\d+)x(\d+) at (\d+),(\d+): .+$", output, re.M)
    assert {camera for camera, *_ in found} == set(cameras)
    for width, height, x, y in (map(int, numbers) for _, *numbers in found):
        assert x + width <= 1281 and y + height <= 721
    for camera in cameras:
        stats = built.package().query_stats(camera)
        assert (stats.memory, stats.width) == (memory, 1280)
        assert memory == "host" or (stats.format, stats.copies) == ("NV12", 0)
    assert not producer.ended


@each_memory
def test_the_fft_consumer_times_every_way_that_fits(python_example, publish, folder, memory):
    publish(memory, frames=4, then="input()")
    # Only the whole 3D stack in complex128 needs more than 10 MiB.
    options = "--sizes 32 999 --depth 4 --warmups 1 --repeats 2 --memory-limit 10"
    output = python_example("fft.py", "--out", folder / "out", *options.split()).succeeds()
    assert "Skipped 3d complex128 320x200: it needs 16 MiB, of 10 MiB free" in output
    assert "Skipped 1d complex64 999x999: the frames are only 320x200" in output

    ways = ["scipy-1-worker", "scipy-all-workers"]
    ways += ["cufft-shared", "cufft-transfers"] if memory == "cuda" else []
    with open(folder / "out/fft.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["transform"], row["dtype"], row["width"], row["way"]) for row in rows] == [
        (transform, dtype, width, way)
        for transform in ("1d", "2d", "3d")
        for dtype in ("complex64", "complex128")
        for width in ("32", "320")
        for way in ways
        if (transform, dtype, width) != ("3d", "complex128", "320")
    ]
    for index, row in enumerate(rows):
        baseline = rows[index - index % len(ways)]
        assert float(row["speedup"]) == float(baseline["mean_ms"]) / float(row["mean_ms"])
    for transform in "1d", "2d", "3d":
        assert (folder / f"out/fft-{transform}.png").read_bytes().startswith(b"\x89PNG")


def test_the_fft_check_sees_a_wrong_spectrum(monkeypatch):
    built.package()
    monkeypatch.syspath_prepend(EXAMPLES)
    fft = importlib.import_module("fft")
    planes = list(np.random.default_rng(0).integers(256, size=(4, 48, 64), dtype=np.uint8))
    for transform, axes in fft.AXES.items():
        reference = np.fft.fftn(np.array(planes), axes=axes)
        assert fft.error_of(fft.with_scipy(planes, "complex64", axes, 1), reference) < 1e-6
        stale = fft.with_scipy([planes[1], *planes[1:]], "complex64", axes, 1)
        assert fft.error_of(stale, reference) > fft.TOLERANCES["complex64"], transform
