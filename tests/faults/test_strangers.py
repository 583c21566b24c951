"""Other users of the machine, and the folders that keep them out."""

import contextlib
import os
import shutil
import struct

import pytest

from support.peers.mocks import MockProducer
from support.peers.programs import Consumer, PacketConsumer
from support.peers.wire import Code
from support.processes import wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be several users")

STRANGER, OTHER = 54321, 54322


@pytest.fixture
def strangers_socket(keep, address, folder):
    """Listens as another user, in a folder with that mode and owner."""

    def listen(mode, owner=0, permissions=0o666, group=OTHER):
        folder.chmod(0o777)
        os.seteuid(STRANGER)
        try:
            mock = keep(MockProducer(address))
        finally:
            os.seteuid(0)
        os.chown(address, STRANGER, group)
        os.chmod(address, permissions)
        os.chown(folder, owner, 0)
        folder.chmod(mode)
        return mock

    return listen


@needs_root
@pytest.mark.parametrize(
    "place",
    [
        {"mode": 0o1777},
        {"mode": 0o1777, "permissions": 0o660, "group": 0},
        {"mode": 0o777, "group": 0},
        {"mode": 0o777, "permissions": 0o660},
    ],
    ids=["tmp", "tmp and our group", "open to all", "another group"],
)
def test_a_stranger_is_refused_in_a_folder_that_anyone_can_write(ring, strangers_socket, place):
    mock = strangers_socket(**place)
    error = ring.start(Consumer).expect("error")
    assert error["code"] == Code.ADDRESS and f"CUDARING_TRUSTED_USERS={STRANGER}" in error.message
    with mock.listener.accept()[0] as connection:
        assert connection.recv(100) == b""  # It is not even told the consumer's name.


@needs_root
def test_a_link_from_a_private_folder_does_not_hide_a_stranger(
    packet_ring, strangers_socket, folder
):
    strangers_socket(0o1777)
    (folder / "private").mkdir(0o700)
    (folder / "private/link").symlink_to(packet_ring.address)
    consumer = packet_ring.start(PacketConsumer, address=folder / "private/link")
    assert "Not trusted" in consumer.expect("error").message


@needs_root
@pytest.mark.parametrize(
    ("place", "trusted"),
    [
        ({"mode": 0o1777}, f"root,{STRANGER}"),
        ({"mode": 0o1777, "owner": STRANGER}, ""),
        ({"mode": 0o775}, ""),
        ({"mode": 0o777, "permissions": 0o660, "group": 0}, ""),
    ],
    ids=["named", "the owner", "a closed folder", "a volume and a shared group"],
)
def test_another_user_is_trusted(ring, strangers_socket, place, trusted):
    mock = strangers_socket(**place)
    consumer = ring.start(Consumer, env={"CUDARING_TRUSTED_USERS": trusted})
    mock.accept()
    mock.welcome()
    mock.publish()
    assert not consumer.expect("checked")["torn"]


def test_a_trusted_user_that_does_not_exist_is_named(ring):
    consumer = ring.start(Consumer, env={"CUDARING_TRUSTED_USERS": "root,no-such-user"})
    assert 'CUDARING_TRUSTED_USERS has "no-such-user"' in consumer.fails()


def access_to(path):
    status = path.stat()
    lists = {name: os.getxattr(path, name) for name in os.listxattr(path) if "acl" in name}
    return oct(status.st_mode), status.st_uid, status.st_gid, lists


def test_deleted_folders_come_back_as_they_were(ring, folder):
    outer, inner = folder / "site", folder / "site/rings"
    outer.mkdir(0o710)
    producer = ring.producer(address=inner / "door")
    if os.geteuid() == 0:
        os.chown(inner, STRANGER, OTHER)
    inner.chmod(0o2750)
    # The owner, one more user, the group, the mask and the others.
    entries = (1, 7, -1), (2, 5, OTHER), (4, 0, -1), (16, 5, -1), (32, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    with contextlib.suppress(OSError):  # Not every file system has these lists.
        os.setxattr(inner, "system.posix_acl_access", acl)
    before = access_to(outer), access_to(inner)

    shutil.rmtree(outer)
    assert "listens there again" in producer.expect("warning").message
    assert (access_to(outer), access_to(inner)) == before


@needs_root
def test_a_producer_does_not_move_into_a_strangers_folder(ring, folder):
    producer = ring.producer(address=folder / "rings/door")
    producer.freeze()
    shutil.rmtree(folder / "rings")
    (folder / "rings").mkdir()
    os.chown(folder / "rings", STRANGER, OTHER)
    producer.thaw()
    assert f"User {STRANGER} has made a folder" in producer.expect("warning").message
    (folder / "rings").rmdir()
    wait_until((folder / "rings/door").exists, "the socket")
