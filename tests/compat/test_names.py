"""Every released property, signal, Python name, flag and JSON field is there, with its default.

Each function describes one surface of a build as a set of short facts. The release's facts have to
be among the current ones.
"""

import re
import sys
from pathlib import Path

import pytest

from compat import builds
from support import built

ELEMENTS = [
    name + end for name in ("cudaring", "cudaipc", "cudaringtest") for end in ("sink", "src")
]

#: Defaults that are written otherwise, and do the same in every call that the release took.
RESPELLED = {"Producer.publish(metadata = b'')": "Producer.publish(metadata = None)"}


def element_facts(build, element):
    text = builds.text_from("gst-inspect-1.0", element, env=build.environment())
    pads, _, rest = text.partition("Element Properties:")
    properties, _, signals = rest.partition("Element Signals:")
    for media, formats in re.findall(r"(video/x-raw\S*)\n +format: (.*)", pads):
        yield from (f"takes {media} {name}" for name in re.findall(r"\)(\w+)", formats))
    for name, details in re.findall(r"^  ([\w-]+) *: .*\n((?:    .*\n)+)", properties, re.M):
        if name not in ("name", "parent"):
            # What follows " - " describes a value of an enumeration, and may be reworded.
            lines = (
                re.sub(r"^(\(\d+\): \S+) +- .*", r"\1", line.strip())
                for line in details.splitlines()
            )
            yield from (f"{name}: {line}" for line in lines)
    yield from (" ".join(signal.split()) for signal in re.findall(r'"[^;]+;', signals))


def elements(build, _address):
    return {f"{element} {fact}" for element in ELEMENTS for fact in element_facts(build, element)}


def python(build, _address):
    script = Path(__file__).with_name("python_names.py")
    return set(builds.json_from(sys.executable, script, env=build.environment()))


def flags(build, _address):
    facts = set()
    for words in [], ["top"], ["check"], ["doctor"]:
        usage = " ".join(builds.text_from(build.command, *words, "--help").split())
        facts |= set(re.findall(r"--[a-z-]+", usage))
        defaults = re.findall(r"(--[a-z-]+)(?:(?!--).)*\(default (\S+)\)", usage, re.S)
        facts |= {f"{flag} is {default}" for flag, default in defaults}
    return facts


def paths_in(value, path=""):
    if isinstance(value, dict):
        return {fact for key, item in value.items() for fact in paths_in(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {fact for item in value for fact in paths_in(item, f"{path}[]")}
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def json_fields(build, address):
    cudaring = built.package()
    with cudaring.Producer(address, memory="host") as producer, cudaring.Consumer(address):
        assert producer.wait_for_consumers(1, 60)
        producer.publish(producer.acquire("NV12", 8, 8).planes[0])
        options = "--once", "--json", "--interval", "0.01", "--timeout=30"
        return paths_in(builds.json_from(build.command, "top", address, *options, env=None))


@pytest.mark.parametrize(
    ("surface", "sample"),
    [
        (elements, "cudaipcsrc max-held: Unsigned Integer. Range: 1 - 4096 Default: 4"),
        (elements, "cudaringsrc delivery: (2): lossless"),
        (python, "Consumer.__init__(buffer_size = 3)"),
        (flags, "--timeout is 2"),
        (json_fields, ".rings[].consumers[].lag: number"),
    ],
)
def test_nothing_released_is_gone_or_changed(release, address, surface, sample):
    released = {RESPELLED.get(fact, fact) for fact in surface(release, address)}
    assert sample in released  # So that reading nothing does not pass.
    assert released - surface(builds.CURRENT, address) == set()
