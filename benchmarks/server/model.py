"""What a model does with a batch before its own work, on a GPU or without one."""

from typing import Any

import numpy as np

import cudaring
from benchmarks.batch.timing import SIZE


def batcher(rings: Any, gpu: bool, **options: Any) -> cudaring.Batcher:
    device, dtype = (0, "float16") if gpu else ("cpu", "float32")
    return cudaring.Batcher(rings, SIZE, fit="stretch", dtype=dtype, device=device, **options)


def load_libraries() -> None:
    """It takes seconds, and some of the GPU's memory."""
    import torch

    torch.zeros(1).cuda()


def finished_tensor(batch: cudaring.Batch, gpu: bool) -> Any:
    if not gpu:
        return np.from_dlpack(batch)
    import torch

    tensor = torch.from_dlpack(batch)
    torch.cuda.synchronize()
    return tensor
