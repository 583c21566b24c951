"""That the embedded kernels suit the drivers and GPUs that the manual promises."""

import re
import shutil
import subprocess
import sys

import pytest

from support import built, machine

pytestmark = [
    pytest.mark.toolchain,
    pytest.mark.parametrize("kernel", ["overlay", "pattern", "preprocess"]),
]


def images_of(kernel):
    return images_in(built.program(f"kernels/{kernel}/{kernel}_code.h"))


def images_in(header):
    return {
        name: bytes(int(octal, 8) for octal in text.split("\\")[1:])
        for name, text in re.findall(r'_code_(\w+)\[\] = "(.*)";', header.read_text())
    }


def test_a_driver_for_cuda_12_0_can_load_them_from_pascal_on(kernel):
    images = images_of(kernel)
    assert re.search(rb"^\.version 8\.0\n\.target sm_60$", images.pop("ptx"), re.MULTILINE)
    assert list(images) == ["sm60", "sm70", "sm80", "sm90"]
    for name, code in images.items():
        # The ELF header's version is the compiler's, and its flags start with the architecture.
        assert (code[:4], code[20], code[48]) == (b"\x7fELF", 120, int(name[2:]))


def test_a_build_with_no_machine_code_has_the_same_ptx(kernel, tmp_path):
    python, folder = (sys.executable, "-B"), machine.ROOT / "kernels"
    _, nvrtc, _ = subprocess.check_output([*python, folder / "find_cuda.py"]).splitlines()
    source, header = folder / kernel / f"{kernel}.cu", tmp_path / f"{kernel}_code.h"
    subprocess.run([*python, folder / "compile_kernel.py", nvrtc, source, header, "--ptx-only"])
    assert images_in(header) == {"ptx": images_of(kernel)["ptx"]}


def test_they_compile_for_a_gpu_that_is_newer_than_their_compiler(kernel, tmp_path):
    if not shutil.which("ptxas"):
        pytest.skip("needs ptxas")
    listing = subprocess.run(["ptxas", "--help"], capture_output=True, text=True).stdout
    newest = max(map(int, re.findall(r"'sm_(\d+)'", listing)))
    (tmp_path / "code.ptx").write_bytes(images_of(kernel)["ptx"].rstrip(b"\0"))
    subprocess.run(["ptxas", f"-arch=sm_{newest}", "code.ptx"], cwd=tmp_path, check=True)
