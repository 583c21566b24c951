"""A Batcher over rings that come, go, stall and misbehave."""

import asyncio
import logging
import os
import re
import select
import socket
import threading
import time
from typing import Any

import numpy as np
import pytest

from python.pictures import values_of
from support import built, machine
from support import launch as gst
from support.peers.programs import Producer
from support.processes import wait_until

cudaring = built.package()

#: Seconds, for a wait that must not be waited out.
FOREVER = 3600


class Cameras:
    """Producers in this process, in one folder, and a Batcher on them."""

    def __init__(self, folder, memory):
        self.folder, self.memory = folder, memory
        self.producers, self.batchers = {}, []

    def address(self, name):
        return str(self.folder / name)

    def add(self, name, memory=None, **options):
        self.producers[name] = cudaring.Producer(
            self.address(name), memory=memory or self.memory, **options
        )

    def batcher(self, addresses, **options):
        defaults = {
            "dtype": "uint8",
            "fit": "stretch",
            "device": "cpu" if self.memory == "host" else None,
        }
        self.batchers.append(cudaring.Batcher(addresses, (8, 8), **defaults | options))
        return self.batchers[-1]

    def start(self, names, **options):
        """A Batcher on new producers, which have all admitted it."""
        for name in names:
            self.add(name)
        batcher = self.batcher([self.address(name) for name in names], **options)
        self.wait_for(**dict.fromkeys(names, "live"))
        return batcher

    def states(self):
        return {
            address.rpartition("/")[2]: ring.state
            for address, ring in self.batchers[-1].stats().items()
        }

    def wait_for(self, **states):
        wait_until(lambda: self.states() == states, f"the states {states}")

    def publish(self, shape=(16, 16), **values):
        for name, value in values.items():
            assert self.producers[name].publish(np.full(shape, value, np.uint8))

    def read(self, batch):
        """Each row's ring and value."""
        rows = values_of(batch).reshape(len(batch), -1)
        assert (rows == rows[:, :1]).all()
        return [
            (address.rpartition("/")[2], row[0])
            for address, row in zip(batch.addresses, rows, strict=True)
        ]

    def receive(self):
        return self.read(self.batchers[-1].receive(60))


@pytest.fixture
def cameras(request, folder):
    result = Cameras(
        folder, request.getfixturevalue("memory") if "memory" in request.fixturenames else "host"
    )
    yield result
    for end in (*result.batchers, *result.producers.values()):
        end.close()


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.WARNING]


def test_a_batch_has_each_rings_newest_frame_in_the_order_of_the_addresses(cameras, memory):
    batcher = cameras.start("cab", wait=FOREVER)
    cameras.publish(a=1, b=2)
    cameras.publish(a=3)
    assert batcher.receive(0.05) is None
    cameras.publish(c=4, shape=(9, 5, 3))
    batch = batcher.receive(60)
    assert batch.memory == memory
    assert cameras.read(batch) == [("c", 4), ("a", 3), ("b", 2)]
    assert [(frame.format, frame.sequence) for frame in batch.frames] == [
        ("RGB", 1),
        ("GRAY8", 2),
        ("GRAY8", 1),
    ]
    assert batcher.receive(0) is None
    ring = batcher.stats()[cameras.address("a")]
    assert (ring.delivered, ring.dropped, ring.format, ring.width, ring.problem) == (
        1,
        1,
        "GRAY8",
        16,
        "",
    )


def test_a_frame_goes_alone_once_its_wait_is_over(cameras):
    cameras.start("ab", wait=0.02)
    start = time.monotonic()
    cameras.publish(b=1)
    assert cameras.receive() == [("b", 1)]
    assert time.monotonic() - start >= 0.02


def test_an_absent_ring_is_not_waited_for_and_is_reported_once(cameras, caplog):
    cameras.add("a")
    batcher = cameras.batcher([cameras.address(name) for name in "ab"], wait=FOREVER)
    cameras.wait_for(a="live", b="absent")
    cameras.publish(a=1)
    assert cameras.receive() == [("a", 1)]
    wait_until(lambda: batcher.receive(0.05) or warnings_in(caplog), "the warning")
    assert batcher.receive(0.5) is None
    assert [text for text in warnings_in(caplog) if cameras.address("b") in text] == [
        f"No producer at {cameras.address('b')} has answered"
    ]

    cameras.add("b")
    wait_until(lambda: cameras.states()["b"] == "live", "the ring")
    cameras.publish(b=2, a=3)
    assert cameras.receive() == [("a", 3), ("b", 2)]


