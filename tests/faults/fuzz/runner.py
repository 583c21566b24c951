"""Builds a libFuzzer target with clang, ASan and UBSan, and runs it.

For a longer run, set CUDARING_FUZZ_RUNS. For another clang, set CUDARING_FUZZ_CXX.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pytest

from support.machine import ROOT

COMPILER = os.environ.get("CUDARING_FUZZ_CXX", "clang++")
FLAGS = [
    *["-std=c++20", "-O0", "-gline-tables-only", "-D_GLIBCXX_ASSERTIONS", '-DCUDARING_VERSION=""'],
    *["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"],
    *[f"-I{ROOT / folder}" for folder in ("lib/include", "lib", "tests", ".")],
]

#: What cudaring::Error and fail() need.
BASE = ["lib/base/common.cpp", "lib/base/fail.cpp"]


def _has_libfuzzer() -> bool:
    if not shutil.which(COMPILER):
        return False
    folder = subprocess.check_output([COMPILER, "-print-resource-dir"], text=True).strip()
    return any(Path(folder).rglob("libclang_rt.fuzzer*"))


def fuzz(
    folder: Path,
    sources: Sequence[str],
    seeds: Sequence[bytes],
    flags: Sequence[str] = (),
    runs: int = 10_000,
    find_leaks: bool = True,
) -> None:
    """Fails the test on a finding.

    `sources` are relative to the checkout, and `flags` are for both compiler and linker.
    """
    if not _has_libfuzzer():
        pytest.skip("needs clang++ with libFuzzer: Debian's `clang` and `libclang-rt-dev`")
    program, corpus = folder / "fuzzer", folder / "corpus"
    fmt = subprocess.check_output(["pkg-config", "--cflags", "fmt"], text=True).split()
    # The files are compiled as one, since their headers take most of the time.
    unit = folder / "all.cpp"
    unit.write_text("".join(f'#include "{name}"\n' for name in sorted(sources)))
    words = [*FLAGS, *fmt, "-DFMT_HEADER_ONLY", unit, *flags]
    subprocess.run([COMPILER, *words, "-o", program], cwd=ROOT, check=True)
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)

    runs = int(os.environ.get("CUDARING_FUZZ_RUNS", runs))
    # Before version 17, clang's ASan can collide with a recent kernel's random addresses.
    fixed = ["setarch", "-R"]
    can_fix = shutil.which("setarch") and subprocess.run([*fixed, "true"]).returncode == 0
    command = [program, "-seed=1", f"-runs={runs}", "-timeout=20", "-max_len=2048", corpus]
    result = subprocess.run(
        [*(fixed if can_fix else []), *command],
        cwd=folder,
        env=os.environ | {"ASAN_OPTIONS": f"detect_leaks={int(find_leaks)}"},
        stderr=subprocess.PIPE,
        errors="replace",
    )
    assert result.returncode == 0, f"The input is kept in {folder}.\n{result.stderr[-6000:]}"
    done = re.search(r"DONE +cov: .*", result.stderr)
    assert done
    print(done[0])
