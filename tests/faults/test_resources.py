"""Running out of things, and giving them back."""

import itertools
import os
import resource
import time

import pytest

from support import machine
from support.peers import wire
from support.peers.mocks import MockConsumer, hello
from support.peers.programs import Consumer, Producer
from support.peers.promises import on_host_and_timeline
from support.peers.wire import Code
from support.processes import wait_until


def leave_descriptors(peer, count):
    """Lowers the running peer's limit, so that it can open only `count` more."""
    if machine.sanitizer() == "address":
        pytest.skip("UBSan needs descriptors of its own to check a virtual call")
    used = {int(name) for name in os.listdir(peer.proc / "fd")}
    limit = [fd for fd in range(max(used) + count + 2) if fd not in used][count]
    _, hard = resource.prlimit(peer.popen.pid, resource.RLIMIT_NOFILE)
    return resource.prlimit(peer.popen.pid, resource.RLIMIT_NOFILE, (limit, hard))


def test_a_consumer_that_does_not_fit_is_refused_and_the_others_go_on(ring):
    producer = ring.producer(max_slots=16)
    first = ring.consumer(delivery="lossless")
    error = ring.start(Consumer).expect("error")
    assert error["code"] == Code.REFUSED
    for part in ring.address, "needs 19 and max-slots is 16", "Raise max-slots":
        assert part in error.message
    assert "Out of slots" in producer.expect("warning").message
    producer.do("publish 30", "finish")
    assert first.summary()["verified"] == 30


def test_a_producer_may_refuse_to_be_paced(ring):
    ring.producer(allow_lossless=0)
    assert "allow-lossless" in ring.start(Consumer, delivery="lossless").expect("error").message


def test_the_257th_consumer_is_refused(ring, keep):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    ring.producer()
    for _ in range(256):
        keep(MockConsumer(ring.address)).join({5: b"\xff" * 64, 8: 1})
    error = ring.start(Consumer).expect("error")
    assert error["code"] == Code.LIMIT and "limit of 256 consumers" in error.message
    assert list(wire.stats(ring.address).held) == ["\\xff" * 64]  # The longest report there is.


@pytest.mark.parametrize("left", range(4))
def test_a_producer_out_of_descriptors_says_so_and_recovers(ring, left):
    producer, first = ring.pair(delivery="lossless")
    producer.do("publish 10")
    before = leave_descriptors(producer, left)
    error = ring.start(Consumer).expect("error")
    assert error["code"] == Code.OUT_OF_RESOURCES
    assert "Out of file descriptors" in error.message and "ulimit -n" in error.message

    resource.prlimit(producer.popen.pid, resource.RLIMIT_NOFILE, before)
    second = ring.consumer(delivery="lossless")
    producer.do("publish 10", "finish")
    assert (first.summary()["verified"], second.summary()["verified"]) == (20, 10)


@on_host_and_timeline
def test_with_no_descriptor_for_a_slot_frames_are_dropped_and_counted(ring, backend):
    producer, consumer = ring.pair(hold=2, stall=2)
    producer.do("publish 2")
    consumer.expect("stalled")
    before = leave_descriptors(producer, 0)
    producer.do("publish 5")
    assert "Out of file descriptors" in producer.expect("warning").message

    resource.prlimit(producer.popen.pid, resource.RLIMIT_NOFILE, before)
    consumer.resume()
    producer.do("publish 1", "finish")
    summary = consumer.summary()
    assert (summary["verified"], summary["dropped"]) == (3, 5)
    assert len(producer.said("warning")) == 1


def test_a_consumer_with_no_descriptor_for_a_slot_fails_and_says_so(ring):
    producer, consumer = ring.pair(stall=0)
    other = ring.consumer(delivery="lossless")
    before = leave_descriptors(consumer, 0)
    producer.do("publish 10")
    consumer.expect("lost")
    resource.prlimit(consumer.popen.pid, resource.RLIMIT_NOFILE, before)
    consumer.resume()
    error = consumer.expect("error")
    assert error["code"] == Code.OUT_OF_RESOURCES and "ulimit -n" in error.message
    producer.do("finish")
    assert other.summary()["verified"] == 10


@pytest.mark.alone
@pytest.mark.parametrize("backend", ["timeline"])
def test_out_of_gpu_memory_frames_are_dropped_and_counted(ring, backend):
    producer, consumer = ring.pair(hold=2, stall=2)
    producer.do("size 3840 2160", "publish 2")
    consumer.expect("stalled")
    producer.do("hoard 1", "publish 5", "hoard 0")
    warning = producer.expect("warning").message
    assert "Out of GPU memory" in warning and "lower max-held" in warning
    consumer.resume()
    producer.do("publish 1", "finish")
    summary = consumer.summary()
    assert (summary["verified"], summary["dropped"]) == (3, 5)


