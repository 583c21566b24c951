"""What a camera can be, and what can go wrong with it."""

import functools
import http.server
import signal
import threading
import urllib.parse

import numpy as np
import pytest

from support import built, cameras, clips, machine
from support import launch as gst
from support.cameras import PASSWORD, USER, wait_for, wait_for_more
from support.processes import PATIENCE


@pytest.mark.parametrize(
    ("video", "sound", "transport", "video_type", "sound_type"),
    [
        ("h264", "aac", "tcp", "video/x-h264", "audio/mpeg"),
        ("h264-b", "mulaw", "udp", "video/x-h264", "audio/x-mulaw"),
        ("h265", "alaw", "tcp", "video/x-h265", "audio/x-alaw"),
        ("jpeg", "", "tcp", "image/jpeg", ""),
    ],
)
def test_the_element_shares_pictures_video_and_sound(
    launch, rtsp, clip, address, video, sound, transport, video_type, sound_type
):
    rtsp.publish("door", clip(video, sound))
    camera = launch(
        f"-e -m cudaringcamera uri={rtsp.uri('door')} address={address} transport={transport}"
    )
    wait_for(address, source_state="live", width=320, height=240)
    with built.package().Consumer(address) as ring:
        ring.receive(PATIENCE)
        copies = wait_for_more(address)["copies"]  # Of the picture that showed it to be live.
        pictures = wait_for_more(address)
    assert pictures["memory"] == ("cuda" if machine.has_gpu() else "host")
    assert pictures["source_errors"] == 0
    assert pictures["copies"] == copies or not machine.has_gpu()
    assert wait_for(f"{address}.video")["format"] == video_type
    wait_for(f"{address}.audio", format=sound_type)
    rtsp.process.wait_for(f"is reading from path 'door', with {transport.upper()}")

    camera.send(signal.SIGINT)
    assert "state=(string)live" in camera.succeeds()


def test_max_delay_can_be_given_on_the_command_line(serve, clip, folder):
    cudaring = built.package()
    serve("--max-delay=0.3", door=clip())
    with cudaring.Consumer(folder / "door", delivery="lossless") as stalled:
        wait_for(folder / "door", lambda ring: ring["paced_ns"] and not ring["consumers"])
        with pytest.raises(cudaring.ProducerLostError, match="max-delay, 0.3 s"):
            list(stalled)


