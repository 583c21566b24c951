"""Keeps cores or the GPU busy, as the other work on a real host would."""

import contextlib
import importlib.util
import subprocess
import sys
from collections.abc import Iterator

# It stops as its input closes, and so even if the benchmark is killed.
SPIN = "import select\nwhile not select.select([0], [], [], 0)[0]: sum(range(10_000))"

MODEL = """
import select, torch, torchvision
model = torchvision.models.resnet50().half().cuda().eval()
batch = torch.zeros(32, 3, 224, 224, dtype=torch.half, device="cuda")
with torch.inference_mode():
    model(batch).cpu()
    print("running", flush=True)
    while not select.select([0], [], [], 0)[0]:
        model(batch)
"""


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    command = [sys.executable, "-c", SPIN]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            for _ in range(count)
        ]


def can_run_model() -> bool:
    return importlib.util.find_spec("torchvision") is not None


@contextlib.contextmanager
def busy_model() -> Iterator[None]:
    """A ResNet-50 that runs flat out, in a process of its own."""
    command = [sys.executable, "-c", MODEL]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if not process.stdout.readline():
            raise OSError("the model did not start")
        yield
