"""Compiles a kernel with NVRTC, into a header that defines a cuda::KernelCode.

Usage: compile_kernel.py LIBNVRTC SOURCE HEADER [--ptx-only]. The code is named after the header.
"""

import ctypes
import sys
from pathlib import Path

#: Pascal, the first to share virtual memory, to Hopper. Machine code loads at once, in any driver
#: of NVRTC's major version. For a later GPU, the driver compiles the PTX.
GENERATIONS = range(6, 10)


class Compiler:
    def __init__(self, library: Path) -> None:
        # NVRTC opens this one by its bare name, which works once it is loaded.
        ctypes.CDLL(str(next(library.parent.glob("libnvrtc-builtins.so.*"))))
        self._nvrtc = ctypes.CDLL(str(library))

    def version(self) -> tuple[int, int]:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value

    def architectures(self) -> list[int]:
        """The first of each generation, as in 70. The rest of a generation runs its code too."""
        count = ctypes.c_int()
        self._nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        supported = (ctypes.c_int * count.value)()
        self._nvrtc.nvrtcGetSupportedArchs(supported)
        firsts = {number // 10: number for number in sorted(supported, reverse=True)}
        return [firsts[generation] for generation in GENERATIONS if generation in firsts]

    def compile(self, source: Path, target: str) -> tuple[bytes, bytes]:
        """Gives the machine code and the PTX. For a target such as compute_70, only the PTX."""
        program = ctypes.c_void_p()
        self._nvrtc.nvrtcCreateProgram(
            ctypes.byref(program), source.read_bytes(), bytes(source), 0, None, None
        )
        options = ["--std=c++17", "--device-as-default-execution-space"]
        options += [f"--gpu-architecture={target}", f"--include-path={source.parent}"]
        words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
        if self._nvrtc.nvrtcCompileProgram(program, len(options), words) != 0:
            sys.exit(self._read(program, "ProgramLog").decode())
        return self._read(program, "CUBIN"), self._read(program, "PTX")

    def _read(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(self._nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(self._nvrtc, f"nvrtcGet{what}")(program, data)
        return data.raw


def array(name: str, data: bytes) -> str:
    text = "".join(f"\\{byte:o}" for byte in data)
    return f'alignas(16) constexpr char {name}[] = "{text}";'


def header_for(compiler: Compiler, source: Path, name: str, ptx_only: bool) -> str:
    numbers = compiler.architectures()
    compiled = {} if ptx_only else {n: compiler.compile(source, f"sm_{n}") for n in numbers}
    _, ptx = compiled.get(min(numbers)) or compiler.compile(source, f"compute_{min(numbers)}")
    images = ", ".join(f"{{{number}, {name}_sm{number}}}" for number in compiled)
    major, minor = compiler.version()
    members = f'{name}_images, {name}_ptx, "{major}.{minor}"'
    lines = [
        "#include <array>",
        *(array(f"{name}_sm{number}", code) for number, (code, _) in compiled.items()),
        array(f"{name}_ptx", ptx),
        f"constexpr std::array<cudaring::cuda::MachineCode, {len(compiled)}> {name}_images{{{{",
        f"{images}}}}};",
        f"constexpr cudaring::cuda::KernelCode {name}{{{members}}};",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    library, source, header = map(Path, sys.argv[1:4])
    ptx_only = "--ptx-only" in sys.argv[4:]
    header.write_text(header_for(Compiler(library), source, header.stem, ptx_only))
