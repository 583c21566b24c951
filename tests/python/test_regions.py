"""RegionProducer and Batch.to_regions."""

import contextlib
import enum
import importlib
import math
import os
import stat
import sys
import threading
import types

import numpy as np
import pytest

from support import built
from support.processes import thread_names, wait_until

cudaring = built.package()
Region = cudaring.Region

NAN = math.nan
BOX = [Region("box", 1, 2, 3, 4, 0.5, 7)]


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def camera(folder, closing):
    """Starts a ring of frames. Calling the result publishes a frame, and gives it as received."""

    def start(name="door", size=(320, 160), caps=None, **options):
        producer = closing(cudaring.Producer(folder / name, **{"memory": "host"} | options))
        consumer = closing(cudaring.Consumer(folder / name, max_held=8))
        assert producer.wait_for_consumers(timeout=60)

        def next_frame():
            producer.publish(np.zeros(size[::-1], np.uint8), caps=caps)
            return consumer.receive(60)

        next_frame.producer = producer
        return next_frame

    return start


@pytest.fixture
def found(closing):
    return closing(cudaring.RegionProducer("people"))


@pytest.fixture
def reader(folder, closing):
    return lambda name, **options: closing(
        cudaring.PacketConsumer(folder / name, **{"rewind": 600} | options)
    )


@pytest.fixture
def batch(camera):
    """Two letterboxed rows of 80x80: 320x160 at a quarter, and 80x160 at a half."""
    return cudaring.to_tensor([camera("door")(), camera("yard", (80, 160))()], (80, 80))


ROWS = [[(10, 30, 20, 50, 0.75, 1), (0, 0, 80, 80, 0.5, 0)], [(30, 10, 40, 30, 0.25, 2)]]
REGIONS = [
    [Region("car", 40, 40, 40, 80, 0.75), Region("person", 0, 0, 320, 160, 0.5)],
    [Region("2", 20, 20, 20, 40, 0.25)],
]
LABELS = ["person", "car"]


def test_the_designs_program_puts_each_cameras_boxes_beside_it(folder, closing, reader, memory):
    sizes = {"door": (320, 160), "yard": (80, 160)}
    rings = {name: closing(cudaring.Producer(folder / name, memory=memory)) for name in sizes}

    def model(pictures):
        boxes = []
        for picture in pictures[:, 0]:
            y, x = np.nonzero(picture > 0.9)
            boxes.append([(x.min(), y.min(), x.max() + 1, y.max() + 1, 1, 1)])
        return boxes

    with cudaring.Batcher(folder, size=(80, 80)) as cameras, cudaring.RegionProducer("p") as found:
        for name, ring in rings.items():
            picture = np.zeros(sizes[name][::-1], np.uint8)
            picture[40:80, 20:60] = 255
            assert ring.wait_for_consumers(timeout=60)
            ring.publish(picture, capture_time_ns=1234)
        origins = {}
        for batch in cameras:
            rows = model(np.from_dlpack(batch, device="cpu"))
            found.publish(batch, batch.to_regions(rows, labels=LABELS))
            origins |= {a: f.origin for a, f in zip(batch.addresses, batch.frames, strict=True)}
            if len(origins) == 2:
                break

        for name, size in sizes.items():
            packet = reader(f"{name}.p").receive(60)
            assert packet.regions == [Region("car", 20, 40, 40, 40, 1)]
            assert (packet.width, packet.height) == size
            assert packet.origin == origins[str(folder / name)]
            assert packet.capture_time_ns == packet.present_time_ns == 1234
            assert packet.keyframe and packet.data == b""


def padded(rows, filler):
    return [[*row, *[filler] * (3 - len(row))] for row in rows]


@pytest.mark.parametrize(
    "filler", [(NAN,) * 6, (0,) * 6, (-1,) * 6, (1, 30, 9, 40, NAN, 0), (NAN, 30, 9, 40, 1, 0)]
)
def test_padding_is_left_out(batch, filler):
    assert batch.to_regions(np.array(padded(ROWS, filler)), labels=LABELS) == REGIONS


