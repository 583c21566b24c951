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

    Any call that uses the GPU or the system may raise CudaError, SystemCallError or
    OutOfResourcesError. A `timeout` is in seconds: 0 polls, and None is for ever. Leaving a `with`
    block closes the producer, or aborts it after an exception that is not Ctrl-C or a clean exit.

    Args:
        address: The path of the socket. Missing folders are made.
        memory: Where the slots are. "auto" is "cuda" where there is a GPU, else "host".
        sync_mode: How consumers learn that the GPU has written a frame.
        max_slots: The most frames alive at once, from 10 to 4096.
        allow_lossless: Whether to admit lossless consumers, which can make `publish` wait.
        permissions: The mode of the socket, such as 0o660.
        device: The index of the GPU.

    Raises:
        AddressError: The address is in use, is not a socket, or cannot be written.
        InvalidArgumentError, LimitError: An option is out of its range.
        NoGpuError: The ring is to be on a GPU that is missing, or cannot share memory.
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
        """Where the slots are."""
        return "host" if self._device < 0 else "cuda"

    def acquire(self, format: str, width: int, height: int) -> Slot:
        """Returns a slot to fill in place and then publish. It waits for no consumer.

        Args:
            format: GStreamer's name for the pixel format, such as NV12 or RGB.
            width, height: In pixels.

        Raises:
            InvalidArgumentError: The format is unknown, or the width or height is under 1.
            LimitError: The width or height is over 16384.
            OutOfResourcesError: Memory is short, or too many slots are still referenced.
            ClosedError: The producer is closed.
        """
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

        Of the consumers, it waits only for lossless ones.

        Args:
            pixels: A slot is released once it is published. Tensors have to be in host memory or
                on the ring's GPU.
            format: GStreamer's name for the pixel format. A list of planes needs it. A single
                tensor's type and shape may imply it.
            pts_ns, duration_ns: The frame's timestamp and length.
            capture_time_ns: As `time.monotonic_ns` gives it. By default the time of publication.
            offset: GstBuffer's offset, usually a frame number.
            caps: GStreamer caps. By default a Frame's own, or else the format and the size.
            metadata: Bytes that travel with this frame.
            timeout: How long to wait for lossless consumers.

        Returns:
            True if the frame was published, even to no consumer. False if `timeout` passed, or
            there was no slot to copy into.

        Raises:
            TypeError: `pixels` is none of the above.
            InvalidArgumentError: The pixels do not fit the format, or are on another GPU. Or the
                slot is another producer's.
            LimitError: The frame's size, `caps` or `metadata` is over its limit.
            ClosedError: The producer is closed, or the slot or frame has been released.
        """
        frame = pixels if isinstance(pixels, Frame) and format in (None, pixels.format) else None
        if frame is not None and caps is None:
            caps = frame.caps  # The default caps would lose the colorimetry.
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
        """Waits until at least `count` consumers are connected.

        Returns:
            False if `timeout` passed first.

        Raises:
            LimitError: `count` is over 256.
            ClosedError: The producer is closed, or has failed.
        """
        count = whole("count", count)
        return self._wait(lambda ns: self._core.wait_for_consumers(count, ns), timeout)

    def finish(self, timeout: float | None = None) -> bool:
        """Ends the stream, and waits until each lossless consumer has taken its last frame.

        Returns:
            False if `timeout` passed first. The stream has ended either way, and publishing again
            resumes it.

        Raises:
            ClosedError: The producer is closed.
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
        """The ring's counters, and those of each consumer."""
        return producer_stats(self._core.stats())

    def close(self) -> None:
        """Frees the address without waiting for consumers, which drain and then see the end."""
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
    """Whether the exception is a failure. Ctrl-C and an exit with status 0 are clean ends."""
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
