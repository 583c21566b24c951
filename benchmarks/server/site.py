"""A folder, and processes that end with it."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from support import built, cameras, clips, machine, numbered
from support.processes import Process


class Site(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="cudaring-", dir="/tmp"))
        )
        self.rings = self.folder / "rings"

    def spawn(self, command: Sequence[str | Path]) -> Process:
        process = Process(command, machine.environment(foreign=True))
        self.callback(process.kill)
        return process

    def serve(self, uris: Sequence[str | Path], *keys: str) -> Process:
        """The cameras are called 0, 1 and so on, and `keys` apply to all."""
        lines = [f'cameras.{number}.uri = "{uri}"' for number, uri in enumerate(uris)]
        (file := self.folder / "site.toml").write_text("\n".join(['dir = "rings"', *keys, *lines]))
        return self.spawn([built.program("command/cudaring"), "serve", file])

    @contextlib.contextmanager
    def serving(self, uris: Sequence[str | Path], *keys: str) -> Iterator[Process]:
        """Serves them, and waits until each has frames."""
        server = self.serve(uris, *keys)
        for number in range(len(uris)):
            cameras.wait_for(self.address(number), lambda ring: ring["frames"] > 0)
        yield server
        server.popen.terminate()
        server.succeeds()

    def clip_of(self, stream: numbered.Stream) -> Path:
        """An MP4 file of an H.264 stream with no B-frames."""
        (raw := self.folder / "clip.h264").write_bytes(stream.to_bytes())
        return Path(clips.make(self.folder / "clip.mp4", f"-y -r {stream.rate} -i {raw} -c copy"))

    def address(self, number: int) -> str:
        return f"{self.rings}/{number}"