@pytest.mark.parametrize(
    ("box", "warning"),
    [
        ((0.1, 0.2, 0.5, 1.01, 0.9, 0), "multiply them by the tensor's width and height"),
        ((40, 40, 10, 20, 0.9, 0), "convert them to corners"),
        ((10, 20, 40, 40, 0, 0.9), "swap those two columns"),
        ((10, 20, 40, 40, 0.9, 0), None),
        ((0, 0, 0, 0, 0.9, 0), None),
    ],
)
def test_boxes_in_another_form_get_one_warning(spawn, folder, box, warning):
    program = f"""
import cudaring, numpy, sys
door = sys.argv[1]
with cudaring.Producer(door, memory="host") as ring, cudaring.Consumer(door) as frames:
    ring.wait_for_consumers()
    ring.publish(numpy.zeros((80, 80), "u1"))
    batch = cudaring.to_tensor(frames.receive(), (80, 80))
    for _ in range(3):
        batch.to_regions([[{box}, (9, 9, 1, 1, 0, 0), (9, 9, 1, 1, 1, -1)]], min_confidence=0.5)
"""
    line = [sys.executable, "-c", program, folder / "door"]
    lines = spawn(line, built.python_environment()).succeeds().splitlines()
    assert [warning in line for line in lines] == ([True] if warning else [])


def converter(framework, dtype, memory):
    module = pytest.importorskip(framework)
    if framework == "torch":
        device = "cuda" if memory == "cuda" else "cpu"
        options = {"dtype": getattr(module, dtype), "device": device, "requires_grad": True}
        return lambda values: module.tensor(values, **options)
    return lambda values: module.asarray(values, dtype)


@pytest.mark.parametrize(
    ("framework", "dtype"),
    [
        ("numpy", "float16"),
        ("numpy", "float32"),
        ("numpy", ">f4"),
        ("numpy", "float64"),
        ("torch", "float32"),
        ("torch", "bfloat16"),
        pytest.param("cupy", "float16", marks=pytest.mark.gpu),
    ],
)
def test_any_frameworks_arrays_give_the_same_regions(batch, framework, dtype, memory):
    convert = converter(framework, dtype, memory)
    whole = convert(padded(ROWS, (NAN,) * 6))
    wide = convert([[(*row, 9, 9) for row in rows] for rows in padded(ROWS, (NAN,) * 6)])
    for rows in whole, wide[..., :6], [convert(each) for each in ROWS], [convert(ROWS[0]), ROWS[1]]:
        assert batch.to_regions(rows, labels=LABELS) == REGIONS
    for nothing in convert([]), whole[0, :0], [], None:
        assert batch.to_regions([nothing, whole[1]], labels=LABELS) == [[], REGIONS[1]]
    assert batch.to_regions(whole[:, :0]) == batch.to_regions([[], []]) == [[], []]