def test_a_folder_is_followed_as_rings_come_and_go(cameras, folder, caplog):
    cameras.folder = folder / "later"
    batcher = cameras.batcher(cameras.folder, wait=FOREVER)
    wait_until(lambda: batcher.receive(0.05) or warnings_in(caplog), "the warning")
    assert warnings_in(caplog)[0].startswith(f"No ring in {cameras.folder}")
    cameras.add("yard")
    cameras.add("door")
    (cameras.folder / "notes.txt").write_text("no ring")
    cameras.wait_for(door="live", yard="live")
    cameras.publish(yard=1, door=2)
    assert cameras.receive() == [("door", 2), ("yard", 1)]

    cameras.producers.pop("door").close()
    cameras.wait_for(yard="live")
    cameras.publish(yard=3)
    assert cameras.receive() == [("yard", 3)]
    assert sum("door ended" in text for text in warnings_in(caplog)) == 1


def test_a_pattern_joins_only_the_rings_that_match(cameras, folder, monkeypatch):
    for name in "door", "door-small", "door-smaller":
        cameras.add(name)
    monkeypatch.chdir(folder)
    relative = cameras.batcher("[a-d]oor")
    wait_until(lambda: cameras.states() == {"door": "live"}, "the ring")
    relative.close()

    cameras.batcher(folder / "*-small", wait=FOREVER)
    cameras.wait_for(**{"door-small": "live"})
    cameras.add("yard")
    cameras.add("yard-small")
    cameras.wait_for(**{"door-small": "live", "yard-small": "live"})
    cameras.publish(**{"yard-small": 1, "door-small": 2})
    assert cameras.receive() == [("door-small", 2), ("yard-small", 1)]
    for name in "yard", "door-smaller":
        assert not cameras.producers[name].stats().consumers


def test_a_folder_that_exists_is_no_pattern(cameras, folder):
    cameras.folder = folder / "site[1]"
    cameras.add("a")
    cameras.batcher(cameras.folder)
    cameras.wait_for(a="live")


def test_a_batcher_with_a_pattern_does_not_take_back_the_folders_output(cameras, folder):
    cameras.add("door-small")
    cameras.add("found")
    small = cameras.batcher(folder / "*-small")
    cameras.batcher(folder)
    assert cameras.producers["door-small"].wait_for_consumers(2, 60)
    assert cameras.producers["found"].wait_for_consumers(1, 60)
    cameras.publish(**{"door-small": 1})
    cameras.producers["found"].publish(small.receive(60).frames[0])
    cameras.wait_for(**{"door-small": "live", "found": "unusable"})


def test_dead_sockets_in_a_folder_cost_no_thread_and_may_come_back(cameras, folder):
    def threads():
        return len(os.listdir("/proc/self/task"))

    for number in range(50):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
            dead.bind(cameras.address(str(number)))
    before = threads()
    cameras.batcher(folder)
    assert set(cameras.states().values()) == {"absent"} and threads() <= before

    cameras.add("7")
    wait_until(lambda: cameras.states()["7"] == "live", "the ring")
    os.link(cameras.address("7"), folder / ".kept")
    cameras.producers.pop("7").close()
    os.rename(folder / ".kept", cameras.address("7"))  # As if the producer had been killed.
    wait_until(
        lambda: cameras.states()["7"] == "absent" and threads() <= before, "its thread to end"
    )


@pytest.mark.gpu
def test_a_ring_whose_events_cannot_be_opened_harms_no_other(cameras):
    cameras.memory = "cuda"
    cameras.add("a")
    cameras.add("b", sync_mode="event")  # That needs two processes.
    cameras.batcher(cameras.folder, wait=FOREVER)
    cameras.wait_for(a="live", b="live")
    cameras.publish(a=1, b=2)
    assert cameras.receive() == [("a", 1)]
    assert cameras.states()["b"] == "unusable"


def test_one_address_is_taken_for_its_ring(cameras):
    cameras.add("a")
    cameras.batcher(cameras.folder / "a")
    cameras.wait_for(a="live")


