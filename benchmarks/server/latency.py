"""From a camera's picture on the wire to its tensor in Python, and the same by other ways."""

import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import cudaring
from benchmarks.batch.timing import SIZE
from benchmarks.server import model, senders
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import built, clips, numbered
from support import launch as gst
from support.numbered import UNUSED_B_FRAMES, without_vui

#: Pictures that are not timed: a decoder's start, and the first loads of the model's libraries.
WARM_UP = 45

#: Nearly every IP camera has Fast Ethernet. Loopback would deliver a whole picture in an instant.
WIRE_MBITS = 100

_BUSY_MODEL = """
import torch, torchvision
model = torchvision.models.resnet50().cuda().half().eval()
batch = torch.zeros(16, 3, 640, 640).cuda().half()
with torch.inference_mode():
    model(batch).sum().item()
    print("running", flush=True)
    while True:
        model(batch).sum().item()
"""


def headers() -> dict[str, numbered.Stream]:
    """None has B-frames. They differ in how many pictures they let a decoder hold."""
    plain, with_order = senders.stream(), senders.stream(options=UNUSED_B_FRAMES)
    assert [picture.number for picture in with_order.pictures] == list(range(senders.PICTURES))
    return {
        "H.264, x264's header": plain,
        "H.264, POC type 0, no VUI, level 4.1": with_order.with_sps(lambda s: without_vui(s, 41)),
        "H.264, POC type 0, no VUI, level 5.1": with_order.with_sps(lambda s: without_vui(s, 51)),
        "H.264, POC type 2, no VUI": plain.with_sps(without_vui),
        "H.265": senders.stream("h265"),
    }