def test_jax_arrays_give_the_same_regions(batch, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    jnp = pytest.importorskip("jax.numpy")
    for rows in jnp.array(padded(ROWS, (NAN,) * 6), "bfloat16"), [jnp.array(r) for r in ROWS]:
        assert batch.to_regions(rows, labels=LABELS) == REGIONS


@pytest.mark.gpu
def test_tensors_of_different_lengths_take_one_download(batch):
    torch = pytest.importorskip("torch")
    dispatch = importlib.import_module("torch.utils._python_dispatch")
    downloads = []

    class Watch(dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if getattr(args[0], "is_cuda", False) and not getattr(result, "is_cuda", False):
                downloads.append(function)
            return result

    rows = [torch.tensor(each, device="cuda") for each in ROWS]
    with Watch():
        assert batch.to_regions(rows, labels=LABELS) == REGIONS
    assert len(downloads) == 1


@pytest.mark.parametrize("other", ["float32", "float16", "bfloat16"])
def test_a_tensors_type_does_not_round_its_neighbour(batch, other):
    torch = pytest.importorskip("torch")
    exact = torch.tensor([(10, 30, 20, 50, 1, 0, 2**24 + 1)])
    rows = [exact, torch.tensor([(30, 10, 40, 30, 1, 0, 1)], dtype=getattr(torch, other))]
    assert [region.track_id for [region] in batch.to_regions(rows)] == [2**24 + 1, 1]


def test_what_is_masked_is_left_out(batch):
    rows = np.ma.array([[(30, 30, 40, 50, 1, 0, 5), (30, 30, 40, 50, 1, 1, 6)]] * 2)
    rows[0, 0] = rows[1, 1, 6] = np.ma.masked
    for form in rows, list(rows), [rows[0].data[1:], rows[1]], [[rows[0, 1].tolist()], rows[1]]:
        assert [[each.track_id for each in row] for row in batch.to_regions(form)] == [
            [6],
            [5, None],
        ]


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_matrices_are_taken_as_arrays(batch):
    rows = [[(30, 30, 40, 50, 1, 0)], [(30, 30, 40, 50, 1, 1, 6)]]
    matrices = list(map(np.matrix, rows))
    for form in matrices, list(map(np.ma.array, matrices)):
        assert batch.to_regions(form) == batch.to_regions(rows)


def test_labels_have_to_be_strings(batch):
    texts = enum.Enum("Texts", {"A": "person", "B": "car"}, type=str)
    for labels in list(texts), np.array(LABELS):
        regions = batch.to_regions(ROWS, labels=labels)
        assert regions == REGIONS and type(regions[0][0].label) is str
    numbers = enum.IntEnum("Numbers", LABELS, start=0)
    for labels in numbers, list(numbers), np.array(LABELS)[:, None]:
        with pytest.raises(TypeError, match=r"has to be a list|is not text"):
            batch.to_regions(ROWS, labels=labels)


def test_a_track_id_that_would_be_rounded_is_refused(batch):
    def with_id(track_id):
        return np.array([[(10, 30, 20, 50, 1, 0, track_id)]] * 2, np.uint64)

    assert batch.to_regions(with_id(2**53 - 1))[0][0].track_id == 2**53 - 1
    for track_id in 2**53 + 1, 2**64 - 1:
        with pytest.raises(cudaring.LimitError, match=r"track id .* below 2\^53"):
            batch.to_regions(with_id(track_id))


def test_labels_confidences_and_tracks(batch):
    rows = [[(10, 30, 20, 50, 0.9, 90, 2**40 + 1), (10, 30, 20, 50, 0.8, 0, 1)], []]
    for labels, label in ({90: "Tür"}, "Tür"), ({1: "a"}, "90"), (("a",), "90"), (None, "90"):
        [region], [] = batch.to_regions(rows, labels=labels, min_confidence=0.85)
        assert type(region) is Region and region == (label, 40, 40, 40, 80, 0.9, 2**40 + 1)
    assert len(batch.to_regions([np.float32(rows[0]), []], min_confidence=0.9)[0]) == 1
    with pytest.raises(TypeError, match="class numbers"):
        batch.to_regions(rows, labels=types.MappingProxyType({"90": "as from JSON"}))
    classes = [127, 128, 5000, 0, 5000, 128, 127]
    many = [[(10, 30, 20, 50, 1, number) for number in classes], []]
    regions, _ = batch.to_regions(many, labels=[f"c{number}" for number in range(5001)])
    assert [region.label for region in regions] == [f"c{number}" for number in classes]
    assert batch.to_regions(rows, labels=[None] * 91)[0][0].label == "90"
    for label in b"bytes", "\ud800":
        with pytest.raises(TypeError, match="label of class 90 is not text"):
            batch.to_regions(rows, labels={90: label})
    for form in list, np.array:
        mixed = [form([(30, 30, 40, 50, 1, 0, *track)]) for track in ((), (5,))]
        assert [region.track_id for [region] in batch.to_regions(mixed)] == [None, 5]
    untracked = [[(30, 30, 40, 50, 1, 0, track)] for track in (-1, NAN)]
    assert [region.track_id for [region] in batch.to_regions(untracked)] == [None, None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:1], "for 1 rows, and the batch has 2"),
        (np.zeros((2, 6)), r"the shape \(2, 6\)"),
        (np.ones((2, 84, 100)), "100 columns"),
        ([np.ones((1, 2, 6)), []], r"the shape \(1, 2, 6\)"),
        ([[(1, 2, 3, 4)], []], "4 columns"),
        ([[(1,) * 6, (1,) * 7], []], r"\[6, 7\] numbers"),
        ([{"boxes": []}, []], "boxes"),
        ([[(10, 30, 20, 50, 3, 0.87)], []], "class is 0.87"),
    ],
)
def test_detections_of_another_form_are_refused(batch, rows, message):
    with pytest.raises(cudaring.InvalidArgumentError, match=message):
        batch.to_regions(rows)


