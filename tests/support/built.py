"""The optional parts of the build. Asking for one that was left out skips the test."""

import importlib
import os
import shutil
import sys

import pytest

from support import machine

_PYTHON = machine.BUILD / "bindings/python"


def package():
    """The cudaring package."""
    if not any(_PYTHON.glob("cudaring/_native*.so")):
        pytest.skip("the Python package is not in this build", allow_module_level=True)
    if str(_PYTHON) not in sys.path:
        sys.path.insert(0, str(_PYTHON))
    return importlib.import_module("cudaring")


def python_environment(**probes):
    """For a child that imports the package."""
    package()
    path = os.pathsep.join(filter(None, [str(_PYTHON), os.environ.get("PYTHONPATH")]))
    return machine.environment(**probes) | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}


def program(path):
    if not (machine.BUILD / path).exists():
        pytest.skip(f"{path} is not in this build")
    return machine.BUILD / path


def own_registry(folder):
    """For a child whose environment would make GStreamer rewrite the registry that tests share."""
    if os.path.exists(shared := os.environ.get("GST_REGISTRY", "")):
        shutil.copy(shared, folder / "registry")
    return {"GST_REGISTRY": folder / "registry"}


def no_gpu(folder):
    """Its registry may go on listing nvcodec's elements, as after a driver is removed."""
    return own_registry(folder) | {"CUDA_VISIBLE_DEVICES": ""}
