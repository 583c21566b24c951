"""An RTSP or HTTP camera on loopback, which misbehaves as a Script says."""

import base64
import contextlib
import dataclasses
import http.client
import itertools
import math
import re
import socket
import socketserver
import ssl
import struct
import threading
import time
from collections.abc import Callable, Container

from support.numbered import Stream

TICKS = 90_000
VIDEO_TYPE, PRIVATE_TYPE = 96, 112
PCMU = "m=audio 0 RTP/AVP 0\r\n"
#: The NTP time of picture 0, in seconds.
NTP_START = 3_900_000_000


@dataclasses.dataclass(frozen=True)
class Script:
    """By default it behaves. An index counts the pictures in the order in which they are sent."""

    stream: Stream
    loops: bool = False
    hangs_up: bool = False  #: After its last picture, with no RTCP BYE.
    #: From a picture's right timestamp and its index to the one that is sent.
    timestamp: Callable[[int, int], int] = lambda ticks, index: ticks
    #: From when a picture is due, in seconds, to when it is sent.
    send_time: Callable[[float], float] = lambda due: due
    wire_mbits: int = 0  #: The speed of its network port. With 0, a picture's packets go at once.
    markers: str = "pictures"  #: Or "units", "slices" or "none".
    ssrc: Callable[[int], int] = lambda index: 1
    first_sequence: int = 65_500
    #: From a picture's RTP packets and its index to those that are sent.
    deliver: Callable[[list[bytes], int], list[bytes]] = lambda packets, index: packets
    private_packets: Container[int] = ()  #: The indexes ahead of which it sends one.
    skipped_sequences: Container[int] = ()  #: Those ahead of which it skips a number.
    parameter_sets: str = "both"  #: Or "sdp", "band", or "bad sdp".
    payload_bytes: int = 1400
    rtp_info: str = ""
    sender_reports: bool = False
    audio: str = ""  #: Its lines in the SDP.
    #: The payload that goes with each picture. By default it is silence in PCMU.
    audio_payload: Callable[[int], bytes] | None = None
    audio_pictures: float = math.inf  #: After so many, the audio stops.
    refuses_audio: bool = False
    second_video: Stream | None = None
    tls: ssl.SSLContext | None = None


def payloads_of(stream, unit, most_bytes):
    """RFC 6184 and RFC 7798."""
    if len(unit) <= most_bytes:
        return [unit]
    is_h264 = stream.codec == "h264"
    head = bytes([unit[0] & 0xE0 | 28]) if is_h264 else bytes([49 << 1, unit[1]])
    starts = range(len(head), len(unit), most_bytes)
    return [
        head
        + bytes([(at == starts[0]) << 7 | (at == starts[-1]) << 6 | stream.type_of(unit)])
        + unit[at : at + most_bytes]
        for at in starts
    ]


class _Track:
    """One track of one session."""

    def __init__(self, send, first_sequence):
        self.send, self.sequences = send, itertools.count(first_sequence)

    def packet(self, kind, ticks, payload, marker=False, ssrc=1):
        fields = marker << 7 | kind, next(self.sequences) % 2**16, ticks % 2**32, ssrc
        return struct.pack(">BBHII", 0x80, *fields) + payload

    def report(self, seconds, ticks):
        ntp = round((NTP_START + seconds) * 2**32)
        self.send([struct.pack(">BBHIQIII", 0x80, 200, 6, 1, ntp, ticks % 2**32, 0, 0)], rtcp=True)


