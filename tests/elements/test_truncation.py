"""Which files a sink calls truncated. Their bytes go straight to it, so no demuxer is needed."""

import re
from pathlib import Path

import pytest

from support import clips, machine

VIDEO = "-f lavfi -i testsrc2=size=96x64:rate=25:duration=1"
SILENCE = "-f lavfi -i anullsrc=duration=2:sample_rate=48000"  # It is longer than the video.
CONTAINERS = {
    "faststart.mp4": "-movflags faststart",
    "silence.mov": f"{SILENCE} -c:a pcm_s16le -movflags faststart",
    "black.mov": "-vf geq=r=0:g=0:b=0 -c:v rawvideo -pix_fmt rgb24 -movflags faststart",
    "fragmented.mp4": "-movflags frag_keyframe+empty_moov",
    "plain.mkv": "-c:v mpeg4",
    "piped.mkv": "-c:v mpeg4 -live 1",
    "plain.avi": f"{SILENCE} -c:a pcm_s16le",
    "piped.avi": "-seekable 0",
    "plain.ts": "",
    "plain.m2ts": "",
    "plain.mpg": "",
    "plain.vob": "",
    "plain.flv": "",
    "plain.wmv": "",
    "plain.mxf": "",
    "plain.ivf": "-deadline realtime",
}
TRAILERS = {
    "nothing": b"",
    "newline": b"\n",
    "text": b"Downloaded from the camera export tool, version 1.0\n",
    "gps": b"GPS 52.1 4.3\n",  # It starts with MPEG-TS's sync byte.
    "zeros": bytes(1000),
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The bytes of a clip in each container."""
    if not machine.has_plugin():
        pytest.skip("needs the plugin")
    folder = tmp_path_factory.mktemp("containers")
    files = {
        name: clips.make(folder / name, f"{VIDEO} {options}").read_bytes()
        for name, options in CONTAINERS.items()
    }
    mp4 = files["faststart.mp4"]
    at = mp4.index(b"mdat")
    return files | {"unsized.mp4": mp4[: at - 4] + bytes(4) + mp4[at:]}


@pytest.fixture
def truncated_among(launch, folder):
    def check(files):
        branches = []
        for name, data in files.items():
            (folder / name).write_bytes(data)
            branches.append(
                f"filesrc location={folder / name} blocksize=1000000 ! application/octet-stream ! "
                f"cudaringpacketsink address={folder}/{len(branches)} sync=false"
            )
        output = launch(" ".join(branches)).succeeds()
        return {Path(path).name for path in re.findall(r"(\S+) is truncated", output)}

    return check


@pytest.mark.parametrize("trailer", TRAILERS)
def test_a_whole_file_is_not_truncated_whatever_follows_it(whole, truncated_among, trailer):
    assert not truncated_among({name: data + TRAILERS[trailer] for name, data in whole.items()})


def test_a_cut_is_found_in_each_container(whole, truncated_among, folder):
    cut = {}
    for name, data in whole.items():
        (folder / name).write_bytes(data)
        packets = clips.probe(folder / name, "packet=pos,size", "-select_streams", "v")["packets"]
        placed = [packet for packet in packets[1:] if "pos" in packet]
        largest = max(placed, key=lambda packet: int(packet["size"]))
        cut[name] = data[: int(largest["pos"]) + 101]
    assert truncated_among(cut) == set(whole)


def test_a_preallocated_download_is_found_by_its_index(whole, truncated_among):
    names = {"faststart.mp4", "unsized.mp4", "plain.mkv", "plain.avi"}
    halves = {name: whole[name][: len(whole[name]) // 2] for name in names}
    assert names == truncated_among(
        {name: half.ljust(len(whole[name]), b"\0") for name, half in halves.items()}
    )
