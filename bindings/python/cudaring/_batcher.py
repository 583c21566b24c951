"""Batches from many rings."""

import gc
import os
from collections.abc import Iterable
from typing import Any, Literal, get_args, overload

from cudaring import _native, _streams, _waiting
from cudaring._arguments import Address, choice, nanoseconds, rate_limit, text, whole
from cudaring._batch import Batch
from cudaring._conversion import (
    DEFAULTS,
    Channels,
    Conversion,
    DType,
    Fit,
    Interpolation,
    OutTensor,
    PerChannel,
    TensorLayout,
)
from cudaring._errors import ClosedError, EndOfStream, InvalidArgumentError, MaxHeldError
from cudaring._receiver import Receiver
from cudaring._stats import RingStats
from cudaring._waiting import Status

Delivery = Literal["latest", "lossless"]


class Batcher(Receiver[Batch]):
    """Makes batches of the newest frames of many rings. Iterate over it, or call `receive`.

    It never waits for a producer to appear. A ring that is absent, stalled or unusable does not
    delay the others, and logs a warning on the `cudaring` logger. The options up to `out` are those
    of `to_tensor`.

    Args:
        addresses: A list, or one folder. The folder need not exist yet, and rings may come and go.
            It may end in a pattern, as in "/run/cameras/*-small".
        delivery: "lossless" gives every frame of each ring in the list, once and in order, in full
            batches. It raises a ring's failure, and ends when all the rings have ended.
        connection_timeout: When lossless, seconds to wait for each producer. None is for ever.
        wait: Seconds that a new frame waits for the other live rings.
        max_fps: The most batches a second. When lossless, the most frames a second of each ring,
            evenly spaced in its own time. None or 0 is no limit.
        keyframes_only: Only pictures that were keyframes. A camera then decodes no others.
        max_batch: The most rows. Rings take turns for them.
        device: A GPU's index, or "cpu". By default that of `out`, or else a GPU if there is one.
        name: Shown in the producers' stats.
        max_held: Frames held from each ring at once. At least 3: two to keep up, one for a batch.

    Raises:
        InvalidArgumentError, LimitError, AddressError: An option or an address cannot be used.
        NoGpuError: There is no such `device`.
    """

    def __init__(
        self,
        addresses: Address | Iterable[Address],
        size: tuple[int, int],
        *,
        fit: Fit = DEFAULTS["fit"],
        fill: float = DEFAULTS["fill"],
        dtype: DType = DEFAULTS["dtype"],
        layout: TensorLayout = DEFAULTS["layout"],
        channels: Channels = DEFAULTS["channels"],
        scale: float = DEFAULTS["scale"],
        mean: PerChannel = 0,
        std: PerChannel = 1,
        interpolation: Interpolation = DEFAULTS["interpolation"],
        colorimetry: str | None = None,
        out: Any = None,
        delivery: Delivery = DEFAULTS["delivery"],
        connection_timeout: float | None = DEFAULTS["connection_timeout_ns"] / 1e9,
        wait: float = DEFAULTS["wait_ns"] / 1e9,
        max_fps: float | None = None,
        keyframes_only: bool = False,
        max_batch: int = DEFAULTS["max_batch"],
        device: int | Literal["cpu"] | None = None,
        name: str | None = None,
        max_held: int = DEFAULTS["max_held"],
    ) -> None:
        conversion = Conversion(
            size, fit, fill, dtype, layout, channels, scale, mean, std, interpolation, colorimetry
        )
        self._out = None if out is None else OutTensor(out, conversion)
        if self._out and self._out.rows == 0:
            raise InvalidArgumentError("`out` has no rows")
        if isinstance(addresses, str | bytes | os.PathLike):
            folder, listed = os.fsencode(addresses), []
        else:
            folder, listed = b"", [os.fsencode(address) for address in addresses]
        self._core = _native.NativeBatcher(
            addresses=listed,
            folder=folder,
            tensor=conversion.native,
            wait_ns=nanoseconds("wait", wait),
            max_fps=rate_limit("max_fps", max_fps),
            max_batch=whole("max_batch", max_batch),
            device=self._device_index(device),
            name=text("name", name),
            max_held=whole("max_held", max_held),
            delivery=choice("delivery", delivery, get_args(Delivery)),
            connection_timeout_ns=nanoseconds("connection_timeout", connection_timeout) or None,
            keyframes_only=bool(keyframes_only),
        )

    def _device_index(self, device: int | str | None) -> int | None:
        if device is None:
            return self._out.device if self._out else None
        if isinstance(device, str) and device != "cpu":
            raise InvalidArgumentError(f'device is {device!r}. Give the index of a GPU, or "cpu"')
        index = -1 if isinstance(device, str) else whole("device", device)
        if self._out and self._out.device != index:
            raise InvalidArgumentError(f"`out` is not on device {device!r}. Leave device out")
        return index

    @overload
    def receive(self, timeout: None = None) -> Batch: ...
    @overload
    def receive(self, timeout: float) -> Batch | None: ...
    def receive(self, timeout: float | None = None) -> Batch | None:
        """The next batch, or None if `timeout` seconds pass first. None is for ever, and 0 polls.

        It has the newest new frame of each ring that has one, in the order of the addresses. A
        lossless batch has each ring's frames together, oldest first.

        Raises:
            MaxHeldError: `max_held` frames of every connected ring are still referenced.
            ClosedError: The Batcher is closed.
            EndOfStream: When lossless, every ring has ended.
            Error: When lossless, another subclass is one ring's failure. It comes after that ring's
                last frame, and later calls go on with the other rings.
        """
        for wait_ns in _waiting.slices(timeout):
            if (batch := self._next(wait_ns)) is not None:
                return batch
            if self._core.has_held_ring() and self._all_held():
                gc.collect()  # A reference cycle may be all that keeps a batch alive.
                if problem := self._all_held():
                    raise MaxHeldError(problem)
        return None

    def _all_held(self) -> str:
        """The error message if no frame can arrive because the caller holds too many, or empty."""
        states = {ring.state: ring.problem for ring in self.stats().values()}
        return "" if "live" in states else states.get("held", "")

    def _next(self, wait_ns: int) -> Batch | None:
        out = self._out
        stream = out.stream() if out else _streams.DEFAULT
        result = self._core.next(wait_ns, out.on(stream) if out else None)
        if messages := self._core.messages():
            _waiting.log(messages)
        if isinstance(result, _native.NativeBatch):
            return Batch(result, out.tensor_of(result, stream) if out else result.tensor(None))
        if result == Status.ENDED:
            raise EndOfStream("All the Batcher's rings have ended")
        if result == Status.INTERRUPTED:
            self._closed = True
            raise ClosedError("The Batcher is closed")
        return None

    def fileno(self) -> int:
        """A descriptor that is readable whenever `receive(0)` may have a result."""
        return self._core.fd()

    def stats(self) -> dict[str, RingStats]:
        """The status and counters of each ring, by its address."""
        return {fields["address"]: RingStats(**fields) for fields in self._core.stats()}

    def close(self) -> None:
        """Leaves the rings, and ends an iteration on any thread. Batches and tensors stay valid."""
        self._core.close()
