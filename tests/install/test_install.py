"""Installs the project outside the checkout, as a user would, and moves frames with it.

They run only with the default profile. A whole build takes minutes, so only pip makes one.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import built, machine

pytestmark = pytest.mark.toolchain

QUICK = "-Dbuildtype=plain", "-Dmachine_code=false"

MOVE_FRAMES = """
import sys, cudaring, numpy as np
with cudaring.Producer(sys.argv[1], memory="host") as producer:
    with cudaring.Consumer(sys.argv[1]) as ring:
        producer.wait_for_consumers()
        producer.publish(np.full((4, 4, 3), 7, np.uint8))
        print(cudaring.__file__, ring.receive().to_numpy().sum())
"""

C_PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(cudaring 99 QUIET)
if(cudaring_FOUND)
  message(FATAL_ERROR "It passes for a later version")
endif()
find_package(cudaring REQUIRED)
add_executable(consumer "{machine.ROOT}/examples/consumer.c")
target_link_libraries(consumer cudaring::cudaring)
"""


def users_environment():
    """With nothing that leads to the checkout."""
    ours = "PYTHONPATH", "GST_PLUGIN_PATH", "GST_TRACERS", "GST_REGISTRY", "CUDARING_BUILD"
    env = {name: value for name, value in os.environ.items() if name not in ours}
    path = [entry for entry in env["PATH"].split(":") if not entry.startswith(str(machine.BUILD))]
    return {name: value for name, value in env.items() if not name.startswith("GIT_")} | {
        "PATH": ":".join(path)
    }


