"""Turns the cameras of a folder into a model's input: batches.py FOLDER COUNT"""

import itertools
import sys

import cudaring

folder, count = sys.argv[1], int(sys.argv[2])

with cudaring.Batcher(folder, size=(640, 640), dtype="float16") as cameras:
    for number, batch in enumerate(itertools.islice(cameras, count), 1):
        # Here, model(torch.from_dlpack(batch)) would run.
        if number % 25 == 0:
            print(f"batch {number}: {batch.shape} in {batch.memory} memory, of", *batch.addresses)
