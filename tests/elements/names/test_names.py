"""Who owns the names cudaipcsink and cudaipcsrc: against a stand-in, and the real nvcodec."""

import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import launch as gst
from support import machine

HERE = machine.BUILD / "tests/elements/names"
OURS = {"cudaipcsink": "GstCudaRingIpcSink", "cudaipcsrc": "GstCudaRingIpcSrc"}
THEIRS = {"cudaipcsink": "GstCudaIpcSink", "cudaipcsrc": "GstCudaIpcSrc"}
NOBODYS = dict.fromkeys(OURS, "")

pytestmark = pytest.mark.skipif(not machine.has_plugin(), reason="the plugin is not built")


def library_folders():
    plugin = machine.BUILD / "gst/libgstcudaring.so"
    needed = (machine.loaded_with(plugin, name) for name in ("libcudaring", "libgstvideo"))
    return [str(Path(library).parent) for library in needed]


class Installation:
    """Two plugin folders and a registry of their own."""

    def __init__(self, folder, files, ours_first):
        self.files = files
        self.places = {name: folder / name / file.name for name, file in files.items()}
        order = ["cudaring", "nvcodec"] if ours_first else ["nvcodec", "cudaring"]
        self.env = gst.environment() | {
            "GST_PLUGIN_PATH": str(folder / order[0]),
            "GST_PLUGIN_SYSTEM_PATH": str(folder / order[1]),
            "GST_REGISTRY": str(folder / "registry.bin"),
            "STAND_IN_HAS_DRIVER": "1",
            # The copies are away from the libraries that their originals find by relative paths.
            "LD_LIBRARY_PATH": ":".join([*library_folders(), os.getenv("LD_LIBRARY_PATH", "/lib")]),
        }
        self.installs = itertools.count(1_700_000_000, 10)
        for place in self.places.values():
            place.parent.mkdir()

    def install(self, *names):
        """Installs a plugin, or installs it again so that it is scanned again."""
        for name in names:
            self.places[name].write_bytes(self.files[name].read_bytes())
            os.utime(self.places[name], (time := next(self.installs), time))

    def look_for_nvcodec_in(self, folder):
        for variable in "GST_PLUGIN_PATH", "GST_PLUGIN_SYSTEM_PATH":
            if self.env[variable] == str(self.places["nvcodec"].parent):
                self.env[variable] = str(folder)

    def link_nvcodec(self, folder, symbolic=False):
        """Another folder that has the very same file."""
        file = self.places["nvcodec"]
        if symbolic:
            folder.symlink_to(file.parent)
        else:
            folder.mkdir()
            os.link(file, folder / file.name)
        return folder

    def delete_cache(self):
        os.unlink(self.env["GST_REGISTRY"])

    def without_gpu(self):
        real = {"CUDA_VISIBLE_DEVICES": ""}
        return {k: v for k, v in self.env.items() if k != "STAND_IN_HAS_DRIVER"} | real

    def remove(self, name):
        self.places[name].unlink()

    def owners(self, *made_first, tracer=False, gpu=True):
        env = (self.env if gpu else self.without_gpu()) | {
            "GST_TRACERS": "cudaring" if tracer else ""
        }
        command = [HERE / "make-elements", *made_first, *OURS]
        output = subprocess.check_output(command, env=env, text=True)
        made = [line.split("=") for line in output.splitlines()]
        assert all(kind for name, kind in made if name not in OURS), output
        answers = {(name, kind) for name, kind in made if name in OURS}
        assert len(answers) == 2, f"a name changed hands:\n{output}"
        return dict(answers)


def installed(plugin):
    details = subprocess.check_output(["gst-inspect-1.0", plugin], env=gst.environment())
    return Path(re.search(r"Filename\s+(\S+)", details.decode())[1])


STAND_INS = ["stand-in scanned first", "stand-in scanned last"]


@pytest.fixture(params=[*STAND_INS, pytest.param("real", marks=pytest.mark.gpu)])
def plugins(request, folder):
    if request.param == "real":
        ours = machine.BUILD / "gst/libgstcudaring.so"
        files = {"cudaring": ours, "nvcodec": installed("nvcodec")}
    else:
        files = {"cudaring": HERE / "libgstcudaring.so", "nvcodec": HERE / "libgstnvcodec.so"}
    return Installation(folder, files, ours_first=request.param != STAND_INS[0])


def test_installing_rescanning_and_removing_ours_never_takes_nvcodecs_names(plugins):
    plugins.install("nvcodec", "cudaring")
    assert plugins.owners() == THEIRS  # A cold registry.
    assert plugins.owners("cudaringsink") == THEIRS  # A warm one.
    for name in "cudaring", "nvcodec":
        plugins.install(name)
        assert plugins.owners("cudaringsrc") == THEIRS
    plugins.remove("cudaring")
    assert plugins.owners() == THEIRS