def run(*command, cwd="/", **env):
    env = users_environment() | env
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now."""
    built.package()
    if not (machine.ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    copy = tmp_path_factory.mktemp("repository")
    listing = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=machine.ROOT
    )
    for name in listing.split("\0"):
        if (machine.ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(machine.ROOT / name, copy / name)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Snapshot"]:
        run(*git, *step, cwd=copy)
    return copy


@pytest.fixture
def installed(tmp_path):
    """The prefix that `meson install` fills from the build under test, and its library folder."""
    built.package()
    if not machine.has_plugin():
        pytest.skip("needs GStreamer")
    run("meson", "install", "--no-rebuild", "-C", machine.BUILD, "--destdir", tmp_path)
    options = json.loads(run("meson", "introspect", "--buildoptions", machine.BUILD))
    value = {option["name"]: option["value"] for option in options}
    prefix = (tmp_path / value["prefix"].lstrip("/")).rename(tmp_path / "prefix")
    return prefix, prefix / value["libdir"]


def compile_against(installed, compiler, source, *options):
    prefix, lib = installed
    query = "pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "cudaring"
    flags = run(*query, PKG_CONFIG_PATH=lib / "pkgconfig")
    assert "Requires" not in (lib / "pkgconfig/cudaring.pc").read_text()
    program = prefix.parent / source.stem
    run(compiler, *options, source, *shlex.split(flags), f"-Wl,-rpath,{lib}", "-o", program)
    return program


def test_meson_installs_everything(installed, tmp_path, address, spawn):
    prefix, lib = installed
    files = {path for path in prefix.rglob("*") if not path.is_dir() and "python" not in str(path)}
    headers = {prefix / "include/cudaring" / h.name for h in machine.ROOT.glob("lib/include/*/*")}
    assert files == headers | {
        prefix / "bin/cudaring",
        lib / "cmake/cudaring/cudaring-config-version.cmake",
        lib / "cmake/cudaring/cudaring-config.cmake",
        lib / "cudaring/libcudaring-gstreamer-commands.so",
        lib / "gstreamer-1.0/libgstcudaring.so",
        lib / "libcudaring.so",
        lib / "libcudaring.so.2",
        lib / "libcudaring.so.2.0.0",
        lib / "pkgconfig/cudaring.pc",
    }
    assert str(machine.BUILD) not in run("ldd", prefix / "bin/cudaring", *lib.glob("*/*.so"))

    consumer = compile_against(installed, "cc", machine.ROOT / "examples/consumer.c")
    line = f"videotestsrc num-buffers=5 ! cudaringsink address={address} wait-for-consumers=1"
    plugins = {"GST_PLUGIN_PATH": lib / "gstreamer-1.0", "GST_REGISTRY": tmp_path / "cache"}
    producer = spawn(["gst-launch-1.0", *line.split()], users_environment() | plugins)
    producer.wait_for("Setting pipeline to PLAYING")
    assert run(prefix / "bin/cudaring", "check", address).startswith("healthy")
    assert re.findall(r"frame (\d):", run(consumer, address)) == list("12345")
    producer.succeeds()

    assert "libgst" not in run("ldd", prefix / "bin/cudaring")
    serve = prefix / "bin/cudaring", "serve", "--check", "--dir", "/run/cameras", "door=clip.mp4"
    assert run(*serve, **plugins) == "/run/cameras/door\n"


def test_pkg_config_and_cmake_find_the_installed_library(installed, tmp_path, address):
    source = Path(__file__).with_name("installed.cpp")
    assert run(compile_against(installed, "c++", source, "-std=c++20"), address) == "received 7\n"

    if not shutil.which("cmake"):
        pytest.skip("the rest needs cmake")
    prefix, _ = installed
    run("cmake", "-S", source.parent, "-B", "c++", cwd=tmp_path, CMAKE_PREFIX_PATH=prefix)
    run("cmake", "--build", "c++", cwd=tmp_path)
    assert run(tmp_path / "c++/installed", address) == "received 7\n"

    (tmp_path / "CMakeLists.txt").write_text(C_PROJECT)
    run("cmake", "-S", ".", "-B", "c", cwd=tmp_path, CMAKE_PREFIX_PATH=prefix)
    run("cmake", "--build", "c", cwd=tmp_path)


def test_the_source_archive_is_whole_and_needs_no_nvcc(repository, tmp_path):
    build_archive = f"import mesonpy; mesonpy.build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", build_archive, cwd=repository)
    run("tar", "-xf", next(tmp_path.glob("cudaring-*.tar.gz")), cwd=tmp_path)
    source = next(tmp_path.glob("cudaring-*/"))
    unpacked = {str(path.relative_to(source)) for path in source.rglob("*")}
    assert set(run("git", "ls-files", cwd=repository).splitlines()) <= unpacked

    run("meson", "setup", "build", f"-Dtoolkit={tmp_path}", "-Dgstreamer=auto", cwd=source)
    assert "nvcc " not in run("ninja", "-C", "build", "-t", "commands", cwd=source)


def test_pip_installs_from_a_git_url_with_only_a_compiler_and_an_index(
    repository, tmp_path, address
):
    """In a fresh venv, which sees no library, no CUDA Toolkit and none of the project's tools."""
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, site = tmp_path / "venv/bin/pip", tmp_path / "site"
    asks = [pip, "index", "versions", "--retries=0", "--timeout=5", "nanobind"]
    if subprocess.run(asks, capture_output=True).returncode != 0:
        pytest.skip("pip cannot reach an index for its build tools")
    hidden = dict.fromkeys(["PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "CMAKE"], tmp_path)
    bare = hidden | {"PATH": os.defpath, "GIT_ALLOW_PROTOCOL": "file"}
    options = *QUICK, f"-Dtoolkit={tmp_path}", "--wrap-mode=nodownload"
    settings = [f"--config-settings=setup-args={option}" for option in options]
    run(pip, "install", f"git+{repository.as_uri()}", "--target", site, *settings, **bare)

    files = next(site.glob("cudaring-*.dist-info/RECORD")).read_text()
    names = {line.split(",")[0] for line in files.splitlines()}
    assert {"cudaring/py.typed", "cudaring/_native.pyi"} <= names
    assert all(re.match(r"cudaring(-.*\.dist-info)?/", name) for name in names)
    output = run(sys.executable, "-c", MOVE_FRAMES, address, PYTHONPATH=site)
    assert output.split() == [str(site / "cudaring/__init__.py"), str(4 * 4 * 3 * 7)]
    libraries = run("ldd", next(site.glob("cudaring/_native*.so")))
    assert not re.findall(r"lib(?:gst|glib|cuda)\S*", libraries)


def test_tools_dev_run_finds_the_package_and_the_command():
    built.package()
    if machine.BUILD != machine.ROOT / "build/default":
        pytest.skip("another profile is under test")
    dev = machine.ROOT / "tools/dev"
    found = run(dev, "run", "python", "-c", "import cudaring; print(cudaring.__version__)")
    assert run(dev, "run", "cudaring", "--version") == f"cudaring {found}"
