"""Containers, other users, forked children, and GPUs that are not the same at both ends."""

import errno
import os
import signal
import stat
import subprocess

import pytest

from support.peers import wire
from support.peers.mocks import MockProducer
from support.peers.programs import Consumer, Producer
from support.peers.promises import except_event_mode
from support.peers.wire import Code
from support.processes import wait_until

NOBODY = 65534
CONTAINER = [
    "unshare",
    *([] if os.geteuid() == 0 else ["--map-root-user"]),
    *["--pid", "--kill-child", "--ipc", "--net", "--mount", "--mount-proc"],
    *["sh", "-c", 'mount -t tmpfs tmpfs /dev/shm && exec "$@"', "sh"],
]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")


def is_stale(address):
    with wire.open_socket() as probe:
        return probe.connect_ex(address) == errno.ECONNREFUSED


@except_event_mode
def test_two_containers_need_only_a_shared_folder(ring, backend):
    if subprocess.run([*CONTAINER, "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make namespaces here")
    first = ring.start(Producer, wrapper=CONTAINER)
    consumer = ring.consumer(wrapper=CONTAINER, delivery="lossless", reconnect="on-loss")
    assert first.expect("listening")["pid"] == consumer.expect("started")["pid"] == 1
    first.do("work 3000", "publish 20")
    consumer.expect("checked", 20)

    first.strike()  # That is unshare, and the producer dies a moment after it.
    consumer.expect("lost")
    wait_until(lambda: is_stale(ring.address), "it to be gone")
    ring.producer(wrapper=CONTAINER).do("wait 1", "work 3000", "publish 20", "finish")
    assert consumer.summary()["verified"] == 40


@needs_root
def test_another_user_is_refused_by_default(ring, folder):
    folder.chmod(0o755)
    ring.producer()
    assert stat.S_IMODE(os.stat(ring.address).st_mode) == 0o600
    error = ring.start(Consumer, user=NOBODY).expect("error")
    assert error["code"] == Code.ADDRESS
    assert f"Permission denied for {ring.address}" in error.message
    assert "`permissions`" in error.message


@needs_root
@except_event_mode
def test_permissions_let_another_user_in(ring, backend, folder):
    folder.chmod(0o755)
    producer = ring.start(Producer, permissions=0o666)
    consumer = ring.consumer(user=NOBODY, delivery="lossless")
    producer.do("publish 10", "finish")
    assert consumer.summary()["verified"] == 10


def test_a_forked_child_does_not_hide_a_producers_death(ring):
    producer, consumer = ring.pair()
    producer.do("publish 1", "fork 0")
    producer.expect("forked")
    producer.strike()
    producer.wait()
    consumer.expect("lost")
    successor = ring.producer()
    assert consumer.expect("connected", 2)["stream"] == successor.stream_id


def test_a_forked_child_does_not_hide_a_consumers_death(ring):
    producer, consumer = ring.pair(stall=0)
    consumer.send(signal.SIGUSR2)
    consumer.expect("forked")
    consumer.strike()
    assert "it died" in producer.expect("disconnected").message


def test_a_forked_child_that_closes_its_copy_of_a_producer_ends_nothing(ring):
    producer, consumer = ring.pair(delivery="lossless", stall=0)
    producer.do("fork 1")
    producer.expect("forked")
    assert os.path.exists(ring.address)
    consumer.resume()
    producer.do("publish 5", "finish")
    assert consumer.summary()["verified"] == 5


def test_a_forked_child_that_closes_its_copy_of_a_consumer_releases_nothing(ring):
    producer, consumer = ring.pair(name="parent", hold=2, stall=2, child_closes=1)
    producer.do("publish 2")
    consumer.expect("stalled")
    consumer.send(signal.SIGUSR2)
    consumer.expect("forked")
    assert wire.stats(ring.address).held == {"parent": 2}
    consumer.resume()
    producer.do("period 2000", "publish 10", "finish")
    assert consumer.summary()["last"] == 12


def test_a_gpu_that_does_not_exist_here_is_named(ring, keep):
    mock = keep(MockProducer(ring.address))
    consumer = ring.start(Consumer)
    mock.accept()
    mock.welcome({6: 1, 8: b"GPU-elsewhere", 9: b"Imaginary 100"})
    error = consumer.expect("error")
    assert error["code"] == Code.NO_GPU
    assert "Imaginary 100 (GPU-elsewhere), which this process cannot see" in error.message


@pytest.mark.gpu
def test_a_gpu_is_matched_by_its_uuid_or_else_named(ring):
    producer = ring.producer(backend="timeline")
    hidden = ring.start(Consumer, env={"CUDA_VISIBLE_DEVICES": ""}).expect("error")
    assert hidden["code"] == Code.NO_GPU and "CUDA_VISIBLE_DEVICES" in hidden.message
    uuid = "GPU-" + hidden.message.partition("(GPU-")[2].partition(")")[0]

    misnumbered = ring.start(Consumer, device=1).expect("error")
    assert misnumbered["code"] == Code.NO_GPU
    assert f"({uuid}), which is device 0 here and not 1" in misnumbered.message

    consumer = ring.consumer(backend="timeline", env={"CUDA_VISIBLE_DEVICES": uuid})
    producer.do("publish 3", "finish")
    assert consumer.summary()["verified"] == 3
