"""The `batch` suite: from many rings to a model's tensor, against PyTorch and OpenCV."""
