"""Downloads DETR, a pretrained detector, for detect_onnx.py: export_detr.py MODEL.onnx LABELS.txt

It needs `pip install torch transformers timm onnx`.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForObjectDetection

SIZE = 640


class Detector(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """DETR, from pixels between 0 and 1 to rows of x1, y1, x2, y2, confidence and class."""

    def __init__(self) -> None:
        super().__init__()
        self.detr = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        output = self.detr((pictures - mean) / std)
        confidence, label = output.logits.softmax(-1)[..., :-1].max(-1, keepdim=True)
        centre, size = (output.pred_boxes * SIZE).split(2, -1)
        return torch.cat([centre - size / 2, centre + size / 2, confidence, label.float()], -1)


model, labels = sys.argv[1:]
detector = Detector().eval()
torch.onnx.export(
    detector,
    (torch.zeros(2, 3, SIZE, SIZE),),
    model,
    input_names=["pictures"],
    dynamic_axes={"pictures": {0: "batch"}},
    dynamo=False,
)
names = detector.detr.config.id2label
Path(labels).write_text("".join(f"{names[number]}\n" for number in range(len(names))))
