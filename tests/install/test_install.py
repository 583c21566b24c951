"""Installs the project outside the checkout, as a user would, and moves frames with it.

Each test is a whole build, so they are quick ones, and run only with the default profile.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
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


@pytest.fixture(scope="module")
def archive(repository, tmp_path_factory):
    """The source archive, which `meson dist` makes for meson-python."""
    out = tmp_path_factory.mktemp("archive")
    run(sys.executable, "-c", f"import mesonpy; mesonpy.build_sdist({str(out)!r})", cwd=repository)
    return next(out.glob("cudaring-*.tar.gz"))


def meson_install(source, prefix, *options):
    """Leaves nothing but the installed files."""
    places = f"--prefix={prefix}", "--libdir=lib"
    run("meson", "setup", "build", *places, *QUICK, *options, cwd=source)
    run("meson", "install", "-C", "build", cwd=source)
    shutil.rmtree(source)


def compile_against(prefix, compiler, source, *options):
    flags = run(
        "pkg-config", "--cflags", "--libs", "cudaring", PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    )
    assert "Requires" not in (prefix / "lib/pkgconfig/cudaring.pc").read_text()
    program = prefix.parent / source.stem
    run(compiler, *options, source, *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib", "-o", program)
    return program


def test_meson_installs_everything_from_the_archive_with_no_nvcc(archive, tmp_path, address, spawn):
    if not machine.has_plugin():
        pytest.skip("needs GStreamer")
    prefix = tmp_path / "prefix"
    run("tar", "-xf", archive, cwd=tmp_path)
    meson_install(next(tmp_path.glob("cudaring-*")), prefix, f"-Dtoolkit={tmp_path}")

    files = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if not path.is_dir()}
    headers = {f"include/cudaring/{path.name}" for path in machine.ROOT.glob("lib/include/*/*")}
    assert files == headers | {
        "bin/cudaring",
        "lib/cmake/cudaring/cudaring-config-version.cmake",
        "lib/cmake/cudaring/cudaring-config.cmake",
        "lib/cudaring/libcudaring-gstreamer-commands.so",
        "lib/gstreamer-1.0/libgstcudaring.so",
        "lib/libcudaring.so",
        "lib/libcudaring.so.2",
        "lib/libcudaring.so.2.0.0",
        "lib/pkgconfig/cudaring.pc",
    }

    consumer = compile_against(prefix, "cc", machine.ROOT / "examples/consumer.c")
    line = f"videotestsrc num-buffers=5 ! cudaringsink address={address} wait-for-consumers=1"
    plugins = {"GST_PLUGIN_PATH": prefix / "lib/gstreamer-1.0", "GST_REGISTRY": tmp_path / "cache"}
    producer = spawn(["gst-launch-1.0", *line.split()], users_environment() | plugins)
    producer.wait_for("Setting pipeline to PLAYING")
    assert run(prefix / "bin/cudaring", "check", address).startswith("healthy")
    assert re.findall(r"frame (\d):", run(consumer, address)) == list("12345")
    producer.succeeds()

    assert "libgst" not in run("ldd", prefix / "bin/cudaring")
    serve = prefix / "bin/cudaring", "serve", "--check", "--dir", "/run/cameras", "door=clip.mp4"
    assert run(*serve, **plugins) == "/run/cameras/door\n"


def test_meson_installs_the_library_alone_from_a_git_url(repository, tmp_path, address):
    prefix = tmp_path / "prefix"
    run("git", "clone", repository.as_uri(), "source", cwd=tmp_path)
    meson_install(tmp_path / "source", prefix, "-Dgstreamer=disabled", "-Dcommand=false")
    program = compile_against(
        prefix, "c++", Path(__file__).with_name("installed.cpp"), "-std=c++20"
    )
    assert run(program, address) == "received 7\n"

    if not shutil.which("cmake"):
        pytest.skip("the rest needs cmake")
    moved = prefix.rename(tmp_path / "moved")
    run("cmake", "-S", Path(__file__).parent, "-B", "c++", cwd=tmp_path, CMAKE_PREFIX_PATH=moved)
    run("cmake", "--build", "c++", cwd=tmp_path)
    assert run(tmp_path / "c++/installed", address) == "received 7\n"

    (tmp_path / "CMakeLists.txt").write_text(C_PROJECT)
    run("cmake", "-S", ".", "-B", "c", cwd=tmp_path, CMAKE_PREFIX_PATH=moved)
    run("cmake", "--build", "c", cwd=tmp_path)


def pip(tmp_path, *words):
    """Builds with the tools that are here, and can see no GStreamer."""
    offline = "--no-index", "--no-build-isolation", "--no-cache-dir"
    settings = [f"--config-settings=setup-args={option}" for option in QUICK]
    hidden = dict.fromkeys(["PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR"], tmp_path)
    run(sys.executable, "-m", "pip", *words, *offline, *settings, **hidden)


def check_package(site, address):
    output = run(sys.executable, "-c", MOVE_FRAMES, address, PYTHONPATH=site)
    assert output.split() == [str(site / "cudaring/__init__.py"), str(4 * 4 * 3 * 7)]
    libraries = run("ldd", next(site.glob("cudaring/_native*.so")))
    assert not re.findall(r"lib(?:gst|glib|cuda)\S*", libraries)


def test_pip_installs_a_wheel_built_from_the_archive(archive, tmp_path, address):
    pip(tmp_path, "wheel", archive, "--wheel-dir", tmp_path)
    [wheel] = tmp_path.glob("cudaring-*.whl")
    with zipfile.ZipFile(wheel) as contents:
        names = set(contents.namelist())
    assert {"cudaring/py.typed", "cudaring/_native.pyi"} <= names
    assert all(re.match(r"cudaring(-.*\.dist-info)?/", name) for name in names)
    pip(tmp_path, "install", wheel, "--target", tmp_path / "site")
    check_package(tmp_path / "site", address)


def test_pip_installs_from_a_git_url_with_only_a_compiler_and_an_index(
    repository, tmp_path, address
):
    """In a fresh venv, which sees no library, no CUDA Toolkit and none of the project's tools."""
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    command = tmp_path / "venv/bin/pip"
    asks = [command, "index", "versions", "--retries=0", "--timeout=5", "nanobind"]
    if subprocess.run(asks, capture_output=True).returncode != 0:
        pytest.skip("pip cannot reach an index for its build tools")
    hidden = dict.fromkeys(["PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "CMAKE"], tmp_path)
    bare = hidden | {"PATH": os.defpath, "GIT_ALLOW_PROTOCOL": "file"}
    options = *QUICK, f"-Dtoolkit={tmp_path}", "--wrap-mode=nodownload"
    settings = [f"--config-settings=setup-args={option}" for option in options]
    url = f"git+{repository.as_uri()}"
    run(command, "install", url, "--target", tmp_path / "site", *settings, **bare)
    check_package(tmp_path / "site", address)


def test_tools_dev_run_finds_the_package_and_the_command():
    built.package()
    if machine.BUILD != machine.ROOT / "build/default":
        pytest.skip("another profile is under test")
    dev = machine.ROOT / "tools/dev"
    found = run(dev, "run", "python", "-c", "import cudaring; print(cudaring.__version__)")
    assert run(dev, "run", "cudaring", "--version") == f"cudaring {found}"
