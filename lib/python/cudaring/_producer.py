"""The writing end of a ring."""

import atexit
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from traceback import format_exception_only
from typing import Literal, Self, get_args

from cudaring import _native, _waiting
from cudaring._arguments import INT64_MAX, Address, choice, text, whole
from cudaring._errors import ClosedError, InvalidArgumentError
from cudaring._frame import Frame
from cudaring._slot import Slot
from cudaring._stats import ProducerStats, producer_stats
from cudaring._tensors import CopySource, FrameSource, Tensor
from cudaring._waiting import Status

Memory = Literal["auto", "cuda", "host"]
SyncMode = Literal["timeline", "event", "stream"]

_DEFAULTS = _native.producer_defaults
_NO_TIME = -1
_NO_OFFSET = 2**64 - 1


class Producer:
    """Listens at `address`, and publishes frames to whoever connects.

    The options are those of the `cudaipcsink` element.
    """

    def __init__(
        self,
        address: Address = _DEFAULTS["address"],
        *,
        memory: Memory = _DEFAULTS["memory"],
        sync_mode: SyncMode = _DEFAULTS["sync_mode"],
        max_slots: int = _DEFAULTS["max_slots"],
        allow_lossless: bool = _DEFAULTS["allow_lossless"],
        permissions: int = _DEFAULTS["permissions"],
        device: int = _DEFAULTS["device"],
    ) -> None:
        self._address = os.fsdecode(address)
        options: dict[str, object] = {
            "memory": choice("memory", memory, get_args(Memory)),
            "sync_mode": choice("sync_mode", sync_mode, get_args(SyncMode)),
            "max_slots": whole("max_slots", max_slots),
            "allow_lossless": bool(allow_lossless),
            "permissions": whole("permissions", permissions),
            "device": whole("device", device),
        }
        self._core = _native.NativeProducer(os.fsencode(address), options)
        self._device = self._core.device()
        _open.add(self)

    @property
    def memory(self) -> Literal["cuda", "host"]:
        return "host" if self._device < 0 else "cuda"

    def acquire(self, format: str, width: int, height: int) -> Slot:
        """Lends a slot to fill in place. `format` is GStreamer's name, such as NV12 or RGB."""
        layout = _native.Layout(
            text("format", format),
            whole("width", width),
            whole("height", height),
            self._device >= 0,
        )
        return Slot(self._core, layout)

    def publish(
        self,
        pixels: Slot | Frame | Tensor | Sequence[Tensor],
        format: str | None = None,
        *,
        pts_ns: int | None = None,
        duration_ns: int | None = None,
        capture_time_ns: int | None = None,
        offset: int | None = None,
        caps: str | None = None,
        metadata: bytes = b"",
        timeout: float | None = None,
    ) -> bool:
        """Publishes a slot as it is, or a copy of a frame, a tensor or a list of planes.

        It waits only for lossless consumers. False means that the frame was not published:
        `timeout` seconds passed, or there was no slot to copy into. Having no consumer is neither.
        """
        frame = pixels if isinstance(pixels, Frame) and format in (None, pixels.format) else None
        if frame is not None and caps is None:
            caps = frame.caps  # They have the colorimetry.
        description = _native.Description(
            _time("pts_ns", pts_ns),
            _time("duration_ns", duration_ns),
            _time("capture_time_ns", capture_time_ns),
            _NO_OFFSET if offset is None else whole("offset", offset, _NO_OFFSET - 1),
            text("caps", caps),
            bytes(memoryview(metadata)),
        )
        if isinstance(pixels, Slot):
            if format not in (None, pixels.format):
                raise InvalidArgumentError(f"The slot is {pixels.format}, not {format}")
            native = pixels._source.get()
            published = self._wait(lambda ns: self._core.publish(native, description, ns), timeout)
            if published:
                pixels.release()
            return published

        source = (
            CopySource(pixels, text("format", format), self._device)
            if frame is None
            else FrameSource(frame, self._device)
        )
        return self._wait(
            lambda ns: self._core.publish_copy(
                source.layout,
                source.planes,
                source.owner,
                None if source.stream is None else source.stream.handle,
                source.needs_wait,
                source.reason,
                description,
                ns,
            ),
            timeout,
        )

    def wait_for_consumers(self, count: int = 1, timeout: float | None = None) -> bool:
        """Waits until that many are connected. False means that `timeout` seconds passed."""
        count = whole("count", count)
        return self._wait(lambda ns: self._core.wait_for_consumers(count, ns), timeout)

    def finish(self, timeout: float | None = None) -> bool:
        """Ends the stream, and waits until each lossless consumer has taken its last frame.

        False means that `timeout` seconds passed.
        """
        return self._wait(self._core.finish, timeout)

    def _wait(self, attempt: Callable[[int], int], timeout: float | None) -> bool:
        for wait_ns in _waiting.slices(timeout):
            status = attempt(wait_ns)
            self._tidy()
            if status == Status.INTERRUPTED:
                raise ClosedError(f"The producer at {self._address} is closed")
            if status != Status.TIMEOUT:
                return status == Status.OK
        return False

    def _tidy(self) -> None:
        _native.drop_unused_objects()
        _waiting.log(self._core.messages())

    def stats(self) -> ProducerStats:
        return producer_stats(self._core.stats())

    def close(self) -> None:
        """Frees the address, and waits for no consumer. They drain, then see the end."""
        self._core.close()
        _open.discard(self)
        self._tidy()

    def abort(self, reason: str = "") -> None:
        """Like `close`, but consumers see a lost producer, with that reason, and not an end."""
        self._core.abort(text("reason", reason).encode(errors="backslashreplace").decode())
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and _is_failure(error):
            self.abort("".join(format_exception_only(error)).strip())
        self.close()


def _is_failure(error: BaseException) -> bool:
    """Whether it cut the stream short. Ctrl-C and an exit with status 0 are ways to end one."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return not isinstance(error, KeyboardInterrupt | GeneratorExit)


_open: weakref.WeakSet[Producer] = weakref.WeakSet()


@atexit.register
def _end_open_producers() -> None:
    # After an uncaught Ctrl-C, Python ends by that signal and has no exit status.
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for producer in list(_open):
            producer._core.end_with_exit_status()


def _time(name: str, ns: int | None) -> int:
    return _NO_TIME if ns is None else whole(name, ns, INT64_MAX)
