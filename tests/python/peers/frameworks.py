"""The little that the peers ask of NumPy, PyTorch and CuPy, in one form."""

import contextlib

import numpy as np

HEIGHT, WIDTH = 270, 484  # On a GPU, its rows are padded.

_CYCLES_A_MS = 1_800_000


def first_picture():
    """Frame `n` is this plus `n`, in every byte."""
    return (np.arange(HEIGHT * WIDTH * 3) % 251).astype(np.uint8).reshape(HEIGHT, WIDTH, 3)


class Numpy:
    memory = "host"
    from_dlpack = staticmethod(np.from_dlpack)
    upload = download = copy = staticmethod(np.array)

    def new_stream(self):
        return contextlib.nullcontext()

    def keep_busy(self, ms):
        """Host memory has no streams."""


class Torch:
    def __init__(self):
        import torch

        self.torch = torch
        self.memory = "cuda"
        self.from_dlpack = torch.from_dlpack

    def upload(self, array):
        return self.torch.from_numpy(array).cuda()

    def download(self, tensor):
        self.torch.cuda.synchronize()
        return tensor.cpu().numpy()

    def copy(self, tensor):
        return tensor.clone(memory_format=self.torch.contiguous_format)

    def new_stream(self):
        self.torch.cuda.synchronize()
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def keep_busy(self, ms):
        self.torch.cuda._sleep(ms * _CYCLES_A_MS)


class Cupy:
    def __init__(self):
        import cupy

        self.cupy = cupy
        self.memory = "cuda"
        self.from_dlpack = cupy.from_dlpack
        self.upload = cupy.asarray
        self.spin = cupy.RawKernel(
            """extern "C" __global__ void spin(long long cycles) {
                 for (const long long start = clock64(); clock64() - start < cycles;) {}
               }""",
            "spin",
        )

    def download(self, array):
        self.cupy.cuda.runtime.deviceSynchronize()
        return array.get()

    def copy(self, array):
        return array.copy()

    def new_stream(self):
        self.cupy.cuda.runtime.deviceSynchronize()
        return self.cupy.cuda.Stream(non_blocking=True)

    def keep_busy(self, ms):
        self.spin((1,), (1,), (np.int64(ms * _CYCLES_A_MS),))


BY_NAME = {"numpy": Numpy, "torch": Torch, "cupy": Cupy}
