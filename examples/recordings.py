"""Feeds a model every frame of every recording in a folder: recordings.py FOLDER"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import cudaring

#: Files that are decoded at once. Two for each NVDEC engine keep an H100's seven busy.
AT_ONCE = 14
#: Seconds that a decoder may take to start, and then to give its first frame.
PATIENCE = 60


def is_turned(file: Path) -> bool:
    """Whether it is an MP4 file that says to rotate or mirror its pictures, as a phone's may."""
    if file.suffix.lower() not in (".mp4", ".m4v", ".mov", ".3gp", ".3g2"):
        return False
    line = (
        f"{file.absolute().as_uri()} ! qtdemux name=tracks tracks.video_0 ! fakesink num-buffers=1"
    )
    command = ["env", "LC_ALL=C", "timeout", str(PATIENCE), "gst-launch-1.0", "--tags"]
    with subprocess.Popen(
        [*command, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as probe:
        assert probe.stdout
        # gst-launch-1.0 sometimes does not exit after an error. The decoder reports a bad file.
        tags = list(takewhile(lambda said: not said.startswith(b"ERROR"), probe.stdout))
        probe.terminate()
    return any(re.search(rb": (rotate-[1-9]|flip-rotate)", tag) for tag in tags)


@contextlib.contextmanager
def decoding(file: Path, address: str, turns: bool) -> Iterator[subprocess.Popen[bytes]]:
    """Decodes the file's video into a ring, as fast as that is read."""
    # videoflip works in host memory, so only the files that need it take that detour.
    upright = "videoconvert ! videoflip video-direction=auto !" if turns else ""
    line = (
        f"uridecodebin uri={file.absolute().as_uri()} caps=video/x-raw(ANY) "
        f"expose-all-streams=false ! {upright} "
        f"cudaringsink address={address} sync=false wait-for-consumers=1"
    )
    with subprocess.Popen(["gst-launch-1.0", "-q", *line.split()]) as decoder:
        try:
            yield decoder
        finally:
            decoder.terminate()


def analyse(files: list[Path], rings: str) -> bool:
    """Returns whether every file was read to its end."""
    file_at = {f"{rings}/{number:03}": file for number, file in enumerate(files)}
    turned = set(filter(is_turned, files))
    whole = True
    with contextlib.ExitStack() as stack:
        batches = stack.enter_context(
            cudaring.Batcher(
                list(file_at), (640, 640), delivery="lossless", connection_timeout=PATIENCE
            )
        )
        decoders = {
            at: stack.enter_context(decoding(file, at, file in turned))
            for at, file in file_at.items()
        }
        while True:
            try:
                batch = batches.receive(PATIENCE)
            except cudaring.EndOfStream:
                return whole
            except cudaring.Error as error:
                # One ring's error has its address, and the other files go on.
                failed = [file for address, file in file_at.items() if address in str(error)]
                if not failed:
                    raise
                print(f"Failed: {failed[0]}: {error}", file=sys.stderr)
                whole = False
                continue
            if batch is None:  # decodebin sometimes hangs on a file that ends within its header.
                for address, ring in batches.stats().items():
                    if ring.state == "stalled" and ring.last_frame_age_ns is None:
                        decoders[address].kill()  # The next receive() reports it.
                continue
            # Here, model(torch.from_dlpack(batch)) would run.
            for address, frame in zip(batch.addresses, batch.frames, strict=True):
                seconds = (frame.stream_time_ns or 0) / 1e9
                print(f"{file_at[address].name} at {seconds:.3f} s, {frame.width}x{frame.height}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    # `cudaring record --regions` puts a .jsonl file beside each clip.
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.suffix != ".jsonl")
    whole = True
    for first in range(0, len(files), AT_ONCE):
        with tempfile.TemporaryDirectory() as rings:
            whole &= analyse(files[first : first + AT_ONCE], rings)
    return 0 if whole else 1


if __name__ == "__main__":
    sys.exit(main())
