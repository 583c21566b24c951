"""The fallback to host memory on a machine whose NVIDIA GPU cannot be used.

Each test runs in a mount namespace with a /dev of its own, so a real GPU is unusable there too.
"""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from support import built, machine
from support import launch as gst
from support.processes import Process

Run = Callable[..., str]

NAMESPACE = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]

#: Leaves no trace of any GPU.
HIDE = """
    mkdir dev
    mount -t tmpfs tmpfs dev
    for name in null zero urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
    ln -s /proc/self/fd/2 dev/stderr
    mount --rbind dev /dev
    for place in /proc/driver /sys/bus; do [ ! -d $place ] || mount -t tmpfs tmpfs $place; done
"""

WARNING = "Sharing frames in host memory, although this machine has an NVIDIA GPU: "

#: As after a boot: the module is loaded, and no program has used CUDA yet.
NO_UVM = "touch /dev/nvidiactl"


def pci_device(vendor: str, kind: str) -> str:
    place = "/sys/bus/pci/devices/0000:01:00.0"
    return f"mkdir -p {place}; echo {vendor} >{place}/vendor; echo {kind} >{place}/class"


@pytest.fixture
def run(spawn: Callable[..., Process], folder: Path) -> Run:
    """Runs a command as the systemd unit would, once `setup` has prepared the machine."""
    if machine.sanitizer() or subprocess.run([*NAMESPACE, HIDE], cwd=folder).returncode != 0:
        pytest.skip("needs a mount namespace, and no sanitizer")
    (folder / "dev").rmdir()

    def start(setup: str, words: list[str], **variables: str) -> str:
        drop = "setpriv --no-new-privs --bounding-set=-all"
        script = f'cd {folder}\n{HIDE}\n{setup}\nexec {drop} "$@"'
        env = built.python_environment() | built.own_registry(folder)
        env.pop("CUDA_VISIBLE_DEVICES", None)
        child = spawn([*NAMESPACE, script, "sh", *words], env | variables)
        child.wait()
        return child.output

    return start


def producer(options: str = "") -> list[str]:
    """It publishes to a consumer, which gives the producer's thread the time to report."""
    source = f"""if True:
        import cudaring
        with cudaring.Producer("ring", {options}) as ring, cudaring.Consumer("ring"):
            ring.wait_for_consumers()
            print("memory:", ring.memory)
    """
    return [sys.executable, "-c", source]


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        (NO_UVM, "/dev/nvidia-uvm is missing, and NoNewPrivileges keeps CUDA from making it"),
        (f"{NO_UVM}; chmod 0 /dev/nvidiactl", "cannot open /dev/nvidiactl: Permission denied"),
        (pci_device("0x10de", "0x030200"), "kernel module is not loaded"),
    ],
    ids=["after a boot", "forbidden", "no driver"],
)
def test_a_producer_warns_and_names_the_cause(run: Run, setup: str, cause: str) -> None:
    output = run(setup, producer())
    assert "memory: host" in output and output.count(WARNING) == 1 and cause in output


@pytest.mark.parametrize(
    ("setup", "options", "variables"),
    [
        (pci_device("0x8086", "0x030000"), "", {}),
        (pci_device("0x10de", "0x020000"), "", {}),
        (NO_UVM, "memory='host'", {}),
        (NO_UVM, "", {"CUDA_VISIBLE_DEVICES": ""}),
    ],
    ids=["another vendor's GPU", "a network card", "host memory is chosen", "the GPU is hidden"],
)
def test_host_memory_is_otherwise_no_cause_for_a_warning(
    run: Run, setup: str, options: str, variables: dict[str, str]
) -> None:
    assert run(setup, producer(options), **variables) == "memory: host"


def test_a_c_program_gets_the_warning_on_standard_error(run: Run) -> None:
    source = f"""if True:
        import ctypes
        library = ctypes.CDLL("{machine.BUILD}/lib/libcudaring.so")
        producer = ctypes.c_void_p()
        assert library.cudaring_producer_create(b"ring", None, ctypes.byref(producer)) == 0
        library.cudaring_producer_destroy(producer)
    """
    assert run(NO_UVM, [sys.executable, "-c", source]).startswith(f"cudaring: {WARNING}")


def test_the_sink_posts_a_warning(run: Run) -> None:
    built.program("gst/libgstcudaring.so")
    output = run(NO_UVM, gst.command("videotestsrc num-buffers=1 ! cudaringsink address=ring"))
    assert (
        re.search(f"^WARNING: .*{WARNING}.*NoNewPrivileges", output, re.M) and "Got EOS" in output
    )


def test_doctor_names_the_cause(run: Run) -> None:
    program = built.program("command/cudaring")
    output = run(NO_UVM, ["env", "PATH=", program, "doctor"])
    assert re.search("PROBLEM +(driver|GPU) .*\n +Remedy: /dev/nvidia-uvm is missing", output)
