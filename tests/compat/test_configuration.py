"""A server's configuration that was written for the release still opens."""

import pytest

from support import machine

pytestmark = pytest.mark.skipif(not machine.has_plugin(), reason="the plugin is not built")

EVERY_KEY = """
dir = "rings"
history = 30
max_bytes = 1_000_000
transport = "udp"
timeout = 7.5
memory = "host"
cuda_device_id = 0
permissions = "0660"
allow_lossless = false

[cameras.door]
uri = "rtsp://viewer@127.0.0.1/door"
password = "one"

[cameras."Tür_2"]
uri = "rtsp://viewer@127.0.0.1/other"
password_env = "CAMERA_PASSWORD"
history = 0
max_bytes = 2_000_000
transport = "tcp"
timeout = 3
memory = "auto"
cuda_device_id = -1
permissions = "600"
allow_lossless = true

[cameras.back-yard]
uri = "rtsp://viewer@127.0.0.1/yard"
password_file = "secret"
"""


def test_the_released_example_opens(examples, command):
    (examples / "deploy/door.password").write_text("secret\n")
    listed = command("serve", "--check", examples / "deploy/cameras.toml").succeeds()
    assert listed.splitlines() == ["/run/cameras/door", "/run/cameras/yard"]


def test_every_released_key_opens(command, folder):
    (folder / "secret").write_text("two\n")
    (folder / "site.toml").write_text(EVERY_KEY)
    listed = command("serve", "--check", folder / "site.toml", CAMERA_PASSWORD="three").succeeds()
    names = "door", "Tür_2", "back-yard"
    assert set(listed.splitlines()) == {f"{folder}/rings/{name}" for name in names}