def test_the_names_are_ours_while_nvcodec_is_not_installed(plugins):
    plugins.install("cudaring")
    assert plugins.owners() == OURS
    assert plugins.owners() == OURS
    plugins.install("nvcodec")
    assert plugins.owners("cudaringsink") == THEIRS
    plugins.remove("nvcodec")
    assert plugins.owners() == OURS
    plugins.remove("cudaring")
    assert plugins.owners() == NOBODYS


def test_the_tracer_takes_the_names_in_any_order_and_for_one_process_only(plugins):
    plugins.install("nvcodec", "cudaring")
    for order in itertools.permutations(["cudaupload", "cudaipcsink", "cudaringsrc"]):
        assert plugins.owners(*order, tracer=True) == OURS
    plugins.install("nvcodec")
    assert plugins.owners("cudaupload", tracer=True) == OURS
    assert plugins.owners() == THEIRS


@pytest.mark.parametrize("newcomer", ["another plugin", "nvcodec"])
def test_a_cache_that_is_written_under_the_tracer_keeps_nvcodecs_names(plugins, newcomer):
    plugins.install("cudaring")
    file = plugins.files["nvcodec"]
    if newcomer != "nvcodec":
        plugins.install("nvcodec")
        file = installed("coreelements")
    assert plugins.owners(f"!cp {file} {plugins.places['nvcodec'].parent}", tracer=True) == OURS
    assert plugins.owners() == THEIRS


def test_the_names_are_ours_for_as_long_as_nvcodec_was_scanned_without_a_gpu(plugins):
    plugins.install("nvcodec", "cudaring")
    assert plugins.owners(gpu=False) == OURS
    plugins.install("nvcodec")
    assert plugins.owners(gpu=False) == OURS
    plugins.install("cudaring")
    assert plugins.owners() == OURS
    plugins.install("nvcodec")
    assert plugins.owners() == THEIRS


each_scan = pytest.mark.parametrize("fork", ["yes", "no"], ids=["in a helper", "in process"])


@each_scan
def test_an_nvcodec_that_only_an_option_finds_keeps_its_names(plugins, folder, fork):
    plugins.env.setdefault("GST_REGISTRY_FORK", fork)
    plugins.look_for_nvcodec_in(folder / "elsewhere")
    option = f"--gst-plugin-path={plugins.places['nvcodec'].parent}"
    for name in "nvcodec", "cudaring":
        plugins.install(name)
        assert plugins.owners(option) == THEIRS
    plugins.delete_cache()
    assert plugins.owners(option) == THEIRS

    # No scan can tell that from a folder that has left the path, so then the cache has to go.
    plugins.delete_cache()
    assert plugins.owners() == OURS


@each_scan
def test_a_second_nvcodec_does_not_speak_for_one_that_an_option_finds(plugins, folder, fork):
    plugins.env.setdefault("GST_REGISTRY_FORK", fork)
    plugins.install("nvcodec")
    plugins.look_for_nvcodec_in(plugins.link_nvcodec(folder / "elsewhere"))
    option = f"--gst-plugin-path={plugins.places['nvcodec'].parent}"
    assert plugins.owners(option) == THEIRS
    plugins.install("cudaring")
    plugins.owners(option, gpu=False)
    assert plugins.owners(option) == THEIRS


@each_scan
@pytest.mark.parametrize("symbolic", [False, True], ids=["hard link", "symbolic link"])
def test_nvcodec_gets_its_names_when_a_new_path_has_it_scanned(plugins, folder, symbolic, fork):
    plugins.env.setdefault("GST_REGISTRY_FORK", fork)
    plugins.install("nvcodec", "cudaring")
    assert plugins.owners(gpu=False) == OURS
    plugins.look_for_nvcodec_in(plugins.link_nvcodec(folder / "elsewhere", symbolic))
    assert plugins.owners() == THEIRS


def test_deleting_the_cache_frees_the_names_of_an_nvcodec_that_has_moved(plugins, folder):
    plugins.install("nvcodec", "cudaring")
    assert plugins.owners() == THEIRS
    plugins.look_for_nvcodec_in(plugins.link_nvcodec(folder / "elsewhere"))
    assert plugins.owners(gpu=False) == NOBODYS
    plugins.delete_cache()
    assert plugins.owners(gpu=False) == OURS


@pytest.mark.parametrize("linked", [False, True], ids=["untouched", "hard-linked"])
def test_installing_ours_while_the_gpu_is_away_leaves_nvcodec_its_names(plugins, folder, linked):
    plugins.install("nvcodec")
    assert plugins.owners() == THEIRS
    if linked:  # As conda does for each new environment. GStreamer does not scan it again.
        plugins.link_nvcodec(folder / "elsewhere")
    plugins.install("cudaring")
    assert plugins.owners("cudaringsink", gpu=False) == NOBODYS  # nvcodec's, which cannot be made.
    assert plugins.owners() == THEIRS
