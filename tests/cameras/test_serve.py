"""The server's configuration, and its life."""

import os
import pwd
import shutil
import signal

import pytest

from support import machine
from support.cameras import stats, wait_for, wait_for_more

#: Every key of the first release of the format. It has to load for ever.
FIRST_FORMAT = """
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
uri = "clip.mov"
password = "one"

[cameras."Tür_2"]
uri = "clip.mov"
password_env = "HOME"
max_bytes = 2_000_000
permissions = "600"

[cameras.back-yard]
uri = "clip.mov"
password_file = "secret"
"""


def test_each_key_takes_effect_in_a_file_as_windows_saves_it(command, folder, clip, launch):
    (folder / "clip.mov").symlink_to(clip())
    (folder / "secret").write_text("two\n")
    (folder / "site.toml").write_text(FIRST_FORMAT, encoding="utf-8-sig", newline="\r\n")
    command("serve", folder / "site.toml")
    rings = folder / "rings"
    for name, most, mode in ("door", 1, 0o660), ("Tür_2", 2, 0o600), ("back-yard", 1, 0o660):
        wait_for(rings / name, source_state="live", memory="host")
        assert stats(rings / f"{name}.video")["max_bytes"] == most * 1_000_000
        for ending in "", ".video", ".audio":
            assert (rings / f"{name}{ending}").stat().st_mode & 0o777 == mode
    wait_for(rings / "door.video", lambda ring: ring["keyframes"] > 2)
    refused = launch(f"cudaringsrc address={rings}/door delivery=lossless ! fakesink").fails()
    assert "lossless" in refused


DOOR = 'dir = "rings"\n[cameras.door]\nuri = "clip.mp4"\n'
MANY = 'dir = "r"\n' + "".join(f'cameras.c{number:03}.uri = "c"\n' for number in range(257))

BAD_FILES = [
    (DOOR + "histroy = 3", "line 4, key histroy: There is no such key"),
    ("[camera.door]", "line 1, key camera: There is no such key"),
    (DOOR + 'history = "30"', "line 4, key history: It needs a number from 0"),
    (DOOR + "history = -1", "line 4, key history: It needs a number from 0"),
    (DOOR + "history = nan", "line 4, key history: It needs a number from 0"),
    (DOOR + "history = 30s", "line 4, key history: "),
    (DOOR + "max_bytes = 1.5", "key max_bytes: It needs a whole number from 1 to 2147483648"),
    (DOOR + 'transport = "TCP"', 'key transport: It needs one of "tcp", "udp"'),
    (DOOR + "allow_lossless = 0", "key allow_lossless: It needs true or false"),
    (DOOR + "permissions = 440", "key permissions: It needs a mode in quotes"),
    (DOOR + 'uri = "again"', "line 4, key uri: "),
    (DOOR + 'dir = "other"', "line 4, key dir: That belongs ahead of the first camera"),
    ('uri = "a"\n' + DOOR, "line 1, key uri: That belongs under"),
    (DOOR + "password = s3cr3t", "line 4, key password: "),
    (DOOR + "password = \u201cs3cr3t\u201d", "straight quotes"),
    (DOOR + "password = 1234599999999999999999999", "line 4, key password: "),
    (DOOR + "password = 12345", "key password: It needs some text, in quotes"),
    (DOOR + "rtsp://a:s3cr3t@b/c?d=e", "line 4"),
    (DOOR + 'password_env = "s3cr3t"', "key password_env: There is no password"),
    (DOOR + 'password_file = "none"', "key password_file: Cannot read"),
    (DOOR + 'password = "a"\npassword_env = "HOME"', "only one of"),
    (DOOR.replace("clip.mp4", "rstp://a:s3cr3t@b"), "line 3, key uri: GStreamer has no source"),
    (DOOR.replace("clip.mp4", "a:s3cr3t@b/c"), "no scheme"),
    (DOOR.replace("door", '"../door"'), "line 2, key ../door: A camera's name"),
    (DOOR.replace("door", '"door.video"'), "A camera's name"),
    (DOOR.replace("door", '""'), "A camera's name"),
    (DOOR.replace("door", "d" * 100), "107 bytes"),
    ('dir = "r"\n[cameras.door]', "line 2, key door: A camera is a line such as"),
    ('dir = "r"\n[cameras]\ndoor = "rtsp://a:s3cr3t@b"', "line 3, key door: A camera is"),
    ('dir = "r"', "has no camera"),
    ("", "has no dir"),
    (MANY, "line 258, key c256: "),
    (DOOR + "#" * 2**20, "over the limit of 1 MiB"),
    (DOOR.encode("utf-16"), "line 1: This is not UTF-8"),
    ((DOOR + "# Tür").encode("cp1252"), "line 4: This is not UTF-8"),
]


