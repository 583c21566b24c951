"""The server's configuration, and its life."""

import os
import pwd
import random
import shutil
import signal
import time

import pytest

from support import built, clips, machine
from support.cameras import PASSWORD, USER, configure, stats, wait_for, wait_for_more
from support.numbered import encode
from support.processes import PATIENCE, wait_until
from support.scripted_camera import Script

SITE = """
dir = "rings"
history = 1
max_bytes = 1_000_000
transport = "udp"
timeout = 600
memory = "host"
permissions = "0660"
allow_lossless = false

[cameras.door]
uri = "{locked}"
password = "{password}"

[cameras."Tür_2"]
uri = "{locked}"
password_env = "SECRET"
history = 30
max_bytes = 20_000_000
permissions = "600"

[cameras.back-yard]
uri = "{locked}"
password_file = "secret"

[cameras.mute]
uri = "{mute}"
timeout = 1.5
"""


def test_each_key_takes_effect_in_a_file_as_windows_saves_it(
    command, folder, rtsp, scripted, clip, launch
):
    def save(text):
        (folder / "site.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return folder / "site.toml"

    rtsp.publish("locked", clip())
    mute = scripted(Script(encode()), waits=True)
    (folder / "secret").write_text(PASSWORD + "\n")
    site = SITE.format(locked=rtsp.uri("locked", USER), password=PASSWORD, mute=mute.uri)
    command("serve", save(site), SECRET=PASSWORD)
    rings = folder / "rings"
    for name, most, mode in ("door", 1, 0o660), ("Tür_2", 20, 0o600), ("back-yard", 1, 0o660):
        wait_for(rings / name, source_state="live", memory="host")
        assert stats(rings / f"{name}.video")["max_bytes"] == most * 1_000_000
        for ending in "", ".video", ".audio":
            assert (rings / f"{name}{ending}").stat().st_mode & 0o777 == mode

    wait_for(rings / "Tür_2.video", lambda ring: ring["history_ns"] > 4e9)
    assert stats(rings / "door.video")["history_ns"] < 3e9
    assert "1.5 s" in wait_for(rings / "mute", source_state="silent")["source_error"]
    assert any("client_port" in request for request in mute.requests)
    refused = launch(f"cudaringsrc address={rings}/door delivery=lossless ! fakesink").fails()
    assert "lossless" in refused

    no_such_gpu = 'dir = "other"\nmemory = "cuda"\ncuda_device_id = 99\ncameras.door.uri = "a"'
    cause = "no device 99" if machine.has_gpu() else "No CUDA GPU"
    assert cause in command("serve", save(no_such_gpu)).fails()


DOOR = 'dir = "rings"\n[cameras.door]\nuri = "clip.mp4"\n'
MANY = 'dir = "r"\n' + "".join(f'cameras.c{number:04}.uri = "c"\n' for number in range(1025))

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
    (DOOR + "rotate = 45", "key rotate: rotate is 0, 90, 180 or 270"),
    (DOOR + 'caps = "640 x 480"', "key caps: These are no caps"),
    (DOOR + 'tls_fingerprint = "AB:CD"', "key tls_fingerprint: A fingerprint is"),
    (DOOR + 'tls_ca_file = "site.toml"', "key tls_ca_file: Cannot read a certificate"),
    (DOOR.replace("clip.mp4", "rtsp://a:s3cr3t@b/c@d"), "not clear where the URI's host starts"),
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
    (MANY, "line 1026, key c1024: "),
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


def test_a_reload_keeps_the_history_and_the_consumers_whatever_it_changes(serve_keys, folder, clip):
    usual, small = {"uri": clip()}, {"uri": clip(size="160x120")}
    names = "same", "moved", "changed", "gone"
    server = serve_keys(**dict.fromkeys(names, usual))
    runs = {name: wait_for(folder / name, source_state="live")["stream_id"] for name in names}
    changes = {"history": 99, "max_bytes": 10**8, "permissions": "0660", "allow_lossless": False}

    with built.package().Consumer(folder / "changed") as reader:
        assert reader.receive(PATIENCE).width == 320
        packets = wait_for(folder / "changed.video", lambda ring: ring["keyframes"] > 2)
        configure(
            folder, same=usual, moved=small, changed=usual | changes | {"rotate": 90}, new=small
        )
        server.send(signal.SIGHUP)
        server.wait_for("Reloaded: 4 cameras")
        while reader.receive(PATIENCE).width != 240:
            pass
        assert reader.stats().reconnects == 0
    after = wait_for(folder / "changed.video", stream_id=packets["stream_id"], max_bytes=10**8)
    assert after["keyframes"] > packets["keyframes"]
    assert (folder / "changed.audio").stat().st_mode & 0o777 == 0o660
    with pytest.raises(built.package().RefusedError):
        built.package().Consumer(folder / "changed", delivery="lossless").receive(PATIENCE)

    wait_for(folder / "moved", source_state="live", width=160, stream_id=runs["moved"])
    wait_for(folder / "new", source_state="live")
    assert not list(folder.glob("gone*"))
    for name in "same", "changed":
        said = [
            line for line in server.lines if line.startswith(f"{name}: ") and "thrown" not in line
        ]
        assert said[:2] == [f"{name}: connecting", f"{name}: live"] and said.count(said[1]) == 1


@pytest.mark.gpu
def test_a_reload_moves_the_frames_to_other_memory_and_the_consumers_follow(
    serve_keys, folder, clip
):
    server = serve_keys(door={"uri": clip(), "memory": "host"})
    packets = wait_for(folder / "door.video", source_state="live")
    with built.package().Consumer(folder / "door") as reader:
        for old, new in ("host", "cuda"), ("cuda", "host"):
            assert reader.receive(PATIENCE).memory == old
            configure(folder, door={"uri": clip(), "memory": new})
            server.send(signal.SIGHUP)
            while reader.receive(PATIENCE).memory != new:
                pass
    wait_for(folder / "door.video", stream_id=packets["stream_id"], source_state="live")


def test_a_reload_that_cannot_work_changes_nothing(serve_keys, folder, clip):
    server = serve_keys(door=clip(), yard=clip())
    runs = {
        name: wait_for(folder / name, source_state="live")["stream_id"] for name in ("door", "yard")
    }
    (folder / "taken.audio").touch()
    small = f'cameras.door.uri = "{clip(size="160x120")}"'
    failures = {
        f'dir = "."\n{small}\ncameras.b.uri = 5': "line 3, key uri",
        f'dir = "site.toml/rings"\n{small}': "Cannot make the folder",
        f'dir = "."\n{small}\ncameras.new.uri = "a"\ncameras.taken.uri = "a"': "taken: ",
        f'dir = "."\n{small}\ncameras.door.memory = "cuda"\ncuda_device_id = 99': "No CUDA GPU",
    }
    for count, (text, cause) in enumerate(failures.items(), 1):
        (folder / "site.toml").write_text(text)
        server.send(signal.SIGHUP)
        assert cause in server.wait_for("Not reloaded", count)
    for name, run in runs.items():
        assert wait_for_more(folder / name, 2).items() >= {"stream_id": run, "width": 320}.items()
    assert not list(folder.glob("new*"))


def test_reloads_while_files_are_being_opened_do_no_harm(serve_keys, folder, clip):
    """CUDARING_RELOADS asks for a longer run."""
    tracks = f"-i {clip(sound='aac', seconds=1)} -map 0:v {'-map 0:a ' * 12} -c copy"
    files = [clips.make(folder / f"{name}.mp4", tracks) for name in "ab"]
    server = serve_keys(env={"MALLOC_PERTURB_": "165"}, door=files[0])
    chance = random.Random(0)
    for count in range(int(os.environ.get("CUDARING_RELOADS", 100))):
        configure(folder, **dict.fromkeys(["door", "yard", f"c{count % 3}"], files[count % 2]))
        seen = len(server.lines)
        server.send(signal.SIGHUP)
        wait_until(lambda seen=seen: server.ended or "Reloaded" in str(server.lines[seen:]), "it")
        time.sleep(chance.random() * chance.choice([0.002, 0.02]))
    wait_for_more(folder / "door", 2)


def test_a_second_server_is_refused_and_a_killed_one_is_replaced(serve, command, folder, clip):
    first = serve(door=clip())
    assert "door: " in command("serve", "--dir", folder, f"door={clip()}").fails()
    wait_for_more(folder / "door", 2)
    first.kill()
    assert command("ls", folder).succeeds().count("dead: its producer is gone") == 3
    serve(door=clip())
    wait_for(folder / "door", source_state="live")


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


@pytest.mark.parametrize("recovers", [True, False], ids=["for a while", "for good"])
def test_a_stuck_source_is_reported_and_a_reload_replaces_it(command, folder, clip, recovers):
    os.mkfifo(pipe := folder / "pipe")
    file = folder / "site.toml"
    file.write_text('dir = "."\ncameras.door = { uri = "pipe", timeout = 0.5 }')
    server = command("serve", file)
    with pipe.open("wb") as writer:  # The server's read now waits, as on a dead mount.
        wait_for(folder / "door", source_state="silent")
        file.write_text(f'dir = "."\ncameras.door = {{ uri = "{clip()}" }}')
        server.send(signal.SIGHUP)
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
    program = machine.BUILD / "command/cudaring"
    env = machine.environment(foreign=True) | {"HOME": "/nonexistent"}
    if spawn([*become, program, "--version"], env).wait() != 0:
        pytest.skip("that user cannot read this build")
    spawn([*become, program, "serve", "--dir", folder, f"door={path}"], env).wait_for("door: live")
    record = "record", folder / "door", folder / "clip.mp4", "--after=0.5"
    assert "Saved" in spawn([*become, program, *record], env).succeeds()
