"""A second stage: crops each region out of the very frame in which it was found."""

import sys

import numpy

import cudaring

with cudaring.Consumer(sys.argv[1], connection_timeout=None) as found:
    for frame in found:
        if frame.regions:
            crops = cudaring.to_tensor(frame, (32, 32), fit="stretch", regions=[frame.regions])
            # A classifier would take torch.from_dlpack(crops), and keep them on the GPU.
            brightness = numpy.from_dlpack(crops, device="cpu").mean()
            sys.stdout.write(f"cropper: frame {frame.origin[1]} has brightness {brightness:.2f}\n")
            sys.stdout.flush()