@pytest.mark.parametrize(("text", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_names_its_fault_and_no_password(command, folder, text, message):
    path = folder / "site.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    output = command("serve", path).fails().replace(str(folder), "")
    assert message in output and "s3cr3t" not in output and "12345" not in output
    assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("door=rtsp://a:s3cr3t@b", "--dir FOLDER"),
        ("rtsp://a:s3cr3t@b", "Cannot read rtsp://..."),
        ("--dir rings rtsp://a:s3cr3t@b/c?d=e", "Camera number 1 has no name"),
        ("--dir rings ../door=clip", "A camera's name"),
        ("--dir rings door=a door=b", "Two cameras are called door"),
        ("--dir rings door=", "The URI is empty"),
        ("--dir rings --history rtsp://a:s3cr3t@b door=a", "--history"),
        ("--dir /proc/rings door=a", "Cannot make the folder /proc/rings"),
    ],
)
def test_a_bad_command_line_names_its_fault_and_no_password(command, line, message):
    output = command("serve", *line.split()).fails()
    assert message in output and "s3cr3t" not in output


def test_a_reload_touches_only_the_cameras_that_changed(command, folder, clip):
    def configure(**cameras):
        lines = (f"cameras.{name} = {{ {keys} }}" for name, keys in cameras.items())
        (folder / "site.toml").write_text("\n".join(['dir = "."', *lines]))

    usual, small = f'uri = "{clip()}"', f'uri = "{clip(size="160x120")}"'
    configure(same=usual, moved=usual, longer=usual, gone=usual)
    server = command("serve", folder / "site.toml")
    names = "same", "moved", "longer", "gone"
    runs = {name: wait_for(folder / name, source_state="live")["stream_id"] for name in names}

    configure(same=usual, moved="uri = 5")
    server.send(signal.SIGHUP)
    assert "line 3, key uri" in server.wait_for("Not reloaded")
    assert {name: wait_for_more(folder / name, 2)["stream_id"] for name in names} == runs

    configure(same=usual, moved=small, longer=f"{usual}, history = 9", new=small)
    server.send(signal.SIGHUP)
    server.wait_for("Reloaded: 4 cameras")
    wait_for(folder / "moved", source_state="live", width=160, stream_id=runs["moved"])
    wait_for(folder / "new", source_state="live")
    assert wait_for(folder / "longer", source_state="live")["stream_id"] != runs["longer"]
    assert not list(folder.glob("gone*"))
    assert stats(folder / "same")["stream_id"] == runs["same"]
    assert [line for line in server.lines if line.startswith("same: ")][-2:] == [
        "same: connecting",
        "same: live",
    ]
    assert server.lines.count("same: live") == 1


def test_a_second_server_is_refused_and_a_killed_one_is_replaced(serve, command, folder, clip):
    first = serve(door=clip())
    assert "door: " in command("serve", "--dir", folder, f"door={clip()}").fails()
    wait_for_more(folder / "door", 2)
    first.kill()
    assert command("ls", folder).succeeds().count("dead: its producer is gone") == 3
    serve(door=clip())
    wait_for(folder / "door", source_state="live")


def test_a_reloaded_camera_whose_address_is_taken_starts_once_it_is_free(
    command, serve, folder, clip
):
    other = serve(door=clip())
    (folder / "site.toml").write_text('dir = "."\n[cameras]')
    server = command("serve", folder / "site.toml")
    server.wait_for("Serving 0 cameras")
    (folder / "site.toml").write_text(f'dir = "."\ncameras.door.uri = "{clip()}"')
    server.send(signal.SIGHUP)
    server.wait_for("Reloaded")
    other.send(signal.SIGINT)
    other.succeeds()
    server.wait_for("door: live")


