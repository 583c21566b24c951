"""Publishes what an ONNX model finds in each camera: detect_onnx.py FOLDER MODEL LABELS

MODEL takes RGB pictures of (N, 3, 640, 640), from 0 to 1, and gives (N, K, 6): x1, y1, x2, y2,
confidence and class. LABELS has a line for each class. export_detr.py makes such a pair.
"""

import sys
from pathlib import Path

import numpy
import onnxruntime

import cudaring

folder, model, labels = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=onnxruntime.get_available_providers())
names = Path(labels).read_text("utf-8-sig").splitlines()

# Fit the pictures as the model was trained. DETR misplaces its boxes within a letterbox.
cameras = cudaring.Batcher(folder, size=(640, 640), fit="stretch")
with cameras, cudaring.RegionProducer("objects") as found:
    for batch in cameras:
        pictures = numpy.from_dlpack(batch, device="cpu")  # Every provider takes host memory.
        rows = session.run(None, {session.get_inputs()[0].name: pictures})[0]
        found.publish(batch, batch.to_regions(rows, labels=names, min_confidence=0.5))