def test_a_file_plays_in_a_loop_with_every_picture_and_rising_times(serve, clip, folder):
    path = clip("h264-b", "aac", seconds=1)
    raw = clips.decode(path, "-f rawvideo -pix_fmt yuv420p")[0]
    lumas = [raw[start : start + 320 * 240] for start in range(0, len(raw), 320 * 240 * 3 // 2)]
    serve(door=path, env=built.no_gpu(folder))
    numbers, times = [], []
    with built.package().Consumer(f"{folder}/door", delivery="lossless") as ring:
        for frame in (ring.receive(PATIENCE) for _ in range(60)):
            numbers.append(lumas.index(np.asarray(frame.planes[0]).tobytes()))
            times.append(frame.capture_time_ns)
    assert numbers == [(numbers[0] + step) % 25 for step in range(60)]
    assert times == sorted(set(times)) and times[-1] - times[0] > 2.2e9
    assert wait_for(f"{folder}/door", source_state="live")["source_errors"] == 0


@pytest.mark.parametrize(
    ("video", "size"),
    [("h264-444", "320x240"), ("h264-10", "320x240"), ("h265", "64x64"), ("jpeg-422", "320x240")],
)
def test_a_file_that_a_gpu_cannot_decode_plays_all_the_same(serve, clip, folder, video, size):
    serve(door=clip(video, size=size, seconds=1))
    pictures = wait_for_more(f"{folder}/door")
    assert (pictures["source_state"], pictures["source_errors"]) == ("live", 0)
    assert f"{pictures['width']}x{pictures['height']}" == size


def test_a_jpeg_camera_has_the_right_colours(serve, rtsp, folder):
    """At this size, a decoder that took it for video would get both range and matrix wrong."""
    colour = "-f lavfi -i color=0xe03010:size=1280x720:rate=5 -t 4"
    coding = "-c:v mjpeg -huffman default -force_duplicated_matrix 1 -pix_fmt yuvj420p"
    rtsp.publish("door", clips.make(folder / "red.mov", f"{colour} {coding}"))
    serve(door=rtsp.uri("door"))
    with built.package().Consumer(f"{folder}/door") as ring:
        pixel = ring.receive(PATIENCE).to_numpy("RGB")[360, 640]
    assert np.abs(pixel - np.array([0xE0, 0x30, 0x10])).max() <= 4


@pytest.mark.parametrize("memory", ["host", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("container", ["mp4", "ts", "mkv"])
def test_the_decoder_suits_the_ring_the_size_and_the_profile(
    launch, clip, folder, address, container, memory
):
    path = clips.make(folder / f"clip.{container}", f"-i {clip()} -c copy")
    choice = launch(f"cudaringcamera uri={path} address={address} memory={memory}").wait_for(
        " decodes "
    )
    assert f"{'avdec_h264' if memory == 'host' else 'nvh264dec'} decodes video/x-h264" in choice
    assert "width=(int)320" in choice and "profile=(string)high" in choice
    assert wait_for_more(address)["memory"] == memory


def test_any_uri_of_gstreamers_is_a_camera(serve, clip, folder):
    if not gst.has_element("souphttpsrc"):  # Under a sanitizer, its dlopen() can miss libsoup.
        pytest.skip("needs souphttpsrc")
    path = clips.make(folder / "clip.ts", f"-i {clip()} -c copy")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        still = clips.make(folder / "a still.jpg", f"-i {path} -frames 1")
        uri = f"http://127.0.0.1:{web.server_port}/clip.ts"
        clips.make(folder / "list.m3u8", f"-i {path} -c copy -hls_time 1 -hls_playlist_type vod")
        uris = {"web": uri, "hls": uri.replace("clip.ts", "list.m3u8"), "file": path.as_uri()}
        serve(**uris, still=still, env={"http_proxy": "", "no_proxy": "*"})
        for name in *uris, "still":
            assert wait_for_more(f"{folder}/{name}", 3)["source_state"] == "live"
        web.shutdown()


def test_a_camera_that_drops_out_comes_back_as_another_and_harms_nobody(
    serve, rtsp, clip, folder, launch
):
    rtsp.publish("steady", clip())
    server = serve("--history=60", door=rtsp.uri("door"), steady=rtsp.uri("steady"))
    door, steady = f"{folder}/door", f"{folder}/steady"
    launch(f"cudaringsrc address={door} delivery=lossless ! fakesink sync=false")
    launch(f"cudaringsrc address={steady} delivery=lossless ! fakesink sync=false")
    first = wait_for(door, lambda ring: ring["consumers"], source_state="absent")
    assert "Not found" in first["source_error"] or "Not Found" in first["source_error"]

    sender = rtsp.publish("door", clip())
    wait_for(door, source_state="live", width=320)
    wait_for_more(door)
    sender.send(signal.SIGSTOP)
    assert "no video for 3 s" in server.wait_for("door: silent")
    sender.kill()
    wait_for(door, source_state="absent")
    kept = wait_for(f"{door}.video")
    assert kept["history_ns"] > 0 and kept["source_state"] == "absent"

    rtsp.publish("door", clip("h265", "alaw", "160x120", seconds=2))
    wait_for(door, source_state="live", width=160)
    last = wait_for_more(door)
    assert last["stream_id"] == first["stream_id"]
    assert [(peer["id"], peer["dropped"]) for peer in last["consumers"]] == [(1, 0)]
    assert wait_for(f"{door}.video", format="video/x-h265")["keyframes"] > kept["keyframes"]

    other = wait_for(steady)
    assert (other["source_errors"], other["dropped"], other["consumers"][0]["dropped"]) == (0, 0, 0)


def test_a_server_that_is_absent_frozen_or_killed_is_waited_for(serve, spawn, clip, folder):
    rtsp = cameras.RtspServer(folder, spawn)
    server = serve(door=rtsp.uri("door"))
    assert "Failed to connect" in server.wait_for("door: absent")
    rtsp.start().publish("door", clip())
    server.wait_for("door: live")
    rtsp.process.send(signal.SIGSTOP)
    server.wait_for("door: silent")
    rtsp.process.kill()
    rtsp.start().publish("door", clip())
    server.wait_for("door: live", count=2)

    rtsp.process.send(signal.SIGSTOP)
    server.send(signal.SIGTERM)
    server.succeeds()
    assert not list(folder.glob("door*"))


def test_a_camera_that_goes_silent_within_a_packet_is_tried_again(serve, rtsp, clip, folder):
    rtsp.publish("door", clip())
    cutting, connection = threading.Event(), threading.local()

    def cut_once(data):
        if getattr(connection, "is_cut", False):
            return b""
        connection.is_cut = cutting.is_set() and len(data) > 500  # Only video is that long.
        if connection.is_cut:
            cutting.clear()
        return data[:-1] if connection.is_cut else data

    with cameras.relaying(rtsp.port, cut_once) as port:
        server = serve(door=f"rtsp://127.0.0.1:{port}/door")
        server.wait_for("door: live")
        cutting.set()
        server.wait_for("door: silent")
        server.wait_for("door: live", count=2, timeout=15)  # rtspsrc alone waits 17 s more.
        server.kill()


def test_damaged_data_is_outlasted(serve, rtsp, clip, folder):
    (folder / "empty.mp4").touch()
    (folder / "text.mp4").write_text("no video " * 1000)
    sender = rtsp.publish("door", clip(), "-c copy -bsf:v noise=amount=300")
    files = {name: folder / f"{name}.mp4" for name in ("empty", "text", "missing")}
    server = serve(door=rtsp.uri("door"), **files)
    wait_for_more(f"{folder}/door.video", 30)
    for name, state in ("empty", "broken"), ("text", "broken"), ("missing", "absent"):
        assert wait_for(f"{folder}/{name}", source_state=state)["source_error"]

    sender.kill()
    rtsp.publish("door", clip(size="160x120"))
    (folder / "missing.mp4").symlink_to(clip())
    wait_for(f"{folder}/door", source_state="live", width=160)
    wait_for(f"{folder}/missing", source_state="live")
    assert not server.ended


def test_a_stalled_lossless_consumer_costs_nobody_a_picture_and_is_told_why_it_is_dropped(
    serve_keys, clip, folder
):
    cudaring, door = built.package(), folder / "door"
    serve_keys(door={"uri": clip(), "max_delay": 1.5, "timeout": 1})
    with (
        cudaring.Consumer(door, delivery="lossless") as stalled,
        cudaring.Consumer(door, delivery="lossless", buffer_size=100) as other,
    ):
        assert [other.receive(PATIENCE).dropped_before for _ in range(75)] == [0] * 75
        with pytest.raises(cudaring.ProducerLostError, match="more than max-delay, 1.5 s, behind"):
            for _ in range(10):
                stalled.receive(PATIENCE)
    assert wait_for(door, source_state="live")["paced_ns"] > 1.4e9
    with cudaring.PacketConsumer(f"{door}.video", rewind=60) as ring:
        packets = [ring.receive(PATIENCE) for _ in range(75)]
    assert max(packet.publish_time_ns - packet.capture_time_ns for packet in packets) < 1e9


def test_a_lossless_consumer_of_packets_cannot_stop_a_camera(serve_keys, clip, folder):
    serve_keys(door={"uri": clip(), "max_bytes": 20_000, "max_delay": 0})
    with built.package().PacketConsumer(folder / "door.video", delivery="lossless") as stalled:
        wait_for_more(folder / "door", 50)
        with pytest.raises(built.package().ProducerLostError, match="fell max-bytes behind"):
            for _ in range(100):
                stalled.receive(PATIENCE)


def test_a_password_is_used_from_anywhere_and_shown_nowhere(command, rtsp, clip, folder):
    rtsp.publish("locked", clip())
    (folder / "secret").write_bytes(b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n")
    with_user = rtsp.uri("locked", USER)
    (folder / "cameras.toml").write_text(f"""
        dir = "rings"
        [cameras]
        typed.uri = "{rtsp.uri("locked", f"{USER}:{PASSWORD}")}"
        escaped.uri = "{rtsp.uri("locked", f"{USER}:{urllib.parse.quote(PASSWORD)}")}"
        key = {{ uri = "{with_user}", password = "{PASSWORD}" }}
        variable = {{ uri = "{with_user}", password_env = "SECRET" }}
        file = {{ uri = "{with_user}", password_file = "secret" }}
        wrong.uri = "{rtsp.uri("locked", f"{USER}:s3cr3t/W0rd")}"
        none.uri = "{rtsp.uri("locked")}"
        lost.uri = "{rtsp.uri("lost?password=s3cr3t", f"{USER}:{PASSWORD}")}"
    """)
    server = command("serve", folder / "cameras.toml", SECRET=PASSWORD, GST_DEBUG="2,cudaring*:6")
    rings = folder / "rings"
    for name in "typed", "escaped", "key", "variable", "file":
        wait_for(rings / name, source_state="live")
    for name, state in ("wrong", "refused"), ("none", "refused"), ("lost", "absent"):
        wait_for(rings / name, source_state=state)

    views = [["ls"], ["ls", "--json"], ["metrics"], ["top", "--once", "--interval=0.01"]]
    shown = [command(*view, rings, "--timeout=30").succeeds() for view in views]
    assert all("refused" in text for text in shown)
    for text in *shown, server.output:
        assert "s3cr3t" not in text and "W0rd" not in text


def test_reading_the_elements_properties_gives_no_password(launch, rtsp, address):
    uri = rtsp.uri("lost", f"{USER}:{PASSWORD}")
    camera = launch(f"-v -m cudaringcamera 'uri={uri}' 'password={PASSWORD}' address={address}")
    camera.wait_for("state=(string)absent")
    assert "s3cr3t" not in camera.output


@pytest.mark.parametrize(
    ("uri", "message"), [("", "has no uri"), ("uri=nosuch://a:s3cr3t@b", 'scheme, "nosuch"')]
)
def test_a_uri_that_can_never_work_is_an_error(launch, address, uri, message):
    output = launch(f"cudaringcamera {uri} address={address}").fails()
    assert message in output and "s3cr3t" not in output


def test_the_device_monitor_lists_the_rings(serve, clip, folder, spawn):
    serve(door=clip(sound="aac"), yard=clip())
    for name in "door", "door.audio", "yard":
        wait_for_more(folder / name, 1)
    env = gst.environment() | {"CUDARING_DIR": folder, "GST_DEBUG": "0"}
    listed = spawn(["gst-device-monitor-1.0", "Source"], env).succeeds()
    assert f"cudaringsrc address={folder}/door ! " in listed.replace("'", "")
    assert f"cudaringpacketsrc address={folder}/door.audio" in listed.replace("'", "")
    assert "width=320" in listed and "Audio/Source" in listed and "yard.audio" not in listed
