"""Feeds a model every frame of every recording in a folder: recordings.py FOLDER"""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cudaring

#: Files that are decoded at once. Two for each NVDEC engine keep an H100's seven busy.
AT_ONCE = 14


@contextlib.contextmanager
def decoding(file: Path, address: str) -> Iterator[None]:
    """Decodes the file's video into a ring, as fast as that is read."""
    line = (
        f"uridecodebin uri={file.absolute().as_uri()} caps=video/x-raw(ANY) "
        f"expose-all-streams=false ! cudaringsink address={address} sync=false wait-for-consumers=1"
    )
    with subprocess.Popen(["gst-launch-1.0", "-q", *line.split()]) as decoder:
        try:
            yield
        finally:
            decoder.terminate()


def analyse(files: list[Path], rings: str) -> bool:
    """Returns whether every file was read to its end."""
    file_at = {f"{rings}/{number}": file for number, file in enumerate(files)}
    whole = True
    with contextlib.ExitStack() as stack:
        batches = stack.enter_context(
            cudaring.Batcher(list(file_at), (640, 640), delivery="lossless", connection_timeout=60)
        )
        for address, file in file_at.items():
            stack.enter_context(decoding(file, address))
        while True:
            try:
                batch = batches.receive()
            except cudaring.EndOfStream:
                return whole
            except cudaring.ProducerLostError as error:  # The other files go on.
                print("Failed:", error, file=sys.stderr)
                whole = False
                continue
            # Here, model(torch.from_dlpack(batch)) would run.
            for address, frame in zip(batch.addresses, batch.frames, strict=True):
                print(f"{file_at[address].name} at {(frame.stream_time_ns or 0) / 1e9:.3f} s")


def main() -> int:
    files = sorted(path for path in Path(sys.argv[1]).iterdir() if path.is_file())
    whole = True
    for first in range(0, len(files), AT_ONCE):
        with tempfile.TemporaryDirectory() as rings:
            whole &= analyse(files[first : first + AT_ONCE], rings)
    return 0 if whole else 1


if __name__ == "__main__":
    sys.exit(main())
