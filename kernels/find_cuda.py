"""Finds the two parts of CUDA that the build needs, in NVIDIA's wheels, in this Python's conda
environment, or in a CUDA Toolkit.

Usage: find_cuda.py [TOOLKIT]. It prints cuda.h's folder, NVRTC's library and NVRTC's major version.
"""

import sys
from pathlib import Path

from compile_kernel import Compiler

ADVICE = (
    "Run `pip install nvidia-cuda-nvrtc-cu12==12.0.140 nvidia-cuda-runtime-cu12`, or install "
    "conda-forge's cuda-nvrtc and cuda-cudart-dev, or the CUDA Toolkit 12 or later."
)


def find(roots: list[Path], *patterns: str) -> list[Path]:
    found = [path for root in roots for pattern in patterns for path in sorted(root.glob(pattern))]
    if not found:
        sys.exit(f"There is no {Path(patterns[0]).name}. {ADVICE}")
    return found


def main() -> None:
    wheels = [folder for entry in sys.path for folder in Path(entry).glob("nvidia/cu*")]
    roots = [*wheels, Path(sys.prefix), *map(Path, sys.argv[1:])]
    header = find(roots, "include/cuda.h", "targets/*/include/cuda.h")[0]
    # The older the compiler, the more drivers and GPUs can load its code.
    libraries = find(roots, "lib*/libnvrtc.so.1[2-9]", "lib/*-linux-gnu/libnvrtc.so.1[2-9]")
    library = min((path.resolve() for path in libraries), key=lambda path: Compiler(path).version())
    print(header.parent, library, Compiler(library).version()[0], sep="\n")


if __name__ == "__main__":
    main()