def test_a_reload_removes_cameras_whose_server_or_consumer_is_frozen(
    command, launch, rtsp, folder, clip
):
    rtsp.publish("door", clip())
    file = folder / "site.toml"
    file.write_text(f'dir = "."\n[cameras]\ndoor.uri = "{rtsp.uri("door")}"\nyard.uri = "{clip()}"')
    server = command("serve", file)
    server.wait_for("door: live")
    frozen = launch(f"cudaringsrc address={folder}/yard delivery=lossless ! fakesink")
    wait_for(folder / "yard", lambda ring: ring["consumers"])
    frozen.send(signal.SIGSTOP)
    wait_for(folder / "yard", lambda ring: ring["paced_ns"] > 1e8)
    rtsp.process.send(signal.SIGSTOP)

    file.write_text('dir = "."\n[cameras]')
    server.send(signal.SIGHUP)
    server.wait_for("Reloaded: 0 cameras")
    assert not [*folder.glob("door*"), *folder.glob("yard*")]
    assert {"door: stopped", "yard: stopped"} <= set(server.lines)


@pytest.mark.parametrize(
    ("more", "recovers"), [("", True), (", history = 9", False)], ids=["for a while", "for good"]
)
def test_a_stuck_source_is_reported_and_a_reload_replaces_it(command, folder, clip, more, recovers):
    os.mkfifo(pipe := folder / "pipe")
    file = folder / "site.toml"
    file.write_text('dir = "."\ncameras.door = { uri = "pipe", timeout = 0.5 }')
    server = command("serve", file)
    with pipe.open("wb") as writer:  # The server's read now waits, as on a dead mount.
        wait_for(folder / "door", source_state="silent")
        file.write_text(f'dir = "."\ncameras.door = {{ uri = "{clip()}"{more} }}')
        server.send(signal.SIGHUP)
        server.wait_for("door: its source is stuck")
        server.wait_for("door: live")
        if recovers:
            writer.close()
        wait_for_more(folder / "door")
        assert "door: stopped" not in server.lines
        server.send(signal.SIGTERM)
        server.succeeds()
    assert not list(folder.glob("door*"))


def test_sigterm_ends_the_rings_though_a_consumer_holds_one_up(serve, launch, folder, clip):
    server = serve(door=clip(), yard=clip())
    frozen = launch(f"cudaringsrc address={folder}/door delivery=lossless ! fakesink")
    reader = launch(f"cudaringsrc address={folder}/yard ! fakesink")
    for name in "door", "yard":
        wait_for(folder / name, lambda ring: ring["consumers"])
    frozen.send(signal.SIGSTOP)
    wait_for(folder / "door", lambda ring: ring["paced_ns"] > 1e8)
    server.send(signal.SIGTERM)
    server.succeeds()
    assert "Got EOS" in reader.succeeds()
    assert not any(folder.iterdir())


def test_sigterm_ends_the_rings_though_a_source_is_stuck(serve, launch, folder):
    os.mkfifo(pipe := folder / "pipe")  # Opening it waits for a writer, as on a dead mount.
    server = serve(door=pipe)
    reader = launch(f"cudaringsrc address={folder}/door ! fakesink")
    wait_for(folder / "door", lambda ring: ring["consumers"])
    server.send(signal.SIGTERM)
    server.succeeds()
    assert "Got EOS" in reader.succeeds()
    assert list(folder.iterdir()) == [pipe]


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test then runs as such a user")
def test_it_serves_and_records_as_a_user_with_no_home(spawn, folder, clip):
    user = pwd.getpwnam("nobody")
    path = shutil.copy(clip(), folder)
    os.chown(folder, user.pw_uid, user.pw_gid)
    become = "setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"
    program = machine.BUILD / "tools/cudaring/cudaring"
    env = machine.environment(foreign=True) | {"HOME": "/nonexistent"}
    if spawn([*become, program, "--version"], env).wait() != 0:
        pytest.skip("that user cannot read this build")
    spawn([*become, program, "serve", "--dir", folder, f"door={path}"], env).wait_for("door: live")
    record = "record", folder / "door", folder / "clip.mp4", "--after=0.5"
    assert "Saved" in spawn([*become, program, *record], env).succeeds()
