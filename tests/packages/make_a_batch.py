"""With whichever cudaring is installed, makes a batch of another process's frames, on a GPU if
there is one. It needs nothing else but NumPy."""

import multiprocessing
import tempfile

import numpy as np

import cudaring

COLOUR = 200, 100, 50


def produce(address, done):
    with cudaring.Producer(address) as producer:
        while not done.wait(0.02):
            producer.publish(np.full((48, 64, 3), COLOUR, np.uint8))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        done = multiprocessing.Event()
        multiprocessing.Process(target=produce, args=(f"{folder}/ring", done), daemon=True).start()
        with cudaring.Batcher(folder, size=(32, 24), dtype="uint8", layout="NHWC") as cameras:
            batch = cameras.receive(30)
            pixels = np.from_dlpack(batch, device="cpu")
            assert pixels.shape == (1, 24, 32, 3) and (pixels == COLOUR).all()
            print(f"{cudaring.__file__} made a batch in {batch.memory} memory")
        done.set()
