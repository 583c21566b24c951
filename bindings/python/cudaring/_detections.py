"""Gathers a model's detections in host memory, from lists or from any framework's arrays."""

import itertools
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cudaring._errors import InvalidArgumentError
from cudaring._streams import framework_of

_COLUMNS = "(x1, y1, x2, y2, confidence, class[, track])"
_LISTS = list, tuple


def check_labels(labels: object) -> None:
    if getattr(labels, "ndim", 1) != 1:
        raise TypeError("labels has to be a list or a dict, and not a table")
    if isinstance(labels, str | type) or not hasattr(labels, "__getitem__"):
        raise TypeError(f"labels has to be a list or a dict, not {type(labels).__name__}")
    if isinstance(labels, Mapping) and isinstance(next(iter(labels), 0), str):
        raise TypeError("The keys of labels have to be class numbers, not strings")


def gather(rows: Any) -> tuple[bytes, int, list[tuple[int, int]]]:
    """All the detections as floats or doubles, the size of one, and the _shape_of() each row.

    `rows` is one array of (N, K, columns), or has an array, a list or None for each row.
    """
    if (shape := getattr(rows, "shape", None)) is not None:
        shape = tuple(shape)
        if len(shape) != 3 and 0 not in shape:
            raise InvalidArgumentError(
                f"The detections have the shape {shape}. Give (N, K, 6 or 7), for K detections "
                f"of {_COLUMNS} in each of the batch's N rows"
            )
        return *_download([rows]), [shape[1:] if len(shape) == 3 else (0, 0)] * shape[0]

    tables = list(rows)
    if len(set(map(type, tables))) == 1 and isinstance(getattr(tables[0], "shape", None), tuple):
        shapes = [table.shape for table in tables]
        if set(map(len, shapes)) == {2} and len({columns for _, columns in shapes}) == 1:
            return *_download(tables), shapes
    return _gather_unlike([() if table is None else _plain(table) for table in tables])


def _plain(table: Any) -> Any:
    """Makes a plain NumPy array of a subclass, such as a matrix. What is masked becomes NaN."""
    if not (numpy := framework_of(table, "numpy", "ndarray")):
        return table
    if framework_of(table, "numpy.ma", "MaskedArray"):
        table = table.astype(numpy.float64).filled(numpy.nan)
    return numpy.asarray(table)


def _gather_unlike(tables: list[Any]) -> tuple[bytes, int, list[tuple[int, int]]]:
    """The slower way, for lists, and for arrays that differ in their type or their columns."""
    shapes = list(map(_shape_of, tables))
    filled = [table for table, (count, _) in zip(tables, shapes, strict=True) if count > 0]
    if len(set(map(type, filled))) != 1 or not hasattr(filled[0], "shape"):
        return _packed(filled, sum(itertools.starmap(operator.mul, shapes))), 8, shapes
    if len({columns for count, columns in shapes if count > 0}) > 1:  # Only some have track ids.
        filled = [table.reshape(-1) for table in filled]
    return *_download(filled), shapes


def _packed(tables: list[Any], count: int) -> bytes:
    lists = (table.tolist() if hasattr(table, "tolist") else table for table in tables)
    try:
        return struct.pack(f"{count}d", *itertools.chain.from_iterable(itertools.chain(*lists)))
    except struct.error:
        raise TypeError(f"A detection has to be {_COLUMNS}, all numbers. -1 is no track") from None


def _shape_of(table: Any) -> tuple[int, int]:
    """How many detections one row of the batch has, and how many numbers each has."""
    if (shape := getattr(table, "shape", None)) is not None:
        if len(shape) == 2:
            return shape[0], shape[1]
        if 0 in shape:
            return 0, 0
        found = f"the shape {tuple(shape)}"
    elif isinstance(table, _LISTS) and (not table or hasattr(table[0], "__len__")):
        lengths = set(map(len, table)) or {0}
        if len(lengths) == 1:
            return len(table), lengths.pop()
        found = f"detections of {sorted(lengths)} numbers"
    else:
        found = f"{table!r:.80}"
    raise InvalidArgumentError(f"A row of the batch has {found}. Give it a list of {_COLUMNS}")


def _download(arrays: Sequence[Any]) -> tuple[bytes, int]:
    """Joins arrays of one framework on their device, and copies the result to the host.

    Returns:
        The numbers as floats or doubles, and the size of one.
    """
    first = arrays[0]
    if torch := framework_of(first, "torch", "Tensor"):
        if len({array.dtype for array in arrays}) > 1:  # PyTorch would round integers to floats.
            arrays = [array.double() for array in arrays]
        joined = _joined(arrays, torch.cat)
        if joined.dtype is torch.float32:
            return joined.numpy(force=True).tobytes(), 4
        return joined.double().numpy(force=True).tobytes(), 8

    import numpy

    if cupy := framework_of(first, "cupy", "ndarray"):
        with first.device:
            on_host = _joined(arrays, cupy.concatenate).get()
    elif jax := framework_of(first, "jax", "Array"):
        # Joining there would compile a kernel for each mix of lengths. This waits only once.
        on_host = _joined(jax.device_get(list(arrays)), numpy.concatenate)
    else:
        plain = arrays if type(first) is numpy.ndarray else list(map(_plain, arrays))
        on_host = numpy.asarray(_joined(plain, numpy.concatenate))
    if on_host.dtype.type is not numpy.float32 or not on_host.dtype.isnative:
        on_host = on_host.astype(numpy.float64, copy=False)
    return on_host.tobytes(), on_host.itemsize


def _joined(arrays: Sequence[Any], concatenate: Callable[[Sequence[Any]], Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else concatenate(arrays)
