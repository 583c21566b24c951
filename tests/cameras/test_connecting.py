"""TLS, and errors that name their cause and keep secrets."""

import hashlib
import ssl
import subprocess
from pathlib import Path

import pytest

from support import built, clips, machine
from support import launch as gst
from support.cameras import wait_for
from support.numbered import encode
from support.processes import wait_until
from support.scripted_camera import Script


@pytest.mark.parametrize("codec", ["h264", "jpeg"], ids=["rtsps", "https"])
def test_a_certificate_is_trusted_by_its_fingerprint_or_its_authority(
    scripted, serve_keys, folder, codec
):
    if codec == "jpeg" and not gst.has_element("souphttpsrc"):
        pytest.skip("needs souphttpsrc")
    for name in "own", "other":
        words = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        )
        words += f" -keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "own.pem", folder / "own.key")
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert((folder / "own.pem").read_text())).digest()
    camera = scripted(Script(encode(codec), loops=True, tls=tls))
    uri = {"uri": camera.uri, "transport": "udp", "timeout": 30}
    serve_keys(
        plain=uri,
        wrong=uri | {"tls_fingerprint": "ab" * 32},
        stranger=uri | {"tls_ca_file": "other.pem"},
        pinned=uri | {"tls_fingerprint": digest.hex()},
        signed=uri | {"tls_ca_file": "own.pem"},
    )
    for name in "plain", "wrong", "stranger":
        error = wait_for(folder / name, source_state="refused")["source_error"]
        assert f'tls_fingerprint = "{digest.hex(":").upper()}"' in error
    for name in "pinned", "signed":
        wait_for(folder / name, source_state="live")
    assert all("/TCP" in request for request in camera.requests if request.startswith("SETUP"))


def test_each_error_names_its_cause(scripted, serve_keys, folder):
    audio = clips.make(folder / "audio.m4a", "-f lavfi -i sine=d=1")
    mute = scripted(Script(encode()), waits=True).uri
    serve_keys(
        audio={"uri": audio, "timeout": 1}, udp={"uri": mute, "transport": "udp", "timeout": 1}
    )
    assert "no video stream" in wait_for(folder / "audio", source_state="broken")["source_error"]
    assert "transport tcp" in wait_for(folder / "udp", source_state="silent")["source_error"]


def test_a_camera_that_hangs_up_is_reconnected_before_its_timeout(scripted, serve_keys):
    camera = scripted(Script(encode(count=10), hangs_up=True))
    server = serve_keys(door={"uri": camera.uri, "timeout": 600})
    server.wait_for("door: absent: It has closed the connection", count=2)


def test_a_batcher_gives_the_cameras_own_state(scripted, serve_keys, folder, caplog):
    serve_keys(door={"uri": scripted(Script(encode()), waits=True).uri, "timeout": 600})
    with built.package().Batcher(folder, (32, 32)) as batcher:
        wait_until(lambda: batcher.receive(0.1) or "is connecting" in caplog.text, "its report")
    assert "stalled" not in caplog.text


@pytest.mark.skipif(bool(machine.sanitizer()), reason="a sanitizer's dlopen() misses libsoup")
def test_no_secret_is_in_the_process_list_the_log_or_the_metrics(serve, command, rtsp, folder):
    web = f"http://me:s3cr3t@127.0.0.1:{rtsp.port}/a?sig=s3cr3t"
    server = serve(
        door=rtsp.uri("lost?sig=s3cr3t&s3cr3t", "me:s3cr3t"), web=web, env={"no_proxy": "*"}
    )
    for name in "door", "web":
        wait_for(folder / name, lambda ring: ring["source_errors"])
    metrics = command("metrics", folder, "--timeout=30").succeeds()
    assert "error=" not in metrics and "cudaring_source_mended_times_total" in metrics
    arguments = Path(f"/proc/{server.popen.pid}/cmdline").read_text()
    listing = command("ls", "--json", folder, "--timeout=30").succeeds()
    assert "door=rtsp://" in arguments
    assert "s3cr3t" not in metrics + arguments + listing + server.output
