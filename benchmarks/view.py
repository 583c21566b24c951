"""What a viewer costs `cudaring view`, and how long a picture takes to reach its screen."""

import contextlib
import statistics
import time
from collections.abc import Iterator

import cudaring
from benchmarks.server import senders, usage
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import browser, built, cameras, numbered
from support.view import View

CAMERAS = 16
BOXES = [cudaring.Region("person", 90 * n, 400, 80, 300, 0.9, track_id=n) for n in range(20)]

#: Gives each picture's number, and the time of the first refresh of the screen after it was drawn.
_WATCH = """(async (milliseconds, bits) => {
  const canvas = document.querySelector("canvas"), seen = [];
  for (const end = Date.now() + milliseconds; Date.now() < end; ) {
    await new Promise(requestAnimationFrame);
    const row = canvas.getContext("2d").getImageData(0, canvas.height >> 3, canvas.width, 1).data;
    let number = 0;
    for (let bit = 0; bit < bits; ++bit)
      number |= (row[4 * Math.floor(((bit + 0.5) * canvas.width) / bits) + 1] > 128) << bit;
    if (number !== seen.at(-1)?.[0]) seen.push([number, Date.now()]);
  }
  return seen.slice(1);
})"""


def _start_view(site: Site) -> View:
    return View(site.spawn([built.program("command/cudaring"), "view", site.rings]))


def cost(site: Site, seconds: float) -> Iterator[Verdict]:
    """The viewer is not a browser, which could not decode all this on a small machine. The boxes
    are published for each packet's time, so that no model makes the cameras decode."""
    title = f"{CAMERAS} cameras of 1080p with {len(BOXES)} boxes each, one viewer"
    caps = "application/x-cudaring-regions, width=(int)1920, height=(int)1080"
    clip = site.clip_of(senders.stream())
    with site.serving([clip] * CAMERAS), contextlib.ExitStack() as stack:
        addresses = [site.address(number) for number in range(CAMERAS)]
        rings = [
            (
                stack.enter_context(cudaring.PacketConsumer(f"{address}.video")),
                stack.enter_context(cudaring.PacketProducer(f"{address}.people", caps=caps)),
            )
            for address in addresses
        ]
        view = _start_view(site)
        viewer = stack.enter_context(view.watch())

        def run_for(duration: float) -> int:
            """Gives the number of pictures that came with all their boxes."""
            count, end = 0, time.monotonic() + duration
            while time.monotonic() < end:
                for video, people in rings:
                    while packet := video.receive(0):
                        people.publish(b"", capture_time_ns=packet.capture_time_ns, regions=BOXES)
                models = viewer.receive().get("models", [])
                count += sum(len(model["boxes"]) == len(BOXES) for model in models)
            return count

        run_for(4)
        meter = usage.Meter(view.process.popen.pid)
        rate = run_for(seconds) / seconds
        used = meter.read()
        decoding = sum(cameras.stats(address)["demand"] != "nothing" for address in addresses)
    measured = (
        f"{used.cores:.3f} cores, {used.resident_bytes / 2**20:.0f} MiB resident, "
        f"{rate:.0f} of {CAMERAS * senders.FPS} pictures a second"
    )
    is_met = used.cores <= 0.2 and rate >= 0.95 * CAMERAS * senders.FPS
    yield Verdict(f"{title}: CPU", "<= 0.2 cores", measured, is_met)
    yield Verdict(f"{title}: decoders", "0", str(decoding), decoding == 0)


def latency(site: Site, seconds: float) -> Iterator[Verdict]:
    """With no model, so nothing waits for boxes. The header does not say that it has no B-frames,
    as with many cameras."""
    title, target = "From a 1080p camera's last RTP packet to the screen, p95", "<= 200 ms"
    if not browser.is_installed():
        yield Verdict(title, target, f"needs {browser.PROGRAM}", None)
        return
    stream = senders.stream(options=numbered.UNUSED_B_FRAMES).with_sps(numbered.without_vui)
    with (
        senders.sending(stream) as camera,
        site.serving(camera.uris),
        browser.Browser() as chromium,
    ):
        page = browser.Page(chromium, _start_view(site).url, 1280, 720)
        page.wait_for(".format", "H.264")
        page.evaluate(f"{_WATCH}(2000, {numbered.BITS})")  # It catches up from the keyframe.
        seen = page.evaluate(f"{_WATCH}({seconds * 1000}, {numbered.BITS})")
        clock_offset_ms = (time.time_ns() - time.monotonic_ns()) / 1e6
        [sent_ns] = camera.all_sent_ns()
    sent_ms = [ns / 1e6 + clock_offset_ms for ns in sent_ns]
    delays = [
        shown - max(sent for sent in sent_ms[number :: senders.PICTURES] if sent < shown)
        for number, shown in seen
    ]
    p95 = statistics.quantiles(delays, n=20)[-1]
    measured = (
        f"{p95:.0f} ms; p50 {statistics.median(delays):.0f}, worst {max(delays):.0f}, "
        f"{len(delays) / seconds:.0f} of {senders.FPS} pictures a second"
    )
    yield Verdict(title, target, measured, p95 <= 200)


def measure(gpu: bool, repeats: int) -> Iterator[Verdict]:
    for part in cost, latency:
        with Site() as site:
            yield from part(site, 3 * repeats)
