"""What a consumer of packets that stands still can pin, and who may be one."""

import os

import pytest

from faults.scenes import check_bystander_got_everything
from support.peers import wire
from support.peers.packet_mocks import MockPacketConsumer
from support.processes import wait_until

#: Packets of this size fill a segment of 3 MiB by the dozen.
SIZE = "size 262144"

#: The log keeps two keyframes' packets and 4 MiB before them, which can touch so many segments.
KEPT_SEGMENTS = 4

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")


def wait_for_few_segments(peer):
    wait_until(lambda: 0 < peer.segments() <= KEPT_SEGMENTS, "the old segments to be freed")


@pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "stalled"])
def test_a_lossy_consumer_that_stands_still_pins_little_and_resumes(packet_ring, frozen):
    producer, bystander = packet_ring.pair(delivery="lossless", quiet=1)
    victim = packet_ring.consumer(stall=1)
    producer.do(SIZE, "publish 1")
    victim.expect("stalled")
    descriptors = producer.descriptors()
    if frozen:
        victim.freeze()
    producer.do("publish 149")
    for peer in producer, victim:
        wait_for_few_segments(peer)
    wait_until(lambda: producer.descriptors() < descriptors + KEPT_SEGMENTS, "them to be closed")

    victim.thaw()
    victim.resume()
    check_bystander_got_everything(producer, bystander)
    summary = victim.summary()
    assert victim.sequences() == [1, *range(146, 151)]
    assert summary["dropped"] == 144


@pytest.mark.parametrize(
    ("delivery", "most"), [(wire.DROP_OLDEST, KEPT_SEGMENTS), (wire.LOSSLESS, 16)]
)
def test_few_segments_wait_in_a_socket_that_is_never_read(packet_ring, keep, delivery, most):
    """Each would stay in memory. The lossless mock claims to keep up, or it would get no more."""
    producer = packet_ring.producer(max_bytes=2**23)
    mock = keep(MockPacketConsumer(packet_ring.address))
    mock.join({6: delivery})
    producer.do(SIZE)
    for _ in range(10):  # 20 segments.
        producer.do("publish 24")
        if delivery == wire.LOSSLESS:
            mock.store(wire.READ_POSITION, mock.log_end())
    producer.freeze()
    assert 0 < mock.count_unread_segments() <= most


@pytest.mark.parametrize("ending", ["thawed", "killed"])
def test_a_frozen_lossless_consumer_holds_the_log_at_max_bytes_until_it_is(packet_ring, ending):
    producer = packet_ring.producer(max_bytes=2**23)
    bystander = packet_ring.consumer(delivery="lossless", quiet=1)
    victim = packet_ring.consumer(delivery="lossless", quiet=1)
    victim.freeze()
    producer.tell(SIZE, "publish 60")
    bystander.expect("progress", last=32)
    assert wire.stats(packet_ring.address).frames == 32
    assert producer.segments() == 3

    victim.thaw() if ending == "thawed" else victim.kill()
    check_bystander_got_everything(producer, bystander)
    assert bystander.summary()["verified"] == 60
    if ending == "thawed":
        assert victim.summary()["verified"] == 60
    else:
        assert "lossless and died" in producer.expect("warning").message


@needs_root
def test_no_number_of_frozen_consumers_holds_up_one_of_another_user(packet_ring, keep, folder):
    """The kernel counts their unread descriptors against a producer that is not root."""
    folder.chmod(0o755)
    os.chown(folder, 54322, 54322)
    limit = ["prlimit", "--nofile=256"]
    producer = packet_ring.producer(user=54322, wrapper=limit, permissions=0o666)
    for _ in range(50):
        keep(MockPacketConsumer(packet_ring.address)).join()  # It never reads again.
    recorder = packet_ring.consumer(user=54323, delivery="lossless", quiet=1)
    producer.do(SIZE, "publish 100", "finish")
    assert recorder.summary()["verified"] == 100
    assert not producer.said("warning")
