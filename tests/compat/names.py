"""Lists a build's documented names and defaults, one short fact a line.

It looks at the plugin, the command and the Python package that the environment has. At a release:

    tools/dev run python3 tests/compat/names.py > tests/compat/released_names.txt
"""

import ctypes
import dataclasses
import inspect
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cudaring

HEADERS = Path(__file__).resolve().parents[2] / "lib/include/cudaring"

#: Only the package itself makes these, so their constructors are private.
MADE_BY_THE_PACKAGE = "Batch", "Frame", "Packet", "Plane", "Slot"

#: The camera takes these from its sinks, and gst-inspect-1.0 leaves such properties out.
FROM_THE_SINKS = "history", "max-bytes", "memory", "cuda-device-id", "permissions", "allow-lossless"

type Facts = Iterator[str]


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def element_facts(element: str) -> Facts:
    properties = output_of("gst-inspect-1.0", element).partition("Element Properties:")[2]
    for name, details in re.findall(r"^  ([\w-]+) *: .*\n((?:    .*\n)+)", properties, re.M):
        default = re.search(r"Default: *(?:\d+, )?(.*?) *$", details, re.M)
        if name != "name":
            yield f"{name} = {default[1].strip('"') or "''"}" if default else name
        yield from (f"{name} takes {nick}" for nick in re.findall(r"\(\d+\): (\S+)", details))
        fields = details.partition('"GstStructure"')[2]
        yield from (f"{name} has {field}" for field in re.findall(r"^ +(\w+): ", fields, re.M))
    yield from (f"signal {name}" for name in re.findall(r'^  "([\w-]+)"', properties, re.M))


def camera_defaults() -> Facts:
    # The plugin leads to the GStreamer that it was built with.
    gst = ctypes.CDLL(f"{os.environ['GST_PLUGIN_PATH'].split(':')[0]}/libgstcudaring.so")
    gst.gst_init(None, None)
    gst.gst_element_factory_make.restype = ctypes.c_void_p
    gst.gst_value_serialize.restype = ctypes.c_char_p
    camera = ctypes.c_void_p(gst.gst_element_factory_make(b"cudaringcamera", None))
    for name in FROM_THE_SINKS:
        value = (ctypes.c_uint64 * 3)()  # An empty GValue.
        gst.g_object_get_property(camera, name.encode(), value)
        yield f"cudaringcamera {name} = {gst.gst_value_serialize(value).decode()}"


def elements() -> Facts:
    # What the base classes add differs between GStreamer's versions, and is not ours to promise.
    inherited = {fact for base in ("filesink", "filesrc", "bin") for fact in element_facts(base)}
    features = re.findall(r"^cudaring: +(\w+):?(.*)", output_of("gst-inspect-1.0"), re.M)
    for name in {name for name, _ in features} | {"cudaipcsink", "cudaipcsrc"}:
        yield name
        if name.endswith(("sink", "src", "camera")):
            yield from (f"{name} {fact}" for fact in set(element_facts(name)) - inherited)
    yield from camera_defaults()


def parameters(name: str, function: Callable[..., object]) -> Facts:
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        if parameter.name != "self":
            yield f"{name}({parameter.name}{default})" + (f" at {place}" if positional else "")


def members(name: str, kind: type) -> Facts:
    for base in kind.__mro__[1:]:
        if base.__module__ in ("builtins", "cudaring") and base not in (object, BaseException):
            yield f"{name} is a {base.__name__}"
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    yield from (f"{name}.{field.name}" for field in fields if not field.name.startswith("_"))
    # What Python's own classes add differs between its versions.
    own = {key for base in kind.__mro__ if base.__module__ != "builtins" for key in vars(base)}
    for member in own:
        value = getattr(kind, member, None)
        is_method = inspect.isfunction(value) and value.__code__.co_filename.startswith(
            cudaring.__path__[0]
        )
        if member == "__init__" and name in MADE_BY_THE_PACKAGE:
            continue
        if not member.startswith("_") or (is_method and member.endswith("__")):
            yield f"{name}.{member}"
            if is_method:
                yield from parameters(f"{name}.{member}", value)


def python() -> Facts:
    for name in [*cudaring.__all__, "__version__"]:
        value = getattr(cudaring, name)
        yield name
        if inspect.isclass(value):
            yield from members(name, value)
        elif callable(value):
            yield from parameters(name, value)


def c() -> Facts:
    for header in HEADERS.glob("*.h"):
        yield from re.findall(r"\b(?:cudaring|CUDARING)_\w+(?<!_H)(?<!_)\b", header.read_text())


def flags() -> Facts:
    listing = output_of("cudaring", "--help").lower().partition("subcommands:")[2]
    for command in re.findall(r"^  (\w+) ", listing, re.M):
        usage = " ".join(output_of("cudaring", command, "--help").split())
        yield from (f"{command} {flag}" for flag in re.findall(r"--[a-z-]+", usage))
        defaults = re.findall(r"(--[a-z-]+)(?:(?!--).)*\(default (\S+)\)", usage)
        yield from (f"{command} {flag} = {default}" for flag, default in defaults)


def paths_in(value: object, path: str) -> Facts:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from paths_in(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from paths_in(item, f"{path}[]")
    else:
        yield f"{path} is a {'number' if type(value) in (int, float) else type(value).__name__}"


def reports() -> Facts:
    """The JSON fields and the metrics, of a ring of each kind with a consumer."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        cudaring.Producer(f"{folder}/frames", memory="host") as frames,
        cudaring.PacketProducer(f"{folder}/packets") as packets,
        cudaring.Consumer(f"{folder}/frames"),
    ):
        assert frames.wait_for_consumers(1, 60)
        frames.report_source("live", "an error")
        frames.publish(frames.acquire("NV12", 8, 8).planes[0])
        packets.publish(b"data")
        for command, *options in ["top", "--once", "--interval=0.01"], ["ls"]:
            report = output_of("cudaring", command, folder, "--json", "--timeout=30", *options)
            yield from paths_in(json.loads(report), f"{command} ")
        metrics = output_of("cudaring", "metrics", folder, "--timeout=30")
        yield from re.findall(r"^# TYPE (.*)", metrics, re.M)


if __name__ == "__main__":
    for surface in elements, python, c, flags, reports:
        for fact in sorted(set(surface())):
            print(f"{surface.__name__}: {fact}")
