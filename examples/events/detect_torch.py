"""Publishes what a PyTorch model finds in each camera: detect_torch.py FOLDER [MODEL LABELS]

MODEL is a TorchScript file. It takes RGB pictures of (N, 3, 640, 640), from 0 to 1, and gives
(N, K, 6): x1, y1, x2, y2, confidence and class. LABELS has a line for each class.
"""

import sys
from pathlib import Path

import torch

import cudaring


def find_red(pictures: torch.Tensor) -> torch.Tensor:
    """Stands in for a model that needs weights. It gives one box around all that is red."""
    red = (pictures[:, 0] > 0.6) & (pictures[:, 1:].amax(1) < 0.4)
    spans = torch.stack([red.any(1), red.any(2)], 1).float()  # The columns and rows that have any.
    start, end = spans.argmax(2), spans.shape[2] - spans.flip(2).argmax(2)
    confidence = spans[:, 0].amax(1, keepdim=True)
    return torch.cat([start, end, confidence, torch.zeros_like(confidence)], 1)[:, None]


folder, *files = sys.argv[1:]
on_gpu = torch.cuda.is_available()
model = torch.jit.load(files[0], "cuda" if on_gpu else "cpu").eval() if files else find_red
names = Path(files[1]).read_text("utf-8-sig").splitlines() if files else ["red"]
torch.set_grad_enabled(False)

cameras = cudaring.Batcher(folder, size=(640, 640), device=0 if on_gpu else "cpu")
with cameras, cudaring.RegionProducer("objects") as found:
    for batch in cameras:
        rows = model(torch.from_dlpack(batch))
        found.publish(batch, batch.to_regions(rows, labels=names, min_confidence=0.5))