class _Session(socketserver.StreamRequestHandler):
    def setup(self):
        self.camera, self.script = self.server, self.server.script
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.script.tls:
            self.request = self.script.tls.wrap_socket(self.request, server_side=True)
        super().setup()
        self.lock, self.tracks = threading.Lock(), {}
        self.datagrams = socket.socket(type=socket.SOCK_DGRAM)
        self.datagrams.bind(("127.0.0.1", 0))

    def handle(self):
        with self.datagrams, self.request:
            while first := self.rfile.read(1):
                if first == b"$":
                    self.rfile.read(struct.unpack(">BH", self.rfile.read(3))[1])
                    self.camera.requests.append("RTCP")
                    continue
                method, url = (first + self.rfile.readline()).decode().split()[:2]
                headers = http.client.parse_headers(self.rfile)
                self.camera.requests.append(f"{method} {headers.get('Transport', '')}")
                if method == "GET":
                    return self.play_jpegs()
                self.answer(method, url, headers)

    def write(self, data):
        with self.lock:
            self.request.sendall(data)

    def pictures(self):
        """Each with its index and its right timestamp, once it is to be sent."""
        stream = self.script.stream
        self.camera.may_play.wait()
        start, count = time.monotonic(), len(stream.pictures)
        for index in itertools.count() if self.script.loops else range(count):
            picture = stream.pictures[index % count]
            due = start + self.script.send_time(index / stream.rate)
            if self.camera.closing.wait(due - time.monotonic()):
                return
            yield index, picture, (index - index % count + picture.number) * TICKS // stream.rate
        self.camera.has_played.set()

    def send_at_wire_speed(self, track, packets):
        if not self.script.wire_mbits:
            return track.send(packets)
        due = time.monotonic()
        for packet in packets:
            track.send([packet])
            due += 8 * len(packet) / (self.script.wire_mbits * 1e6)
            while time.monotonic() < due:  # A sleep would be too coarse.
                pass

    def play_jpegs(self):
        kind = b"multipart/x-mixed-replace;boundary=edge"
        self.write(b"HTTP/1.0 200 OK\r\nContent-Type: %s\r\n\r\n" % kind)
        head = b"--edge\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
        for _, picture, _ in self.pictures():
            self.camera.on_send(picture.number)
            self.write(head % len(picture.units[0]) + picture.units[0] + b"\r\n")
        self.camera.closing.wait()

    # RTSP.

    def describe_video(self, stream, control):
        sets = [unit for unit in stream.pictures[0].units if stream.is_parameter_set(unit)]
        lead = b"\0\0\0\1" * (self.script.parameter_sets == "bad sdp")
        texts = [base64.b64encode(lead + unit).decode() for unit in sets]
        if self.script.parameter_sets == "band":
            format_ = "packetization-mode=1"
        elif stream.codec == "h264":
            format_ = f"packetization-mode=1;sprop-parameter-sets={','.join(texts)}"
        else:
            format_ = "sprop-vps={};sprop-sps={};sprop-pps={}".format(*texts)
        return (
            f"m=video 0 RTP/AVP {VIDEO_TYPE}\r\na=control:{control}\r\n"
            f"a=rtpmap:{VIDEO_TYPE} {stream.codec.upper()}/{TICKS}\r\n"
            f"a=fmtp:{VIDEO_TYPE} {format_}\r\n"
        )

    def answer(self, method, url, asked):
        script, status, body = self.script, "200 OK", ""
        headers = "Public: OPTIONS, DESCRIBE, SETUP, PLAY, TEARDOWN\r\nSession: 1\r\n"
        if method == "DESCRIBE":
            headers = f"Content-Type: application/sdp\r\nContent-Base: {url.split('?')[0]}/\r\n"
            body = "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
            body += "a=control:*\r\n" + self.describe_video(script.stream, "video")
            if script.second_video:
                body += self.describe_video(script.second_video, "second")
            if script.audio:
                body += script.audio + "a=control:audio\r\n"
        elif method == "SETUP" and "/audio" in url and script.refuses_audio:
            status = "403 Forbidden"
        elif method == "SETUP":
            name = re.search("/(video|second|audio)", url)[1]
            headers += f"Transport: {self.set_up(name, asked['Transport'])}\r\n"
        elif method == "PLAY" and script.rtp_info:
            headers += f"RTP-Info: url={url.rstrip('/')}/video;{script.rtp_info}\r\n"
        headers += f"CSeq: {asked['CSeq']}\r\nContent-Length: {len(body)}\r\n"
        self.write(f"RTSP/1.0 {status}\r\n{headers}\r\n{body}".encode())
        if method == "PLAY":
            threading.Thread(target=self.play, daemon=True).start()

    def set_up(self, name, transport):
        port, channel = re.search(r"client_port=(\d+)", transport), 2 * len(self.tracks)

        def send(packets, rtcp=False):
            if port:
                for packet in packets:
                    self.datagrams.sendto(packet, ("127.0.0.1", int(port[1]) + rtcp))
            else:
                framed = (struct.pack(">cBH", b"$", channel + rtcp, len(p)) + p for p in packets)
                self.write(b"".join(framed))

        self.tracks[name] = _Track(send, self.script.first_sequence)
        if not port:
            return f"RTP/AVP/TCP;unicast;interleaved={channel}-{channel + 1}"
        own = self.datagrams.getsockname()[1]
        return f"{transport};server_port={own}-{own}"

    def packets_of(self, track, stream, picture, index, ticks):
        script, packets = self.script, []
        ssrc = script.ssrc(index)
        if index in script.skipped_sequences:
            next(track.sequences)
        if index in script.private_packets:
            packets.append(track.packet(PRIVATE_TYPE, ticks, b"\1" * 20, True, ssrc))
        for unit in picture.units:
            if script.parameter_sets == "sdp" and stream.is_parameter_set(unit):
                continue
            is_marked = {
                "pictures": unit is picture.units[-1],
                "units": True,
                "slices": stream.is_slice(unit),
                "none": False,
            }[script.markers]
            *first, last = payloads_of(stream, unit, script.payload_bytes)
            packets += (track.packet(VIDEO_TYPE, ticks, part, ssrc=ssrc) for part in first)
            packets.append(track.packet(VIDEO_TYPE, ticks, last, is_marked, ssrc))
        return packets

    def play(self):
        script, video = self.script, self.tracks["video"]
        rate, audio, second = script.stream.rate, *map(self.tracks.get, ("audio", "second"))
        samples = 8000 // rate
        with contextlib.suppress(OSError):
            for index, picture, right_ticks in self.pictures():
                ticks = script.timestamp(right_ticks, index)
                if script.sender_reports and index % rate == 0:
                    video.report(right_ticks / TICKS, ticks)
                    if audio:
                        audio.report(index / rate, index * samples)
                if second:
                    other = script.second_video.pictures[index]
                    second.send(self.packets_of(second, script.second_video, other, index, ticks))
                packets = self.packets_of(video, script.stream, picture, index, ticks)
                packets = script.deliver(packets, index)
                self.send_at_wire_speed(video, packets[:-1])
                self.camera.on_send(picture.number)
                video.send(packets[-1:])
                if audio and index < script.audio_pictures:
                    data = (
                        script.audio_payload(index) if script.audio_payload else b"\xff" * samples
                    )
                    kind = int(script.audio.split()[3])
                    audio.send([audio.packet(kind, index * samples, data, ssrc=2)])
            if script.hangs_up:
                self.request.shutdown(socket.SHUT_WR)


class ScriptedCamera(socketserver.ThreadingTCPServer):
    """Each connection gets the stream from its start once `may_play` is set."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, script, waits=False, on_send=lambda number: None):
        super().__init__(("127.0.0.1", 0), _Session)
        self.script, self.on_send, self.requests = script, on_send, []
        self.may_play, self.has_played, self.closing = (threading.Event() for _ in range(3))
        if not waits:
            self.may_play.set()
        scheme = "http" if script.stream.codec == "jpeg" else "rtsp"
        self.uri = f"{scheme}{'s' * bool(script.tls)}://127.0.0.1:{self.server_address[1]}/stream"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, request, client_address):
        with contextlib.suppress(OSError):  # Its client has hung up.
            raise

    def close(self):
        self.closing.set()
        self.may_play.set()
        self.shutdown()
        self.server_close()