@pytest.mark.parametrize(("version", "older"), [(1, "consumer"), (3, "producer")])
def test_another_version_is_refused_with_both_versions_and_the_remedy(ring, keep, version, older):
    ring.producer()
    mock = keep(MockConsumer(ring.address))
    mock.send(hello({1: version, 2: version}))
    code, reason = mock.refusal()
    assert code == Code.INCOMPATIBLE
    assert f"speaks {version} and the producer 2. Upgrade the {older}" in reason


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_no_number_of_frozen_consumers_holds_up_a_healthy_one(ring, keep, folder):
    """The kernel counts their unread descriptors against a producer that is not root."""
    os.chown(folder, 54321, 54321)
    producer = ring.producer(user=54321, wrapper=["prlimit", "--nofile=512"], permissions=0o666)
    for _ in range(100):
        keep(MockConsumer(ring.address)).join({6: wire.LATEST, 8: 1})  # It never reads again.
    recorder = ring.consumer(delivery="lossless", buffer_size=30, stall=0)
    producer.do("publish 30")
    recorder.resume()
    for size in range(20):
        producer.do(f"size 256 {32 + 16 * size}", "publish 2")
    newcomer = ring.consumer(delivery="lossless")
    producer.do("publish 5", "finish")
    assert (recorder.summary()["verified"], newcomer.summary()["verified"]) == (75, 5)
    assert not producer.said("warning")


def test_a_consumer_frozen_with_a_deep_queue_wakes_to_all_of_it(ring):
    producer, consumer = ring.pair(buffer_size=100)
    consumer.freeze()
    producer.do("publish 60")
    consumer.thaw()
    consumer.expect("checked", 60)
    assert consumer.sequences() == list(range(1, 61))


def test_a_consumer_maps_next_to_nothing_of_the_sparse_ring(ring):
    """A core dump or mlockall() would make all that it maps resident, for the producer's life."""
    producer, consumer = ring.pair(delivery="lossless")
    producer.do("publish 20")
    consumer.expect("checked", 20)
    lines = (consumer.proc / "maps").read_text().splitlines()
    ranges = [line.split()[0].split("-") for line in lines if "cudaring-ring" in line]
    assert 0 < sum(int(end, 16) - int(start, 16) for start, end in ranges) < 2**20


@pytest.mark.parametrize(
    ("limit", "remedy"), [("--fsize=500000000", "ulimit -f"), ("--as=4000000000", "ulimit -v")]
)
def test_a_limit_that_the_ring_does_not_fit_is_named_with_its_remedy(ring, limit, remedy):
    if machine.sanitizer():
        pytest.skip("a sanitizer needs more address space")
    error = ring.start(Producer, wrapper=["prlimit", limit], max_slots=4096).expect("error")
    assert error["code"] == Code.OUT_OF_RESOURCES
    assert remedy in error.message and "lower max-slots" in error.message
    assert not os.path.exists(ring.address)

    producer = ring.producer(max_slots=4096)
    consumer = ring.consumer(wrapper=["prlimit", limit], delivery="lossless")
    producer.do("publish 5", "finish")
    assert consumer.summary()["verified"] == 5


def test_only_descriptors_are_blamed_when_a_producer_cannot_start_for_want_of_them(ring):
    if machine.sanitizer():
        pytest.skip("a sanitizer needs descriptors of its own")
    for limit in itertools.count(4):
        producer = ring.start(Producer, wrapper=["prlimit", f"--nofile={limit}"])
        wait_until(lambda it=producer: it.ended or it.said("listening"), "it to start or fail")
        if producer.said("listening"):
            break
        assert producer.expect("error").message.endswith("Raise the limit with `ulimit -n`")
    assert limit > 4


def test_a_thread_with_no_room_for_its_stack_is_not_blamed_on_the_number_of_processes(ring):
    if machine.sanitizer():
        pytest.skip("a sanitizer needs more address space")
    limits = ["prlimit", "--stack=8000000000", "--as=4000000000"]
    message = ring.start(Producer, wrapper=limits).expect("error").message
    assert "ulimit -v" in message and "ulimit -u" not in message


def switches(peer):
    """How often the library's threads, and the consumer's reader, have gone to sleep."""
    total = 0
    for task in (peer.proc / "task").iterdir():
        reader = peer.role == "consumer" and task.name == str(peer.popen.pid)
        if reader or (task / "comm").read_text().startswith("cudaring"):
            _, found, rest = (task / "status").read_text().partition("\nvoluntary_ctxt_switches:")
            total += int(rest.split()[0]) if found else 0
    return total


@on_host_and_timeline
def test_an_idle_ring_gives_back_spare_slots_and_then_wakes_nobody(ring, backend):
    producer, consumer = ring.pair(delivery="lossless", buffer_size=30, stall=0)
    producer.do("publish 30")
    assert wire.stats(ring.address).slots == 30
    busy = producer.descriptors()
    consumer.resume()
    consumer.expect("checked", 30)
    wait_until(lambda: producer.descriptors() <= busy - 26, "the spare slots to be freed")
    assert wire.stats(ring.address).slots == 4
    if backend == "host":
        maps = consumer.proc / "maps"
        wait_until(lambda: maps.read_text().count("cudaring-slot") == 4, "them to be unmapped")

    if not switches(producer):
        pytest.skip("this kernel does not count context switches")

    def sleeps_through():
        before = switches(producer), switches(consumer)
        time.sleep(1.1)  # Longer than any period in the library.
        return before == (switches(producer), switches(consumer))

    wait_until(sleeps_through, "a second with no wake-up", timeout=10)
