"""The reading end of a ring."""

import gc
import os
from typing import Literal, get_args, overload

from cudaring import _native, _streams, _waiting
from cudaring._arguments import INT64_MAX, Address, choice, nanoseconds, rate_limit, whole
from cudaring._errors import InvalidArgumentError, MaxHeldError
from cudaring._frame import Frame
from cudaring._reading_end import ReadingEnd, Reconnect, connection_options, window_options

Delivery = Literal["drop-oldest", "latest", "lossless"]
Join = Literal["next", "last"]
IoMode = Literal["import", "copy", "auto"]

_DEFAULTS = _native.consumer_defaults


class Consumer(ReadingEnd[Frame]):
    """Receives the frames of the producer at `address`. Iterate over it, or call `receive`.

    Making one never blocks: it connects in the background. The options are those of the
    `cudaringsrc` element. With `rewind`, `start_ns` or `duration`, a camera replays its history
    for this consumer alone, with no loss.

    Raises:
        InvalidArgumentError, LimitError: An option or the address cannot be used.
    """

    _core: _native.NativeConsumer

    def __init__(
        self,
        address: Address = _DEFAULTS["address"],
        *,
        name: str | None = None,
        delivery: Delivery = _DEFAULTS["delivery"],
        join: Join = _DEFAULTS["join"],
        buffer_size: int = _DEFAULTS["buffer_size"],
        max_held: int = _DEFAULTS["max_held"],
        io_mode: IoMode = "import",
        connection_timeout: float | None = _DEFAULTS["connection_timeout_ns"] / 1e9,
        reconnect: Reconnect = _DEFAULTS["reconnect"],
        busy_poll_us: int = _DEFAULTS["busy_poll_us"],
        require_gpu: bool = _DEFAULTS["require_gpu"],
        device: int | None = None,
        max_fps: float | None = _DEFAULTS["max_fps"],
        keyframes_only: bool = _DEFAULTS["keyframes_only"],
        rewind: float = 0,
        start_ns: int | None = None,
        duration: float = 0,
    ) -> None:
        choice("io_mode", io_mode, get_args(IoMode))
        self._io_mode = io_mode
        self._layout: _native.Layout | None = None  # Of the last frame.
        self._max_held = whole("max_held", max_held)
        options = connection_options(name, connection_timeout, reconnect) | {
            "delivery": choice("delivery", delivery, get_args(Delivery)),
            "join": choice("join", join, get_args(Join)),
            "buffer_size": whole("buffer_size", buffer_size),
            "max_held": self._max_held,
            "busy_poll_us": whole("busy_poll_us", busy_poll_us),
            "require_gpu": bool(require_gpu),
            "device": -1 if device is None else whole("device", device),
            "max_fps": rate_limit("max_fps", max_fps),
            "keyframes_only": bool(keyframes_only),
        }
        options |= window_options(rewind, start_ns, duration)
        super().__init__(address, _native.NativeConsumer(os.fsencode(address), options))

    @overload
    def receive(self, timeout: None = None) -> Frame: ...
    @overload
    def receive(self, timeout: float) -> Frame | None: ...
    def receive(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None if `timeout` seconds pass first. None is for ever, and 0 polls.

        Raises:
            EndOfStream: The last frame has been delivered.
            MaxHeldError: `max_held` frames are still referenced.
            ClosedError: The consumer is closed.
            Error: Another subclass, such as NoProducerError or ProducerLostError, ends the
                consumer.
        """
        for wait_ns in _waiting.slices(timeout):
            # At `max_held`, still poll once to detect the end of the stream or a new producer.
            frame = self._next(0 if self._at_limit() else wait_ns)
            if frame is None and self._at_limit():
                frame = self._next_after_collecting()
            if frame is not None:
                return frame
        return None

    def _at_limit(self) -> bool:
        return self._core.referenced() >= self._max_held

    def _next_after_collecting(self) -> Frame | None:
        _native.drop_unused_objects()  # A producer may have kept a frame alive to copy it.
        gc.collect()  # A reference cycle may be all that keeps a frame alive.
        if self._at_limit():
            raise MaxHeldError(
                f"max_held is {self._max_held}, and that many frames from {self._address} are "
                "still referenced. Release them and delete their tensors, raise max_held, or use "
                'io_mode="copy"'
            )
        return self._next(0)

    def _next(self, wait_ns: int) -> Frame | None:
        result = self._core.next(wait_ns)
        self._check(result)
        if not isinstance(result, _native.NativeFrame):
            return None
        self._layout = layout = result.layout(self._layout)
        copy = self._io_mode == "copy" or (self._io_mode == "auto" and self._at_limit())
        if copy:
            result = result.clone(layout, result.device() >= 0, *_streams.DEFAULT)
        return Frame(result, layout, self._address, copy)


def frame_at(address: Address, capture_time_ns: int, timeout: float = 10.0) -> Frame:
    """Returns the frame nearest to a moment in a camera's history.

    Args:
        capture_time_ns: The moment, such as the `capture_time_ns` of another camera's frame.
        timeout: Seconds to wait for the camera and the frame. It has to be finite.

    Raises:
        RefusedError: The ring has no history, or the moment is outside it. The message gives the
            history's range.
        NoProducerError: `timeout` passed first.
    """
    timeout_ns = nanoseconds("timeout", timeout)
    if timeout_ns is None:
        raise InvalidArgumentError("frame_at needs a timeout, since it cannot be interrupted")
    time_ns = whole("capture_time_ns", capture_time_ns, INT64_MAX)
    native = _native.frame_at(os.fsencode(address), time_ns, timeout_ns)
    return Frame(native, native.layout(None), os.fsdecode(address), private=False)
