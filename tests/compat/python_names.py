"""Prints a JSON list of the cudaring package's public names, with parameters and defaults."""

import dataclasses
import inspect
import json

import cudaring


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({parameter.name}{default})" + (f" at {place}" if positional else "")


def members(name, kind):
    for base in kind.__mro__[1:]:
        if not base.__module__.startswith("cudaring._"):
            yield f"{name} is a {base.__name__}"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    for member, value in inspect.getmembers(kind):
        is_method = inspect.isfunction(value)
        if not member.startswith("_") or (is_method and member.endswith("__")):
            yield f"{name}.{member}"
            # Only the package itself makes frames, planes and slots.
            if is_method and (member != "__init__" or name not in ("Frame", "Plane", "Slot")):
                yield from parameters(f"{name}.{member}", value)


def facts():
    for name in [*cudaring.__all__, "__version__"]:
        value = getattr(cudaring, name)
        yield name
        if inspect.isclass(value):
            yield from members(name, value)
        elif callable(value):
            yield from parameters(name, value)


print(json.dumps(list(facts())))
