"""The Batch that to_tensor gives, and what it refuses."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from python.pictures import Picture, fitted, images_of, values_of
from support import built

cudaring = built.package()
Region = cudaring.Region

SIZE = 16, 12
PICTURE = Picture("NV12", 64, 32)


@pytest.fixture
def frame(frame_of):
    return frame_of(PICTURE, "host")


def shows(image, picture):
    return abs(image - fitted(picture.rgb(), SIZE)).max() < 1


def test_a_batch_says_where_each_row_came_from(frame_of, folder, memory):
    first, second, third = (frame_of(PICTURE, memory) for _ in range(3))
    box = Region("door", 8, 4, 32, 24)
    batch = cudaring.to_tensor([first, second, third], SIZE, regions=[[box, box], [], [box]])
    assert (len(batch), batch.shape, batch.dtype, batch.memory) == (
        3,
        (3, 3, 12, 16),
        "float32",
        memory,
    )
    assert batch.frames == (first, first, third)
    assert batch.addresses == (str(folder / f"frames-{memory}"),) * 3


def test_no_region_gives_an_empty_batch(frame_of, memory):
    batch = cudaring.to_tensor(frame_of(PICTURE, memory), SIZE, regions=[[]])
    assert values_of(batch).shape == (0, 3, 12, 16)
    assert len(cudaring.to_tensor([], SIZE)) == 0


def test_a_region_takes_in_each_pixel_that_it_touches(frame):
    regions = [Region("", np.float32(2.9), 3.1, 4.2, 2), Region("", 2, 3, 6, 3)]
    touched, whole = values_of(cudaring.to_tensor(frame, SIZE, regions=[regions]))
    assert np.array_equal(touched, whole)


def test_boxes_map_back_to_the_frame(frame):
    batch = cudaring.to_tensor(
        frame, SIZE, regions=[[Region("", 0, 0, 64, 32), Region("", 8, 4, 32, 24)]]
    )
    batch.release()
    boxes = [[1, 2, 3, 4, 7], [-9, 0, 99, 12, 8]]
    assert batch.to_source(0, boxes) == [(4, 0, 12, 8, 7), (0, 0, 64, 32, 8)]
    assert batch.to_source(-1, boxes) == [(10, 8, 14, 12, 7), (8, 4, 40, 28, 8)]
    for dtype in np.int64, np.float16, np.float32:
        given = np.array(boxes, dtype)
        assert batch.to_source(0, given).tolist() == [[4, 0, 12, 8, 7], [0, 0, 64, 32, 8]]
        assert given.tolist() == boxes
    assert batch.to_source(0, np.array([])).shape == (0, 4)
    for row, wrong, text in (
        (2, boxes, "no row 2"),
        (0, [1, 2, 3, 4], "A box is 1"),
        (0, np.ones((2, 3)), "(2, 3)"),
    ):
        with pytest.raises(cudaring.InvalidArgumentError, match=re.escape(text)):
            batch.to_source(row, wrong)


def test_a_tensor_stays_unchanged_and_its_memory_is_then_used_again(frame_of):
    size = 17, 11  # No other test has this, so its memory is not shared with theirs.
    first, second = (frame_of(Picture("RGB", *size, seed), "host") for seed in (1, 2))
    batch = cudaring.to_tensor(first, size)
    kept = np.from_dlpack(batch)
    before, place = kept.copy(), kept.ctypes.data
    batch.release()
    places = {np.from_dlpack(cudaring.to_tensor(second, size)).ctypes.data for _ in range(10)}
    assert np.array_equal(kept, before)
    assert len(places) == 1 and place not in places
    del kept
    assert place in {np.from_dlpack(cudaring.to_tensor(second, size)).ctypes.data for _ in range(2)}
    for use in (lambda: np.from_dlpack(batch)), (lambda: batch.frames):
        with pytest.raises(cudaring.ClosedError):
            use()


def test_a_copy_is_its_own_memory(frame):
    batch = cudaring.to_tensor(frame, SIZE)
    copy = np.from_dlpack(batch, copy=True)
    assert np.array_equal(copy, np.asarray(batch)) and not np.shares_memory(copy, np.asarray(batch))


def test_out_is_written_and_its_spare_rows_get_the_border(frame):
    memory = np.full(1 + 3 * 3 * 12 * 16 + 1, -1, np.float32)
    out = memory[1:-1].reshape(3, 3, 12, 16)
    batch = cudaring.to_tensor(frame, SIZE, out=out, fill=51)
    assert np.shares_memory(np.from_dlpack(batch), out) and batch.shape[0] == 1
    assert abs(images_of(batch)[0] - fitted(PICTURE.rgb(), SIZE, fill=51)).max() < 1
    assert np.allclose(out[1:], 0.2) and memory[0] == memory[-1] == -1


def test_to_numpy_gives_the_frame_at_its_own_size(frame_of, memory):
    picture = Picture("NV12", 33, 21)
    frame = frame_of(picture, memory)
    assert abs(frame.to_numpy("BGR") - picture.rgb()[..., ::-1]).max() < 0.6
    assert frame.to_numpy("GRAY").shape == (21, 33)
    rgb = frame.to_numpy()
    assert rgb.dtype == np.uint8 and rgb.flags.writeable and rgb.flags.c_contiguous


def test_threads_may_convert_the_same_frames(frame_of, memory):
    pictures = [Picture("NV12", 64, 32, seed) for seed in range(2)]
    frames = [frame_of(picture, memory) for picture in pictures]

    def convert(number):
        order = [number % 2, 1 - number % 2, number % 2]
        images = images_of(cudaring.to_tensor([frames[i] for i in order], SIZE))
        return all(shows(image, pictures[i]) for image, i in zip(images, order, strict=True))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(convert, range(100)))


@pytest.mark.gpu
def test_frames_from_the_host_join_those_on_the_gpu(frame_of):
    pictures = [Picture(name, 64, 32, seed) for seed, name in enumerate(["I420", "NV12", "BGR"])]
    frames = list(map(frame_of, pictures, ["host", "cuda", "host"]))
    batch = cudaring.to_tensor(frames, SIZE)
    assert batch.memory == "cuda" and all(map(shows, images_of(batch), pictures))
    with pytest.raises(
        cudaring.InvalidArgumentError, match="Frame 1 is on GPU 0, and the batch is in host memory"
    ):
        cudaring.to_tensor(frames, SIZE, out=np.empty((3, 3, 12, 16), np.float32))


@pytest.mark.gpu
def test_frameworks_take_a_batch_and_feed_a_graph(peer):
    assert "done" in peer("gpu_batches").succeeds(120)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"size": 640}, "size is 640. Give (width, height)"),
        ({"size": (0, 4)}, "0x4, which has no pixels"),
        ({"size": (-1, 4)}, "size's width is -1"),
        ({"size": (4, 16385)}, "Over the limit of 16384 pixels: the tensor's height"),
        ({"fit": "pad"}, 'fit is "pad". Use one of: letterbox, stretch, crop'),
        ({"dtype": np.float64}, 'dtype is "float64"'),
        ({"layout": "CHW"}, 'layout is "CHW"'),
        ({"channels": "rgb"}, 'channels is "rgb"'),
        ({"interpolation": "cubic"}, 'interpolation is "cubic"'),
        ({"colorimetry": "sRGB"}, 'colorimetry is "sRGB"'),
        ({"fill": 256}, "fill is 256"),
        ({"fill": float("nan")}, "fill is nan"),
        ({"std": 0}, "std is 0"),
        ({"std": [1, 0, 1], "scale": 0}, "std is 0"),
        ({"mean": float("inf")}, "mean is inf"),
        ({"mean": [1, 2]}, "one for each of the 3 channels"),
        ({"mean": [1, 2, 3], "channels": "GRAY"}, "mean is [1, 2, 3]"),
        ({"dtype": "uint8", "mean": 0.5}, "uint8 takes no scale, mean or std"),
        ({"regions": []}, "0 lists of regions for 1 frames"),
        (
            {"regions": [[Region("cat", 4, 4, 0, 9)]]},
            'Region 0 of frame 0 ("cat", 0x9 at 4, 4) is empty',
        ),
        ({"regions": [[Region("", 0, 0, 1, 1), Region("", 64, 0, 9, 9)]]}, "Region 1 of frame 0"),
        ({"regions": [[Region("", 9.5, 9.5, -0.2, 1)]]}, "is empty"),
        ({"regions": [[Region("", float("nan"), 0, 9, 9)]]}, "is empty"),
        ({"regions": [[Region("", -float("inf"), 0, float("inf"), 9)]]}, "is empty"),
        ({"regions": [[Region("", 1e300, 0, 9, 9)]]}, "is empty"),
        ({"regions": [[Region("", 0, 0, 1, 1)] * 1025]}, "Over the limit of 1024 rows"),
        (
            {"out": np.zeros((1, 3, 16, 12), np.float32)},
            "`out` is float32 (1, 3, 16, 12), and the batch is float32 (N, 3, 12, 16)",
        ),
        ({"out": np.zeros((1, 3, 12, 16), np.float16)}, "`out` is float16"),
        ({"out": np.zeros((0, 3, 12, 16), np.float32)}, "`out` has 0 rows, and the batch needs 1"),
        ({"out": np.zeros((1025, 3, 12, 16), np.float32)}, "the length of `out` is 1025"),
        ({"out": np.zeros((1, 3, 12, 32), np.float32)[..., ::2]}, "`out` is not contiguous"),
        ({"out": read_only(np.zeros((1, 3, 12, 16), np.float32))}, "`out` is read-only"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(frame, options, text):
    with pytest.raises((cudaring.InvalidArgumentError, cudaring.LimitError), match=re.escape(text)):
        cudaring.to_tensor(frame, **{"size": SIZE} | options)
    assert not np.any(options.get("out", 0))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"frames": [np.zeros((4, 4))]}, "takes Frames"),
        ({"regions": [Region("", 0, 0, 1, 1)]}, "a list of cudaring.Region for each frame"),
        (
            {"regions": [[Region("", None, 0, 1, 1)]]},
            "Region 0 of frame 0 has to be made of numbers",
        ),
        ({"out": [0]}, "`out` is a list"),
        ({"fill": "gray"}, "fill has to be a number"),
    ],
)
def test_a_wrong_type_is_named(frame, options, text):
    with pytest.raises(TypeError, match=re.escape(text)):
        cudaring.to_tensor(**{"frames": frame, "size": SIZE} | options)


def test_a_frame_that_cannot_be_read_is_named(producer, connect, frame):
    consumer = connect()
    producer.publish(producer.acquire("RGB10A2_LE", 8, 8))
    with pytest.raises(cudaring.InvalidArgumentError, match="Frame 1 is in RGB10A2_LE"):
        cudaring.to_tensor([frame, consumer.receive()], SIZE)
    frame.release()
    with pytest.raises(cudaring.ClosedError):
        cudaring.to_tensor(frame, SIZE)


def test_a_forked_child_makes_its_own_batches(script):
    output = script("""
        import os
        def batch_of(address):
            producer, ring = cudaring.Producer(address, memory="host"), cudaring.Consumer(address)
            producer.wait_for_consumers()
            producer.publish(np.full((4, 4), 7, np.uint8))
            return cudaring.to_tensor(ring.receive(), (2, 2), dtype="uint8")
        batch, batcher = batch_of(address), cudaring.Batcher([address], (2, 2))
        if os.fork() == 0:
            convert = lambda: cudaring.to_tensor(batch.frames, (2, 2))
            for use in batch.__dlpack__, convert, batcher.__next__:
                try:
                    use()
                except cudaring.ClosedError as error:
                    print(error)
            del batch, batcher
            print("child", np.from_dlpack(batch_of(address + "2")).sum())
            os._exit(0)
        os.wait()
        print("parent", np.from_dlpack(batch).sum())
    """).succeeds()
    assert output.count("does not survive fork()") == 3
    assert "child 84" in output and "parent 84" in output