@pytest.mark.parametrize("fit", ["letterbox", "stretch", "crop"])
@pytest.mark.parametrize("aspect", ["1/1", "2/1"])
def test_a_box_around_what_the_tensor_shows_is_the_box_in_the_frame(folder, closing, fit, aspect):
    picture = np.zeros((240, 320), np.uint8)
    picture[100:140, 130:190] = 255
    producer = closing(cudaring.Producer(folder / "door", memory="host"))
    consumer = closing(cudaring.Consumer(folder / "door"))
    assert producer.wait_for_consumers(timeout=60)
    caps = f"video/x-raw,format=GRAY8,width=320,height=240,pixel-aspect-ratio={aspect}"
    producer.publish(picture, caps=caps)
    batch = cudaring.to_tensor(consumer.receive(60), (600, 360), fit=fit, fill=0)
    y, x = np.nonzero(np.from_dlpack(batch)[0, 0] > 0.5)
    [[region]] = batch.to_regions([[(x.min(), y.min(), x.max() + 1, y.max() + 1, 1, 0)]])
    assert region[1:5] == pytest.approx((130, 100, 60, 40), abs=1)


def test_a_batch_of_crops_gives_a_list_for_each_frame(camera, found, reader):
    crops = [[], [Region("", 0, 0, 40, 40), Region("", 100, 50, 80, 80)]]
    with cudaring.to_tensor([camera("door")(), camera("yard")()], (20, 20), regions=crops) as batch:
        pass
    regions = batch.to_regions([[(5, 5, 10, 10, 1, 0)]] * 2)
    assert regions == [[], [Region("0", 10, 10, 10, 10, 1), Region("0", 120, 70, 20, 20, 1)]]
    found.publish(batch, regions)
    assert [reader(f"{name}.people").receive(60).regions for name in ("door", "yard")] == regions


def test_late_results_of_several_models_keep_their_frames_times(camera, found, reader, closing):
    door, cars = camera(), closing(cudaring.RegionProducer("cars"))
    frames = [door() for _ in range(3)]
    for frame in frames:
        frame.release()
    for frame in reversed(frames):
        found.publish(frame, (Region("a", np.float32(frame.sequence), 0, 1, 1) for _ in range(1)))
        cars.publish(frame, [])
    for name in "people", "cars":
        results = reader(f"door.{name}")
        for frame in reversed(frames):
            packet = results.receive(60)
            assert packet.origin == frame.origin
            assert packet.capture_time_ns == packet.present_time_ns == frame.capture_time_ns
            assert [r.x for r in packet.regions] == [frame.sequence] * (name == "people")


def test_batches_arrive_whole_and_in_order_though_the_producer_closes_at_once(batch, found, reader):
    found.publish(batch, [[], []])
    results = reader("yard.people", delivery="lossless")
    assert results.receive(60).regions == []
    for x in range(200):
        found.publish(batch, [[], [Region("a", x, 0, 1, 1)]])
    found.close()
    assert [result.regions[0].x for result in results] == list(range(200))


def test_nested_generators_are_read_in_turn(batch, found, reader):
    names = "door", "yard"
    found.publish(batch, ((Region(name, x, 0, 1, 1) for x in (0, 1)) for name in names))
    for name in names:
        assert [each.label for each in reader(f"{name}.people").receive(60).regions] == [name] * 2


def test_bad_regions_publish_nothing(batch, found, folder):
    with pytest.raises(cudaring.InvalidArgumentError, match=r"yard.*Region 0.*not finite"):
        found.publish(batch, [BOX, [Region("a", NAN, 0, 1, 1)]])
    with pytest.raises(cudaring.InvalidArgumentError, match=r'UTF-8: "car\\x0a"'):
        found.publish(batch, [BOX, [Region("car\n", 0, 0, 1, 1)]])
    with pytest.raises(cudaring.LimitError, match="4096"):
        found.publish(batch, [BOX, BOX * 4097])
    with pytest.raises(cudaring.InvalidArgumentError, match="1 lists of regions for 2 frames"):
        found.publish(batch, [BOX])
    with pytest.raises(TypeError, match="Each frame needs a list of regions"):
        found.publish(batch, BOX * 2)
    with pytest.raises(TypeError, match=r"^A region's track_id has to be an integer"):
        found.publish(batch, [BOX, [Region("a", 0, 0, 1, 1, 1, np.float32(7.5))]])
    with pytest.raises(TypeError, match=r"cudaring\.Region"):
        found.publish(batch, ROWS)
    assert sorted(os.listdir(folder)) == ["door", "yard"]
    found.close()
    with pytest.raises(cudaring.ClosedError):
        found.publish(batch, [BOX, BOX])