def test_a_ring_may_change_its_size_and_send_what_cannot_be_converted(cameras, memory, caplog):
    batcher = cameras.start("ab", wait=FOREVER)
    for value in 1, 2, 3:
        cameras.producers["b"].publish(cameras.producers["b"].acquire("RGB10A2_LE", 8, 8))
        cameras.publish(a=value, shape=(value * 100, value * 50))
        assert cameras.receive() == [("a", value)]
        cameras.wait_for(a="live", b="unusable")
    assert batcher.receive(0) is None
    [warning] = warnings_in(caplog)
    assert f"{cameras.address('b')} is in RGB10A2_LE" in warning

    cameras.publish(b=4)
    cameras.wait_for(a="live", b="live")
    cameras.publish(a=5)
    assert cameras.receive() == [("a", 5), ("b", 4)]


def test_a_ring_that_refuses_is_reported_once_and_tried_again(cameras, folder, caplog):
    cameras.add("a", max_slots=10)
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.bind(cameras.address("b"))
        stranger.listen()
        batcher = cameras.batcher(folder)
        assert batcher.receive(2.5) is None
        assert cameras.states() == {"a": "unusable", "b": "unusable"}
    first, second = sorted(warnings_in(caplog))
    assert "Another program" in first and "Out of slots" in second
    cameras.producers["a"].close()
    cameras.add("a")
    cameras.wait_for(a="live", b="absent")


@pytest.mark.alone
@pytest.mark.parametrize("fault", ["freeze", "kill"])
def test_a_frozen_or_killed_producer_holds_up_no_other(cameras, backend, fault, request, caplog):
    cameras.memory = "host" if backend == "host" else "cuda"
    other = Producer(address=cameras.address("b"), backend=backend)
    request.addfinalizer(other.kill)
    other.expect("listening")
    cameras.add("a")
    batcher = cameras.batcher(cameras.folder, wait=FOREVER)
    # A ring that was never seen connected is not reported as absent in the Batcher's first second.
    wait_until(lambda: "absent" not in cameras.states().values(), "the rings to be connected")
    other.do("wait 1", "publish 1")
    cameras.producers["a"].wait_for_consumers()
    cameras.publish(a=9)
    seen = set()
    while len(seen) < 2:
        seen.update(batcher.receive(60).addresses)

    if backend in ("timeline", "event"):
        other.do("work 10000000", "publish 1")  # The GPU is still writing this frame at the fault.
        assert batcher.receive(0.05) is None
    getattr(other, fault)()
    expected = "stalled" if fault == "freeze" else "absent"
    for value in range(5):
        cameras.publish(a=value)
        assert cameras.receive() == [("a", value)]
    wait_until(lambda: cameras.states()["b"] == expected, f"the ring to be {expected}")
    assert batcher.receive(0) is None
    word = "has stalled" if fault == "freeze" else "it died"
    assert sum(cameras.address("b") in text and word in text for text in warnings_in(caplog)) == 1


@pytest.mark.gpu
def test_a_ring_in_host_memory_is_uploaded_and_one_on_a_gpu_is_not_downloaded(cameras):
    cameras.add("a", "host")
    cameras.add("b", "cuda")
    batcher = cameras.batcher(cameras.folder, wait=FOREVER, device=None)
    cameras.wait_for(a="live", b="live")
    cameras.publish(a=1, b=2)
    batch = batcher.receive(60)
    assert batch.device == 0 and cameras.read(batch) == [("a", 1), ("b", 2)]

    batcher = cameras.batcher(cameras.folder, wait=FOREVER, device="cpu")
    cameras.wait_for(a="live", b="live")
    cameras.publish(a=3, b=4)
    assert cameras.receive() == [("a", 3)]
    assert (
        "is on GPU 0, and the batch is in host memory"
        in batcher.stats()[cameras.address("b")].problem
    )


def test_rings_take_turns_for_the_rows(cameras):
    cameras.start("abcde", max_batch=2, wait=FOREVER)
    served = []
    for _ in range(10):
        cameras.publish(**dict.fromkeys("abcde", 1))
        names = [name for name, _ in cameras.receive()]
        assert len(names) == 2 and names == sorted(names)
        served += names
    assert sorted(served) == sorted("abcde" * 4)


