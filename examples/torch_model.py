"""Two PyTorch models on many cameras, straight from the decoders' NV12 in GPU memory.

A detector looks at one batch of all the cameras, and a classifier at crops of what it finds.

for name in door yard; do
    gst-launch-1.0 filesrc location=$name.h264 ! h264parse ! nvh264dec ! \\
        cudaringsink address=/tmp/cameras/$name &
done
python3 torch_model.py /tmp/cameras
"""

import argparse
import itertools
import logging
import sys

import torch
from torchvision.models import ResNet18_Weights, resnet18
from torchvision.models.detection import (
    SSDLite320_MobileNet_V3_Large_Weights,
    ssdlite320_mobilenet_v3_large,
)

import cudaring

DETECTOR = SSDLite320_MobileNet_V3_Large_Weights.DEFAULT
CLASSIFIER = ResNet18_Weights.DEFAULT
MOST_OBJECTS = 4


def detect(
    model: torch.nn.Module, batch: cudaring.Batch, threshold: float
) -> list[list[cudaring.Region]]:
    """The objects in each row's frame, in that frame's own pixels."""
    regions = []
    for row, found in enumerate(model(torch.from_dlpack(batch))):
        boxes = batch.to_source(row, found["boxes"]).tolist()
        objects = zip(boxes, found["labels"].tolist(), found["scores"].tolist(), strict=True)
        regions.append(
            [
                cudaring.Region(DETECTOR.meta["categories"][label], x1, y1, x2 - x1, y2 - y1, score)
                for (x1, y1, x2, y2), label, score in objects
                if score >= threshold
                and x2 > x1
                and y2 > y1  # A box in the border maps to nothing.
            ][:MOST_OBJECTS]
        )
    return regions


def classify(
    model: torch.nn.Module, batch: cudaring.Batch, regions: list[list[cudaring.Region]]
) -> None:
    """The crops come from the frames at their full size, and not from the detector's tensor."""
    wanted = CLASSIFIER.transforms()
    crops = cudaring.to_tensor(
        batch.frames,
        (224, 224),
        regions=regions,
        fit="crop",
        interpolation="antialias",
        mean=wanted.mean,
        std=wanted.std,
    )
    classes = model(torch.from_dlpack(crops).to(next(model.parameters()).device)).argmax(1).tolist()
    for address, frame, region, index in zip(
        crops.addresses, crops.frames, itertools.chain(*regions), classes, strict=True
    ):
        place = f"{region.width:.0f}x{region.height:.0f} at {region.x:.0f},{region.y:.0f}"
        kind = CLASSIFIER.meta["categories"][index]
        print(f"{address} frame {frame.sequence}: {region.label}, {place}: {kind}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", help="where the cameras' rings are")
    parser.add_argument("--threshold", type=float, default=0.5, help="the least score of an object")
    parser.add_argument("--batches", type=int, help="stop after so many")
    parser.add_argument("--untrained", action="store_true", help="download no weights")
    options = parser.parse_args()
    logging.basicConfig()  # A camera's troubles are warnings.

    device = "cuda" if torch.cuda.is_available() else "cpu"
    detector = ssdlite320_mobilenet_v3_large(
        weights=None if options.untrained else DETECTOR, weights_backbone=None
    )
    classifier = resnet18(weights=None if options.untrained else CLASSIFIER)
    for model in detector, classifier:
        model.eval().to(device)

    with (
        cudaring.Batcher(
            options.folder, size=(320, 320), device=0 if device == "cuda" else "cpu"
        ) as cameras,
        torch.inference_mode(),
    ):
        for batch in itertools.islice(cameras, options.batches):
            print(f"a batch of {len(batch)} in {batch.memory} memory")
            regions = detect(detector, batch, options.threshold)
            if any(regions):
                classify(classifier, batch, regions)


if __name__ == "__main__":
    try:
        main()
    except cudaring.Error as error:
        sys.exit(str(error))
