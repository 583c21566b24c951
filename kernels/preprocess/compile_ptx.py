"""Compiles a kernel to PTX with NVRTC from NVIDIA's wheel, and writes that as a C array.

Usage: compile_ptx.py SOURCE HEADER ARRAY_NAME. It lets pip build with no CUDA Toolkit.
"""

import ctypes
import importlib
import sys
from pathlib import Path

#: The oldest GPUs that can share virtual memory. The driver compiles the PTX for any later one.
ARCHITECTURE = "compute_60"


def load_nvrtc() -> ctypes.CDLL:
    folder = Path(next(iter(importlib.import_module("nvidia.cuda_nvrtc").__path__)), "lib")
    # NVRTC opens this one by its bare name, which works once it is loaded.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(next(folder.glob("libnvrtc.so.*"))))


def compile_to_ptx(source: Path) -> bytes:
    nvrtc = load_nvrtc()
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), bytes(source), 0, None, None
    )

    def read(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.raw

    options = ["--std=c++17", "--device-as-default-execution-space"]
    options += [f"--gpu-architecture={ARCHITECTURE}", f"--include-path={source.parent}"]
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    if nvrtc.nvrtcCompileProgram(program, len(options), words) != 0:
        sys.exit(read("ProgramLog").decode())
    return read("PTX")


if __name__ == "__main__":
    source, header, name = sys.argv[1:]
    text = "".join(f"\\{byte:o}" for byte in compile_to_ptx(Path(source)))
    Path(header).write_text(f'static const char {name}[] = "{text}";\n')