def test_max_fps_spaces_the_batches_and_each_has_the_newest_frame(cameras):
    cameras.start("a", max_fps=10)
    start = time.monotonic()
    for value in 1, 3, 5:
        cameras.publish(a=value - 1)
        cameras.publish(a=value)
        assert cameras.receive() == [("a", value)]
    assert time.monotonic() - start >= 0.2


def test_keyframes_only_skips_the_rest_and_a_long_gop_is_no_stall(cameras, caplog):
    batcher = cameras.start("ab", keyframes_only=True, wait=FOREVER)
    for first in 0, 50:
        for value in range(first, first + 50):
            for producer in cameras.producers.values():
                producer.publish(np.full((8, 8), value, np.uint8), keyframe=value == first)
        assert cameras.receive() == [("a", first), ("b", first)]
        assert batcher.receive(0.3 if first else 2.3) is None
    assert cameras.states() == {"a": "live", "b": "live"} and not warnings_in(caplog)

    cameras.publish(a=100)
    assert batcher.receive(0.05) is None  # The keyframe of b is not overdue yet.
    cameras.publish(b=100)
    assert cameras.receive() == [("a", 100), ("b", 100)]


def test_out_is_written_again_for_each_batch_and_limits_its_rows(cameras):
    out = np.zeros((2, 3, 8, 8), np.uint8)
    batcher = cameras.start("abc", out=out, wait=0)
    cameras.publish(a=1, b=2, c=3)
    assert len(batcher.receive(60)) == 2
    assert len(batcher.receive(60)) == 1 and out[0].max() in (1, 2, 3) and (out[1] == 114).all()


def test_a_tensor_does_not_keep_the_frames_but_a_batch_does(cameras):
    batcher = cameras.start("a")
    tensors, batches = [], []
    for value in range(10):
        cameras.publish(a=value)
        tensors.append(np.from_dlpack(batcher.receive(60)))
    assert [tensor.max() for tensor in tensors] == list(range(10))

    with pytest.raises(cudaring.MaxHeldError, match="max_held is 4"):
        while True:
            cameras.publish(a=len(batches))
            batches.append(batcher.receive())
    assert len(batches) == 4
    batches.pop().release()
    assert cameras.receive() == [("a", 4)]


def test_the_descriptor_tells_of_each_batch(cameras):
    batcher = cameras.start("ab", max_batch=1, wait=0)
    for value in range(20):
        assert batcher.receive(0) is None
        cameras.publish(a=value, b=value)
        for _ in "ab":
            assert select.select([batcher], [], [], 0)[0]
            assert len(batcher.receive(0)) == 1
    wait_until(lambda: batcher.receive(0) or not select.select([batcher], [], [], 0)[0], "quiet")


def test_close_ends_either_kind_of_iteration(cameras):
    async def first(batcher):
        asyncio.get_running_loop().call_later(0.02, lambda: cameras.publish(a=7))
        async for batch in batcher:
            asyncio.get_running_loop().call_later(0.02, batcher.close)
            kept = batch
        return kept

    assert cameras.read(asyncio.run(first(cameras.start("a")))) == [("a", 7)]
    batcher = cameras.start("b")
    threading.Timer(0.02, batcher.close).start()
    assert list(batcher) == []
    wait_until(lambda: not cameras.producers["b"].stats().consumers, "it to leave")


