"""16 RTSP cameras on host memory, of which 12 keep losing their network."""

import asyncio
import contextlib
import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np

import cudaring
from benchmarks.server.site import Site
from benchmarks.targets import Verdict
from support import cameras, clips
from support.processes import PATIENCE

UNTOUCHED, TROUBLED = 4, 12

#: How far each may rise. An idle ring keeps a few slots and segments, and GLib some threads.
SLACK = {"descriptors": 32, "threads": 4, "resident MiB": 2}

#: A picture's brightness is its number.
_PICTURES = 100
_CLIP = (
    "-f lavfi -i color=size=160x120:rate=25,geq=16+2*N:128:128 -f lavfi -i sine "
    f"-t {_PICTURES / 25} -pix_fmt yuv420p -c:v libx264 -qp 10 -bf 0 -g 10 -c:a pcm_mulaw -ar 8000"
)


class Cable:
    """Carries a camera's TCP connections, or fails to."""

    FAULTS = ("closes", "goes silent", "goes silent within a packet", "garbles")

    def __init__(self, to_port: int) -> None:
        self._to_port = to_port
        self.fault = ""

    async def listen(self) -> int:
        self._listener = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        return self._listener.sockets[0].getsockname()[1]

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._to_port)
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        fault = ""  # A connection does not recover.
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while (data := await reader.read(65536)) and (fault := fault or self.fault) != "closes":
                if fault == "goes silent within a packet":
                    writer.write(data[:-1])
                    fault = "goes silent"
                if fault != "goes silent" and not writer.is_closing():
                    writer.write(data[::-1] if fault else data)


async def _until(address: str, condition: Callable[[cudaring.ProducerStats], bool]) -> None:
    async with asyncio.timeout(PATIENCE):
        while not condition(cudaring.query_stats(address)):
            await asyncio.sleep(0.05)


async def _outage(cable: Cable, address: str, fault: str) -> float:
    """The seconds from when the camera is reachable again, until it is live."""
    errors = cudaring.query_stats(address).source_errors
    cable.fault = fault
    await _until(address, lambda ring: ring.source_errors > errors)
    cable.fault, start = "", time.monotonic()
    await _until(address, lambda ring: ring.source_state == "live")
    return time.monotonic() - start


class Witness(threading.Thread):
    """Counts a camera's pictures, and the places where some are missing."""

    def __init__(self, address: str) -> None:
        super().__init__(daemon=True)
        self._ring = cudaring.Consumer(address, delivery="lossless", buffer_size=16)
        self.pictures = self.gaps = 0
        self.start()

    def run(self) -> None:
        numbers = (round((int(np.asarray(frame.planes[0])[0, 0]) - 16) / 2) for frame in self._ring)
        for last, number in itertools.pairwise(numbers):
            self.pictures += 1
            self.gaps += number != (last + 1) % _PICTURES


def _gauges(pid: int) -> dict[str, float]:
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        "descriptors": len(list((process / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "resident MiB": int(status["RssAnon"].split()[0]) / 1024,
    }


async def _run(site: Site, count: int) -> list[Verdict]:
    rtsp = cameras.RtspServer(site.folder, site.spawn).start()
    rtsp.publish("door", clips.make(site.folder / "clip.mov", _CLIP))
    cables = [Cable(rtsp.port) for _ in range(TROUBLED)]
    ports = [await cable.listen() for cable in cables] + [rtsp.port] * UNTOUCHED
    uris = [f"rtsp://127.0.0.1:{port}/door" for port in ports]
    chance, returns = random.Random(0), []

    async def trouble(outages: int) -> None:
        faults = iter(chance.choices(Cable.FAULTS, k=outages))

        async def one_camera(number: int) -> None:
            for fault in faults:
                returns.append(await _outage(cables[number], site.address(number), fault))

        await asyncio.gather(*map(one_camera, range(TROUBLED)))
        await asyncio.sleep(3)  # For spare slots to be freed.

    with contextlib.ExitStack() as stack:
        serving = site.serving(uris, 'memory = "host"', "history = 1")
        server = await asyncio.to_thread(stack.enter_context, serving)
        witnesses = [Witness(site.address(TROUBLED + number)) for number in range(UNTOUCHED)]
        await trouble(max(count // 2, TROUBLED))  # The heap takes some 400 to reach its size.
        warm = _gauges(server.popen.pid)
        await trouble(count)
        last = _gauges(server.popen.pid)
        pictures, gaps = sum(w.pictures for w in witnesses), sum(w.gaps for w in witnesses)
        whole = gaps == 0 and all(witness.is_alive() and witness.pictures for witness in witnesses)

    title = f"{count} outages"
    back = f"{median(returns):.2f} s, and {max(returns):.2f} at worst"
    return [
        Verdict(f"{title}: back in", "<= 5 s", back, max(returns) <= 5),
        Verdict(f"{title}: untouched cameras", "no gap", f"{gaps} in {pictures} pictures", whole),
        *(
            Verdict(
                f"{title}: {name}",
                "flat",
                f"{warm[name]:.0f}, then {last[name]:.0f}",
                last[name] <= warm[name] + slack,
            )
            for name, slack in SLACK.items()
        ),
    ]


def measure(site: Site, count: int) -> Iterator[Verdict]:
    yield from asyncio.run(_run(site, count))