@pytest.mark.parametrize("name", ["", "video", "audio", "a.b", "../a", "a b", "a\n", "a" * 65])
def test_a_name_that_could_be_another_rings_is_refused(name):
    with pytest.raises(ValueError, match="name"):
        cudaring.RegionProducer(name)


def test_a_ring_that_cannot_be_made_costs_no_other_camera(
    camera, found, reader, folder, closing, monkeypatch
):
    monkeypatch.chdir(folder)  # From where a relative address would be short enough.
    long_name = "x" * (106 - len(str(folder)))
    batch = cudaring.to_tensor([camera(long_name)(), camera()()], (8, 8))
    with pytest.raises(cudaring.LimitError, match=f"107 bytes.*{long_name}.people"):
        found.publish(batch, [BOX, BOX])
    assert reader("door.people").receive(60).regions == BOX
    with pytest.raises(cudaring.AddressError, match="another producer is live"):
        closing(cudaring.RegionProducer("people")).publish(batch.frames[1], BOX)


def test_relative_addresses_work_in_a_deep_folder(found, folder, closing, monkeypatch):
    (deep := folder / ("x" * 120)).mkdir()
    monkeypatch.chdir(deep)
    door = closing(cudaring.Producer("door", memory="host"))
    frames = closing(cudaring.Consumer("door"))
    assert door.wait_for_consumers(timeout=60)
    door.publish(np.zeros((8, 8), np.uint8))
    found.publish(frames.receive(60), BOX)
    assert closing(cudaring.PacketConsumer("door.people")).receive(60).regions == BOX


def test_dir_takes_the_rings_and_two_cameras_of_one_name_are_refused(camera, folder, reader):
    with cudaring.RegionProducer("people", 30, folder / "results") as found:
        found.publish(camera("a/door")(), BOX)
        assert reader("results/door.people").receive(60).regions == BOX
        with pytest.raises(cudaring.AddressError, match="would both have their regions"):
            found.publish(camera("b/door")(), BOX)


def test_the_history_is_as_long_as_asked(camera, folder):
    door = camera()
    with cudaring.RegionProducer("people", history=2) as found:
        with cudaring.Consumer(folder / "door") as frames:
            assert door.producer.wait_for_consumers(2, timeout=60)
            for second in range(1, 11):
                door.producer.publish(np.zeros((8, 8), np.uint8), capture_time_ns=second * 10**9)
                found.publish(frames.receive(60), BOX)
        assert cudaring.query_stats(folder / "door.people").history_ns == 2 * 10**9


def test_a_ring_has_its_cameras_permissions(camera, found, folder):
    door = camera(permissions=0o660)
    group = 12345 if os.geteuid() == 0 else [os.getegid(), *os.getgroups()][-1]
    os.chown(folder / "door", -1, group)
    found.publish(door(), BOX)

    def access():
        status = (folder / "door.people").stat()
        return stat.S_IMODE(status.st_mode), status.st_gid

    wait_until(lambda: access() == (0o660, group), "the camera's permissions")
    (folder / "door").chmod(0o600)
    wait_until(lambda: access() == (0o600, group), "the narrower permissions")


def test_a_ring_outlasts_a_restart_and_ends_when_its_camera_stays_away(
    camera, found, reader, folder, spawn
):
    door, idle, gone = camera("site/door"), camera("idle"), camera("gone")
    for each in door, idle, gone:
        found.publish(each(), BOX)
    source = f"import cudaring; ring = cudaring.Producer('{folder}/killed', memory='host'); "
    source += "import numpy; ring.publish(numpy.zeros((8, 8), 'u1')); input()"
    child = spawn([sys.executable, "-c", source], built.python_environment())
    with cudaring.Consumer(folder / "killed", join="last", connection_timeout=60) as frames:
        found.publish(frames.receive(60), BOX)
    readers = {name: reader(f"{name}.people") for name in ("site/door", "gone", "killed")}
    assert all(each.receive(60) for each in readers.values())

    child.kill()
    gone.producer.close()
    door.producer.close()
    (folder / "site/door.people").unlink()
    (folder / "site").rmdir()
    found.publish(camera("site/door", (64, 48))(), [])
    assert readers["site/door"].receive(60).width == 64
    assert reader("site/door.people", connection_timeout=60).receive(60).width == 320

    assert list(readers["gone"]) == list(readers["killed"]) == []
    assert sorted(path.name for path in folder.glob("*.people")) == ["idle.people"]
    found.publish(camera("gone")(), BOX)
    assert reader("gone.people").receive(60).sequence == 1


