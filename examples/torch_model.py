"""Classifies decoded video with a PyTorch model, straight from the decoder's GPU memory.

gst-launch-1.0 filesrc location=clip.h264 ! h264parse ! nvh264dec ! cudaconvert !
    'video/x-raw(memory:CUDAMemory),format=RGBP' ! cudaringsink address=/tmp/camera
python3 torch_model.py /tmp/camera
"""

import argparse
import sys

import torch
from torchvision.models import ResNet18_Weights, resnet18

import cudaring


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("address")
    parser.add_argument("--every-frame", action="store_true", help="pace the producer, not skip")
    parser.add_argument("--untrained", action="store_true", help="download no weights")
    options = parser.parse_args()

    weights = ResNet18_Weights.DEFAULT
    model = resnet18(weights=None if options.untrained else weights).eval()
    preprocess = weights.transforms()

    with (
        cudaring.Consumer(
            options.address,
            delivery="lossless" if options.every_frame else "latest",
            connection_timeout=None,
        ) as ring,
        torch.no_grad(),
    ):
        for frame in ring:
            if frame.format != "RGBP":
                sys.exit(f"The frames are {frame.format}. Have the producer convert them to RGBP")
            image = torch.from_dlpack(frame)  # uint8 (3, H, W): the producer's memory, read-only
            if next(model.parameters()).device != image.device:
                model.to(image.device)
            score, index = model(preprocess(image)[None]).softmax(1)[0].max(0)
            label = weights.meta["categories"][int(index)]
            print(f"frame {frame.sequence} on {image.device}: {label} ({float(score):.0%})")


if __name__ == "__main__":
    try:
        main()
    except cudaring.Error as error:
        sys.exit(str(error))