@pytest.mark.parametrize(
    ("addresses", "options", "text"),
    [
        ([], {}, "either a list of addresses or a folder"),
        (["a", "./a"], {}, "./a is given twice"),
        (["x" * 108], {}, "107 bytes"),
        ([str(n) for n in range(1025)], {}, "Over the limit of 1024 rings"),
        (str(machine.ROOT / "README.md"), {}, "README.md is a file"),
        ("/run/*/door", {}, "Only the last part of /run/*/door may be a pattern"),
        ("cameras", {"delivery": "lossless"}, "needs a list of addresses"),
        (["a"], {"delivery": "drop-oldest"}, "Use one of: latest, lossless"),
        (["a"], {"max_batch": 0}, "max_batch has to be at least 1"),
        (["a"], {"max_batch": 1025}, "max_batch is 1025"),
        (["a"], {"max_fps": -1}, "max_fps is -1"),
        (["a"], {"wait": -1}, "wait is -1"),
        (["a"], {"max_held": 2}, "at least 3"),
        (["a"], {"device": "cuda"}, "device is 'cuda'"),
        (["a"], {"out": np.zeros((0, 3, 8, 8), np.float32)}, "`out` has no rows"),
        (["a"], {"std": 0}, "std is 0"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_bad_options_are_named(addresses, options, text):
    with pytest.raises(cudaring.Error, match=re.escape(text)):
        cudaring.Batcher(addresses, (8, 8), **options)


MANY_PRODUCERS = """
    import resource, sys
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for run in range(2):
        rings = [cudaring.Producer(f"{address}/{n}", memory="host") for n in range(200)]
        print("listening")
        for ring in rings:
            ring.wait_for_consumers()
            # In a slot of its own each, as a decoder's frames are.
            for slot in [ring.acquire("GRAY8", 4, 4) for _ in range(3)]:
                ring.publish(slot)
        print("published")
        sys.stdin.readline()
        for ring in rings:
            ring.close()
"""

FOLLOW_MANY = """
    import resource, sys
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with cudaring.Batcher(address, (4, 4), device="cpu", max_batch=200) as cameras:
        batches = []
        for run in range(2):
            sys.stdin.readline()  # Busy with something else, while the rings come and fill.
            files = [open("/dev/null") for _ in range(150)]
            for file in files:
                file.close()
            seen = set()
            while len(seen) < 200:
                batches.append(cameras.receive())
                seen.update(batches[-1].addresses)
            print("followed")
"""


def test_200_rings_leave_descriptors_to_spare_of_1024_even_across_a_restart(script):
    def go_on(process):
        print(file=process.popen.stdin, flush=True)

    producers = script(MANY_PRODUCERS)
    producers.wait_for("listening")
    follower = script(FOLLOW_MANY)
    for run in 1, 2:
        producers.wait_for("published", run)
        go_on(follower)
        follower.wait_for("followed", run)
        go_on(producers)
    assert "descriptor" not in follower.succeeds()
    producers.succeeds()


def pass_frame_on(found, frame):
    found.publish(frame, regions=[])


def draw_on_a_copy(found, frame):
    found.publish(np.asarray(frame) // 2, origin=frame.origin)


def give_a_plain_origin(found: Any, frame: Any) -> None:
    found.publish(np.asarray(frame) // 2, origin=tuple(frame.origin))


@pytest.mark.parametrize(
    ("publish", "through_elements"),
    [
        (pass_frame_on, False),
        (draw_on_a_copy, False),
        (give_a_plain_origin, False),
        (pass_frame_on, True),
    ],
)
def test_a_batcher_takes_any_relay_in_its_folder_but_its_own_output(
    folder, launch, publish, through_elements
):
    cameras, results = folder / "cameras", str(folder / "cameras/found")
    if through_elements:
        source = gst.source(f"{folder}/found", "delivery=lossless")
        launch(f"{source} ! {gst.sink(results, 'host', 'sync=false wait-for-consumers=3')}")
    with (
        cudaring.Producer(cameras / "door", memory="host") as door,
        cudaring.Producer(cameras / "relayed", memory="host") as relayed,
        cudaring.Producer(
            folder / "found" if through_elements else results, memory="host"
        ) as found,
        cudaring.Consumer(cameras / "door") as relay,
        cudaring.Batcher(cameras, (8, 8), device="cpu", wait=0) as model,
        cudaring.Batcher(cameras, (8, 8), device="cpu", wait=0) as other_model,
        cudaring.Batcher([results], (8, 8), device="cpu") as second_stage,
    ):
        assert door.wait_for_consumers(3, 60) and relayed.wait_for_consumers(2, 60)
        door.publish(np.full((8, 8), 9, np.uint8))
        frame = model.receive(60).frames[0]
        assert found.wait_for_consumers(1 if through_elements else 3, 60)
        publish(found, frame)
        (draw_on_a_copy if publish is give_a_plain_origin else publish)(relayed, relay.receive(60))

        def both_pass_it_over():
            rings = [batcher.stats().get(results) for batcher in (model, other_model)]
            return all(ring and "does not take back in" in ring.problem for ring in rings)

        wait_until(both_pass_it_over, "the results to be passed over")
        assert model.receive(60).addresses == (str(cameras / "relayed"),)
        assert second_stage.receive(60).frames[0].origin == frame.origin