def test_a_folder_that_has_gone_is_left_to_its_server(camera, found, folder):
    door = camera("site/door")
    frame = door()
    door.producer.close()
    (folder / "site").rmdir()
    found.publish(frame, BOX)
    assert not (folder / "site").exists()


def test_a_reader_follows_a_model_that_fails_and_restarts(camera, reader):
    door, results = camera(), reader("door.people")
    with contextlib.suppress(KeyError), cudaring.RegionProducer("people") as found:
        found.publish(door(), [])
        assert results.receive(60).regions == []
        raise KeyError
    with cudaring.RegionProducer("people") as found:
        found.publish(door(), BOX)
        assert results.receive(60).regions == BOX
    assert list(results) == []


def test_a_batcher_takes_no_notice_of_rings_of_regions(camera, found, folder, spawn, caplog):
    door = camera()
    found.publish(door(), BOX)
    source = f"import cudaring; ring = cudaring.PacketProducer('{folder}/door.dead'); input()"
    child = spawn([sys.executable, "-c", source], built.python_environment())
    wait_until((folder / "door.dead").exists, "the socket")
    child.kill()
    with cudaring.Batcher(folder, (8, 8), device="cpu") as cameras:
        assert list(cameras.stats()) == [str(folder / "door")]
        assert cameras.receive(1.3) is None  # An absent ring is reported after 1 s.
        assert list(cameras.stats()) == [str(folder / "door")]
    assert "door." not in caplog.text


def test_a_lossless_reader_that_stops_is_dropped_and_never_waited_for(camera, reader, folder):
    frame, large = camera()(), [Region("x" * 60_000, 0, 0, 1, 1)] * 16
    with cudaring.RegionProducer("people", history=0) as found:
        found.publish(frame, [])
        stuck = reader("door.people", delivery="lossless")
        assert stuck.receive(60)
        for _ in range(10):
            found.publish(frame, large)
        with pytest.raises(cudaring.Error, match="a model waits for no consumer"):
            for _ in stuck:
                pass


def test_many_cameras_cost_no_threads_and_leave_no_descriptors(camera, folder):
    frames = [camera(f"camera{number}")() for number in range(24)]
    descriptors = len(os.listdir("/proc/self/fd"))
    with cudaring.RegionProducer("people") as found:
        publishers = [
            threading.Thread(target=lambda: [found.publish(frame, BOX) for frame in frames])
            for _ in range(3)
        ]
        for thread in publishers:
            thread.start()
        for thread in publishers:
            thread.join()
        assert {cudaring.query_stats(path).frames for path in folder.glob("*.people")} == {3}
        assert len(os.listdir("/proc/self/fd")) - descriptors <= 7 * len(frames)
        wait_until(lambda: thread_names(os.getpid()).count("cudaring-work") <= 2, "two threads")
    wait_until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors, "the descriptors")


def test_a_forked_child_cannot_publish_and_leaves_the_rings_alone(script, folder):
    child = script("""
        import os
        door, frames = cudaring.Producer(address, memory="host"), cudaring.Consumer(address)
        with door, frames:
            door.wait_for_consumers()
            door.publish(np.zeros((8, 8), np.uint8))
            frame, found = frames.receive(), cudaring.RegionProducer("people")
            found.publish(frame, [])
            if os.fork() == 0:
                try:
                    found.publish(frame, [])
                except cudaring.ClosedError as error:
                    print(error)
                found.close()
                del found
                os._exit(0)
            os.wait()
            found.publish(frame, [])
            print(cudaring.query_stats(address + ".people").frames, "results")
    """)
    assert "does not survive fork" in child.succeeds() and child.lines[-1] == "2 results"
    assert os.listdir(folder) == []