class Trials:
    """Each gives milliseconds. Which picture a tensor has is read from its pixels."""

    def __init__(self, site: Site, gpu: bool, pictures: int, wire_mbits: int = WIRE_MBITS) -> None:
        self._site, self._gpu, self._pictures = site, gpu, pictures
        self._sending = functools.partial(senders.sending, wire_mbits=wire_mbits)

    def _time(self, cameras: senders.Cameras, tensors: Iterator[Any]) -> list[float]:
        times = []
        for _, tensor in zip(range(WARM_UP + self._pictures), tensors, strict=False):
            done_ns = time.monotonic_ns()
            row = tensor[0, 1, SIZE[1] // 8 : SIZE[1] // 8 + 1]
            number = numbered.number_in(255 * (row.cpu().numpy() if self._gpu else row))
            times.append((done_ns - cameras.sent_ns[number]) / 1e6)
        return times[WARM_UP:]

    def _from_ring(self, cameras: senders.Cameras) -> list[float]:
        with model.batcher([self._site.address(0)], self._gpu, wait=0) as batcher:
            return self._time(cameras, (model.finished_tensor(b, self._gpu) for b in batcher))

    def served(self, stream: numbered.Stream) -> list[float]:
        memory = f'memory = "{"cuda" if self._gpu else "host"}"'
        with self._sending(stream) as cameras, self._site.serving(cameras.uris, memory):
            return self._from_ring(cameras)

    def stages(self, stream: numbered.Stream) -> str:
        """Where the time goes, as medians."""
        memory = f'memory = "{"cuda" if self._gpu else "host"}"'
        address, seen = self._site.address(0), {}
        with self._sending(stream) as cameras, self._site.serving(cameras.uris, memory):
            with model.batcher([address], self._gpu, wait=0) as batcher:
                for batch in itertools.islice(batcher, WARM_UP + self._pictures):
                    model.finished_tensor(batch, self._gpu)
                    done_ns, frame = time.monotonic_ns(), batch.frames[0]
                    sent_ns = max(cameras.sent_ns)
                    seen[frame.capture_time_ns] = sent_ns, frame.publish_time_ns, done_ns
            with cudaring.PacketConsumer(f"{address}.video", rewind=15) as ring:
                packets = itertools.takewhile(lambda p: p.capture_time_ns < max(seen), ring)
                published = {p.capture_time_ns: p.publish_time_ns for p in packets}
        rows = [(t[0], published[key], *t[1:]) for key, t in seen.items() if key in published]
        steps = np.median(np.diff(rows[WARM_UP:]), axis=0) / 1e6
        return "{:.2f} ms to the packet, {:.2f} to the frame, {:.2f} to the tensor".format(*steps)

    def through_decodebin(self, stream: numbered.Stream) -> list[float]:
        with self._sending(stream) as cameras:
            source = f"rtspsrc location={cameras.uris[0]} protocols=tcp latency=0 ! decodebin"
            sink = f"cudaringsink address={self._site.address(0)} sync=false"
            with contextlib.ExitStack() as stack:
                stack.callback(self._site.spawn(gst.command(f"{source} ! {sink}")).kill)
                return self._from_ring(cameras)

    def through_opencv(self, stream: numbered.Stream) -> list[float]:
        """With one thread and no buffering, at which it holds the fewest pictures."""
        import cv2

        def tensors(reader: cv2.VideoCapture) -> Iterator[Any]:
            while (picture := reader.read()[1]) is not None:
                small = cv2.resize(picture, SIZE)
                if not self._gpu:
                    yield small.transpose(2, 0, 1)[None] / 255
                    continue
                import torch

                tensor = torch.from_numpy(small).cuda().permute(2, 0, 1).flip(0)[None].half() / 255
                torch.cuda.synchronize()
                yield tensor

        options = "rtsp_transport;tcp|fflags;nobuffer|flags;low_delay"
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = options
        with self._sending(stream) as cameras, contextlib.ExitStack() as stack:
            reader = cv2.VideoCapture(cameras.uris[0], cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
            stack.callback(reader.release)
            return self._time(cameras, tensors(reader))

    def decoder_alone(self, stream: numbered.Stream, seconds: float) -> float:
        """The median from a packet to its picture. The stream's header must hold none back."""
        raw = self._site.folder / f"alone.{stream.codec}"
        raw.write_bytes(stream.to_bytes() * 4)
        clip = clips.make(
            raw.with_suffix(f".{stream.codec}.mp4"), f"-r {stream.rate} -i {raw} -c copy"
        )
        decoder = f"avdec_{stream.codec} max-threads=1"
        if self._gpu:
            order = "compliance=normal" * (stream.codec == "h264")
            decoder = (
                f"nv{stream.codec}dec max-display-delay=0 {order} ! video/x-raw(memory:CUDAMemory)"
            )
        line = f"filesrc location={clip} ! qtdemux ! {stream.codec}parse ! clocksync ! {decoder}"
        program = built.program("benchmarks/decode")
        output = self._site.spawn(
            [program, str(seconds), f"{line} ! fakesink sync=false"]
        ).succeeds()
        return float(output.split()[-1]) / 1e3

    def pynvvideocodec_alone(self, stream: numbered.Stream) -> float:
        """The same median through NVIDIA's own Python binding, at its lowest latency."""
        import PyNvVideoCodec as nvc

        codec = nvc.cudaVideoCodec.H264 if stream.codec == "h264" else nvc.cudaVideoCodec.HEVC
        decoder = nvc.CreateDecoder(
            gpuid=0, codec=codec, usedevicememory=True, latency=nvc.DisplayDecodeLatencyType.ZERO
        )
        times = []
        for picture in stream.pictures:
            data = dataclasses.replace(stream, pictures=(picture,)).to_bytes()
            packet = nvc.PacketData()
            packet.bsl_data, packet.bsl = np.frombuffer(data, np.uint8).ctypes.data, len(data)
            packet.decode_flag = nvc.VideoPacketFlag.ENDOFPICTURE
            time.sleep(1 / stream.rate)
            start = time.perf_counter()
            frames = decoder.Decode(packet)
            times.append((time.perf_counter() - start) * 1e3)
            assert len(frames) == 1, "it has held the picture back"
        return float(np.median(times[WARM_UP:]))


def measure(site: Site, gpu: bool, pictures: int = 300) -> Iterator[Verdict]:
    """The targets are for a GPU. On host memory the figures are only reported."""
    trials, streams = Trials(site, gpu, pictures), headers()

    def verdict(title: str, target: str, times: list[float], more: str, met: bool) -> Verdict:
        measured = "p50 {:.2f} ms, p99 {:.2f}".format(*np.percentile(times, [50, 99])) + more
        return Verdict(title, target * gpu, measured, met if gpu and target else None)

    # The target's reference is PyNvVideoCodec. Without it, the decoder element takes its place.
    plain = streams["H.264, POC type 2, no VUI"], streams["H.265"]
    element = {s.codec: trials.decoder_alone(s, min(pictures / senders.FPS, 3)) for s in plain}
    references = {"the decoder element": element}
    if gpu and importlib.util.find_spec("PyNvVideoCodec"):
        references["PyNvVideoCodec"] = {s.codec: trials.pynvvideocodec_alone(s) for s in plain}
    medians = {}
    for title, stream in streams.items():
        times = trials.served(stream)
        p50 = medians[title] = float(np.median(times))
        alone = {name: by_codec[stream.codec] for name, by_codec in references.items()}
        ratio = p50 / alone.get("PyNvVideoCodec", element[stream.codec])
        met = p50 <= 3.5 and ratio <= 1.7 and np.percentile(times, 99) <= 6
        more = "".join(f"; {p50 / ms:.2f}x {name}'s {ms:.2f}" for name, ms in alone.items())
        yield verdict(f"Wire to tensor: {title}", "<= 3.5 ms, 1.7x, p99 6", times, more, bool(met))

    for title in "H.264, POC type 0, no VUI, level 5.1", "H.265":
        short = Trials(site, gpu, pictures // 3)
        yield Verdict(f"Stages: {title}", "", short.stages(streams[title]), None)
        times = Trials(site, gpu, pictures, wire_mbits=0).served(streams[title])
        yield verdict(f"Each picture in one burst: {title}", "", times, "", True)
        with contextlib.suppress(ImportError):
            times = short.through_opencv(streams[title])
            ratio = float(np.median(times)) / medians[title]
            yield verdict(f"OpenCV: {title}", ">= 10x ours", times, f"; {ratio:.1f}x", ratio >= 10)
        times = short.through_decodebin(streams[title])
        yield verdict(f"rtspsrc ! decodebin: {title}", "", times, "", True)

    if gpu:
        busy = site.spawn([sys.executable, "-c", _BUSY_MODEL])
        busy.wait_for("running")
        times = trials.served(streams["H.264, POC type 0, no VUI, level 5.1"])
        busy.kill()
        yield verdict("Beside a busy model", "<= 7 ms", times, "", bool(np.median(times) <= 7))
